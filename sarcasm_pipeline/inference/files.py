"""Score a file of posts of any length, and write the predictions as they come."""

import csv
import functools
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import atomic
from sarcasm_pipeline.core.posts import Picture
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.wording import inert
from sarcasm_pipeline.data.columns import plain_name
from sarcasm_pipeline.data.records import id_of, picture_of, text_of
from sarcasm_pipeline.data.rows import Embedded, Row
from sarcasm_pipeline.data.tables import PostFile
from sarcasm_pipeline.encoders.live import Prepared
from sarcasm_pipeline.inference.ensemble import POSTS_AT_ONCE, EnsembleChoice
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.workers.executor import Executor

OWN_COLUMNS = ("id", "probability", "label", "notes", "error")

Prediction = dict[str, Any]
RowTask = tuple[int, Row, Any]  # With its number, and the text inside its picture


def passed_through(file: PostFile) -> dict[str, str]:
    """Each of the user's columns, and its name in the output. Only a name that is taken there changes."""
    names = {}
    for column in file.header:
        if plain_name(column) == "id" and file.fields.get("id") == column:
            continue
        name = column
        while plain_name(name) in OWN_COLUMNS or (name != column and name in file.header):
            name = f"input_{name}"
        names[column] = name
    return names


def score_file(
    choice: EnsembleChoice, file: PostFile, ocr: Mapping[str, str] | None, executor: Executor, show_progress: bool
) -> Iterator[Prediction]:
    """One prediction for each row, in order, then a summary. It fails at the end if no row could be scored."""
    threshold = choice.threshold()
    reads_ocr = any("ocr" in Run(run).record().encoders for run in choice.runs)
    if ocr is not None and not reads_ocr:
        raise InputError("The run does not read the text inside pictures. Leave out --ocr, or train with ocr=true.")
    executor.require([*choice.runs, file.image_dir])
    with_ocr = 0

    def tasks() -> Iterator[RowTask]:
        nonlocal with_ocr
        for number, row in enumerate(file.rows, 1):
            inside = _ocr_of(file, row, number, ocr or {}) if reads_ocr else None
            with_ocr += bool(inside)
            yield number, row, inside

    make_worker = functools.partial(
        _RowWorker, choice.absolute() if executor.remote else choice, replace(file, rows=iter(()))
    )
    tally: Counter[str] = Counter()
    error = "It has no rows."
    with progress("Scoring", None, "posts", show_progress) as advance:
        for prediction in executor.work(make_worker, tasks(), together=POSTS_AT_ONCE):
            if prediction["error"] and not tally["errors"]:
                error = prediction["error"]
            tally.update(["errors" if prediction["error"] else "scored", *prediction["notes"]])
            tally["sarcastic"] += prediction["label"] or 0
            advance(1)
            yield prediction
    if not tally["scored"]:
        raise InputError(f"No post in {file.path} could be scored. {error}")
    if reads_ocr and not with_ocr:
        note("The run also reads the text inside pictures, and no post had any. Check the ids in --ocr, or the column.")
    note(", ".join(f"{name}: {count:,}" for name, count in tally.items()) + f"; threshold {threshold:.3g}")


def _ocr_of(file: PostFile, row: Row, number: int, ocr: Mapping[str, str]) -> Any:
    """From the --ocr file, or else the row's own cell."""
    cells = file.by_field(row).cells
    with suppress(ValueError):  # The worker reports a faulty id.
        return ocr.get(id_of(cells, number), cells.get("ocr"))


class _RowWorker:
    """A row that cannot be scored gets an `error` and no probability."""

    def __init__(self, choice: EnsembleChoice, file: PostFile) -> None:
        self._ensemble, self._file, self._names = choice.open(), file, passed_through(file)

    def __call__(self, tasks: Iterable[RowTask]) -> Iterator[Prediction]:
        for batch in self._ensemble.in_batches(self._read, tasks):
            if sound := [(prediction, prepared) for prediction, prepared in batch if prepared]:
                scored = self._ensemble.score([prepared for _, prepared in sound])
                for number, (prediction, _) in enumerate(sound):
                    prediction |= self._ensemble.verdict(scored, number, prediction["notes"])
            yield from (prediction for prediction, _ in batch)

    def _read(self, task: RowTask) -> tuple[Prediction, Prepared | None]:
        number, row, ocr = task
        cells = self._file.by_field(row).cells
        prediction = dict.fromkeys(OWN_COLUMNS) | {"id": str(cells.get("id", number) or ""), "notes": []}
        prediction |= {name: _plain(row.cells.get(column)) for column, name in self._names.items()}
        try:
            if row.problem:
                raise ValueError(row.problem)
            prediction["id"] = id_of(cells, number)
            picture = picture_of(cells, self._file.image_dir) if self._ensemble.views != ["text"] else None
            image = picture.path if isinstance(picture, Picture) else picture.data if picture else None
            inside = text_of({"ocr": ocr}, "ocr")
            post = self._ensemble.read(text_of(cells, "text"), image, text_of(cells, "image_tags"), inside)
        except (ValueError, InputError) as problem:
            return prediction | {"error": f"{row.where}: {problem}"}, None
        return prediction | {"notes": post.notes}, post.prepared


def check_destination(out: Path, data: Path | None) -> None:
    if out.suffix.lower() not in WRITERS:
        raise InputError(f"--out must end in one of: {', '.join(WRITERS)}.")
    if data and out.exists() and data.exists() and out.samefile(data):
        raise InputError(f"--out would replace the posts in {data}. Name another file.")


def write_predictions(out: Path, columns: Sequence[str], predictions: Iterable[Prediction]) -> None:
    with atomic(out) as scratch, scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        WRITERS[out.suffix.lower()](file, columns, predictions)


def _write_csv(file: TextIO, columns: Sequence[str], predictions: Iterable[Prediction]) -> None:
    def cell(value: Any) -> Any:
        value = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        return inert(value) if isinstance(value, str) else value

    writer = csv.writer(file)
    writer.writerow(map(cell, columns))
    for prediction in predictions:
        row = prediction | {"notes": "; ".join(prediction["notes"])}
        writer.writerow(cell(row[column]) for column in columns)


def _write_json_lines(file: TextIO, columns: Sequence[str], predictions: Iterable[Prediction]) -> None:
    file.writelines(json.dumps(prediction, ensure_ascii=False) + "\n" for prediction in predictions)


def _plain(value: Any) -> Any:
    """A cell as JSON can hold it. An embedded picture is not copied."""
    if isinstance(value, Embedded) or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else str(value)


WRITERS: dict[str, Callable[[TextIO, Sequence[str], Iterable[Prediction]], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
}
