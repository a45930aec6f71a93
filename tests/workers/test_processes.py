"""A study's runs, side by side in plain processes."""

import signal
import sys
from contextlib import closing
from pathlib import Path

import loky
import psutil
import pytest
import torch

from sarcasm_pipeline import InputError, SarcError
from sarcasm_pipeline.heads.registry import find_head
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.store.index import read_cache
from sarcasm_pipeline.studies import evaluation
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.workers.executor import ProcessExecutor, WorkerLost
from tests.process import Sarc, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux" or loky.cpu_count() < 2, reason="needs Linux and two cores")

NOISY_HEAD = """
from sarcasm_pipeline.heads.mmmoe import MMMoE

class Noisy(MMMoE):
    def loss(self, batch, targets):
        print("a step", flush=True)
        return super().loss(batch, targets)
"""
FATAL_HEAD = """
import multiprocessing, os
from sarcasm_pipeline.heads.mmmoe import MMMoE

class Fatal(MMMoE):
    def loss(self, batch, targets):
        if multiprocessing.current_process().name.startswith("Loky"):
            os._exit(9)
        return super().loss(batch, targets)
"""
FAULTY_WORKER = """
import os
from sarcasm_pipeline import InputError

def make():
    return lambda tasks: map(work, tasks)

def work(task):
    if task == "refuse":
        raise InputError("Not this one.")
    if task == "exhaust":
        raise RuntimeError("CUDA out of memory")
    return os._exit(9) if task == "die" else 1 / task
"""


def outcomes(folder):
    return {path.parent.name: Run(path.parent).outcome() for path in Path(folder).glob("*/run.json")}


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_runs_side_by_side_are_those_of_one_thread(demo_cache):
    Path("head.py").write_text(NOISY_HEAD)
    command = (
        "eval",
        "--cache",
        demo_cache,
        "--head",
        "head.py:Noisy",
        "--seeds",
        3,
        "--epochs",
        2,
        "--set",
        "hidden=8",
    )
    together, alone = Sarc(*command, threads=2), Sarc(*command, "--runs-dir", "alone", threads=1)
    assert together.finish() == alone.finish() == 0
    assert "2 at a time" in together.errors and "at a time" not in alone.errors
    assert outcomes("runs") == outcomes("alone") and len(outcomes("runs")) == 3


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 1)])
def test_no_worker_outlives_the_command(demo_cache, sent, status):
    endless = ("--epochs", 10**6, "--set", f"patience={10**6}")
    study = Sarc("eval", "--cache", demo_cache, "--head", "linear", "--seeds", 2, *endless, threads=2)
    wait_until(lambda: len(list(Path("runs").glob("*/checkpoint.safetensors"))) == 2)
    workers = psutil.Process(study.pid).children()
    assert len(workers) >= 2 and study.finish(sent) == status
    assert wait_until(lambda: all(map(gone, workers)))


def test_a_study_goes_on_alone_when_a_worker_is_killed(demo_cache):
    Path("head.py").write_text(FATAL_HEAD)
    study = Sarc("eval", "--cache", demo_cache, "--head", "head.py:Fatal", "--seeds", 2, "--epochs", 1, threads=2)
    assert study.finish() == 0 and "The rest train one at a time" in study.errors
    assert len(outcomes("runs")) == 2


@pytest.mark.parametrize(
    ("task", "error", "message"),
    [
        ("refuse", InputError, "^Not this one.$"),
        (0, SarcError, r"ZeroDivisionError.*faulty.py:\d+"),
        ("die", WorkerLost, "process ended"),
        ("exhaust", WorkerLost, "GPU ran out of memory"),
    ],
)
def test_a_workers_failure_is_one_message(tmp_path, monkeypatch, task, error, message):
    Path("faulty.py").write_text(FAULTY_WORKER)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(ProcessExecutor(1, 1)) as executor:
        done = executor.work(__import__("faulty").make, [2, task])
        assert next(done) == 0.5
        with pytest.raises(error, match=message):
            next(done)


def test_how_many_runs_go_at_once(demo_cache, monkeypatch):
    cache = read_cache(demo_cache)

    def at_once(runs, threads=8, cores=8, free=64e9, epochs=1000):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        monkeypatch.setattr("loky.cpu_count", lambda: cores)
        monkeypatch.setattr(evaluation, "free_memory", lambda device: int(free))
        plan = Recipe(find_head("mmmoe"), overrides={"epochs": epochs}).plan(cache)
        return evaluation.runs_at_once([plan] * runs, torch.device("cpu"))

    assert [at_once(10), at_once(3), at_once(10, free=5e9), at_once(10, cores=4)] == [8, 3, 2, 4]
    assert at_once(1) == at_once(10, threads=1) == at_once(10, free=1e8) == at_once(10, epochs=1) == 1
