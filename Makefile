PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Packages are installed uncompiled, so each process would otherwise compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test lint bench

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[bf16,dev,ray,track]"
	touch $@

demo: setup
	$(BIN)/sarc demo

# One test process a core is quicker than threads inside each small tensor operation.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)
