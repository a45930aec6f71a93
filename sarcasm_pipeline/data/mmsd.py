"""The files of MMSD and MMSD2.0, as their authors publish them."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import SPLITS, Picture
from sarcasm_pipeline.data.rows import Row
from sarcasm_pipeline.data.text_files import numbered_lines, read_json

# MMSD was collected by these words, so the benchmark leaves out every post that still has one.
GIVEAWAYS = frozenset(
    (
        "sarcasm",
        "sarcastic",
        "reposting",
        "<url>",
        "joke",
        "humour",
        "humor",
        "jokes",
        "irony",
        "ironic",
        "exgag",
    )
)
MMSD_FILES = {"train": "train.txt", "valid": "valid2.txt", "test": "test2.txt"}


def mmsd_records(folder: Path) -> Iterator[Row]:
    """MMSD's `text/` folder: a list a line, of the id, the text and labels, of which the last counts."""
    for split, name in MMSD_FILES.items():
        for number, (id, text, *labels) in _lists(_present(folder / name), shortest=3):
            if GIVEAWAYS.isdisjoint(str(text).split()):
                yield Row(f"{name}, line {number}", {"id": id, "text": text, "label": labels[-1], "split": split})


def mmsd2_records(folder: Path) -> Iterator[Row]:
    """MMSD2.0's `text_json_final/` folder."""
    for split in SPLITS:
        path = _present(folder / f"{split}.json")
        entries = read_json(path)
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InputError(f"{path} is not a list of posts. Fetch MMSD2.0 again.")
        for number, entry in enumerate(entries, 1):
            yield Row(f"{path.name}, post {number}", {**entry, "id": entry.get("image_id"), "split": split})


def parquet_records(folder: Path) -> Iterator[Row]:
    """One configuration of the Hugging Face copy, whose rows embed the pictures."""
    from sarcasm_pipeline.data.parquet import read_columns  # Importing pyarrow is slow.

    for split in ("train", "validation", "test"):
        paths = sorted(folder.glob(f"{split}-*.parquet"))
        stated = re.search(r"-of-(\d+)", paths[0].name) if paths else None
        if not paths or (stated and int(stated[1]) != len(paths)):
            raise InputError(f"{folder} does not have all of its {split}-*.parquet files. Download it again.")
        for path in paths:
            place = str(path.resolve())
            for row, cells in enumerate(read_columns(path, ("id", "text", "label"))):
                yield Row(f"{path.name}, row {row + 1}", {**cells, "split": split, "image": Picture(place, row)})


def read_tags(path: Path) -> dict[str, str]:
    """MMSD's `extract/extract_all`: the words that a model predicted from each post's picture."""
    return {str(id): " ".join(map(str, words)) for _, (id, *words) in _lists(path, shortest=2)}


def _lists(path: Path, shortest: int) -> Iterator[tuple[int, list[Any]]]:
    for number, line in numbered_lines(path):
        try:
            values = ast.literal_eval(line.strip())
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            values = None
        if not isinstance(values, list) or len(values) < shortest:
            raise InputError(f"{path}, line {number}: not a list as MMSD publishes it. Fetch MMSD again.")
        yield number, values


def _present(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path} is missing. Fetch the benchmark again.")
    return path
