"""Score a table of posts of any length, a prediction for each row."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Picture
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.columns import plain_name
from sarcasm_pipeline.data.predictions import OWN_COLUMNS
from sarcasm_pipeline.data.records import id_of
from sarcasm_pipeline.data.rows import Row
from sarcasm_pipeline.data.tables import PostFile
from sarcasm_pipeline.inference.ensemble import POSTS_AT_ONCE, Ensemble, EnsembleChoice, ReadPost
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.workers.executor import Executor

Prediction = dict[str, Any]
RowTask = tuple[int, Row, str | None]  # With its number, and what the --ocr file has for it


def reads_ocr(choice: EnsembleChoice) -> bool:
    return any(view.reads_ocr for view in _views(choice))


def columns(file: PostFile | None, ocr: bool) -> list[str]:
    """Of the output, for runs that read `ocr` or do not."""
    return list(dict.fromkeys([*OWN_COLUMNS, *(_passed_through(file, ocr).values() if file else ()), *["ocr"] * ocr]))


def field_keys(file: PostFile, ocr: bool) -> dict[str, str]:
    """For each part of a post that the file has, its key in a prediction."""
    names = _passed_through(file, ocr)
    return {field: names.get(column, "id") for field, column in file.fields.items()}


def _passed_through(file: PostFile, ocr: bool = False) -> dict[str, str]:
    """Each of the user's columns, and its name in the output. Only a name that is taken there changes.

    What is read in pictures goes into the gaps of the user's own `ocr` column.
    """
    names = {}
    taken = [*OWN_COLUMNS, *["ocr"] * (ocr and file.fields.get("ocr") != "ocr")]
    for column in file.header:
        if plain_name(column) == "id" and file.fields.get("id") == column:
            continue
        name = column
        while plain_name(name) in taken or (name != column and name in file.header):
            name = f"input_{name}"
        names[column] = name
    return names


def score_file(
    choice: EnsembleChoice, file: PostFile, ocr: Mapping[str, str] | None, executor: Executor, show_progress: bool
) -> Iterator[Prediction]:
    """One prediction for each row, in order, then a summary. It fails at the end if no row could be scored."""
    choice = choice.settled()
    views = _views(choice)
    if ocr is not None and not reads_ocr(choice):
        raise InputError("The run does not read the text inside pictures. Leave out --ocr, or train with ocr=true.")
    if View.CONTEXT in views and "context" not in file.fields:
        note(f"The run also reads a post's context, and {file.source} has none. --column context=NAME names it.")
    executor.require([*choice.runs, file.image_dir])
    with_ocr = with_words = 0

    def tasks() -> Iterator[RowTask]:
        nonlocal with_ocr
        for number, row in enumerate(file.rows, 1):
            cells, inside = file.by_field(row).cells, None
            with suppress(ValueError):  # The worker reports a faulty id.
                inside = ocr.get(id_of(cells, number)) if ocr else None
            with_ocr += bool(inside)
            yield number, row, inside

    make_worker = functools.partial(
        _open, choice.absolute() if executor.remote else choice, replace(file, rows=iter(()))
    )
    tally: Counter[str] = Counter()
    error = "It has no rows."
    with progress("Scoring", None, "posts", show_progress) as advance:
        for prediction in executor.work(make_worker, tasks(), together=POSTS_AT_ONCE):
            if prediction["error"] and not tally["errors"]:
                error = prediction["error"]
            tally.update(["errors" if prediction["error"] else "scored", *prediction["notes"]])
            tally["sarcastic"] += prediction["label"] or 0
            with_words += bool(prediction.get("ocr"))
            advance(1)
            yield prediction
    if not tally["scored"]:
        only_words = "image" in file.fields and reads_ocr(choice) and not views & {View.PIXELS, View.TAGS}
        advice = " To score the texts without their pictures, give --column image=" * only_words
        raise InputError(f"No post in {file.source} could be scored. {error}{advice}")
    if ocr is not None and not with_ocr:
        note("No post had any text from --ocr. Check its ids.")
    if View.OCR in views and not with_words:
        note("The run also reads the text inside pictures, and no post had any. Check the ids in --ocr, or the column.")
    note(", ".join(f"{name}: {count:,}" for name, count in tally.items()) + f"; threshold {choice.threshold:.3g}")


class RowWorker:
    """A row that cannot be scored gets an `error` and no probability."""

    def __init__(self, ensemble: Ensemble, file: PostFile) -> None:
        self._ensemble, self._file, self._names = ensemble, file, _passed_through(file, ensemble.reads_ocr)
        # A fault in a cell that the run does not read costs no score.
        sides = {
            "image": any(view.side == "image" or view.reads_ocr for view in ensemble.views),
            "context": View.CONTEXT in ensemble.views,
        }
        self._ignored = [name for name, read in sides.items() if not read]

    def __call__(self, tasks: Iterable[RowTask]) -> Iterator[Prediction]:
        for batch in self._ensemble.in_batches(self._read, tasks, "image" in self._file.fields):
            verdicts = iter(self._ensemble.judge([post for _, post in batch if post]))
            yield from (_with_verdict(prediction, next(verdicts)) if post else prediction for prediction, post in batch)

    def _read(self, task: RowTask) -> tuple[Prediction, ReadPost | None]:
        number, row, ocr = task
        id = self._file.by_field(row).cells.get("id", number)
        prediction = dict.fromkeys(OWN_COLUMNS) | {"id": "" if id is None else str(id), "notes": []}
        prediction |= {name: _plain(row.cells.get(column)) for column, name in self._names.items()}
        if self._ensemble.reads_ocr:
            prediction.setdefault("ocr", None)
        try:
            post = self._file.post(row, number, self._ignored)
            prediction["id"] = post.id
            return prediction, self._ensemble.read(post if ocr is None else replace(post, ocr=ocr))
        except (ValueError, InputError) as problem:
            return prediction | {"error": f"{row.where}: {problem}"}, None


def _views(choice: EnsembleChoice) -> set[View]:
    return {one.stream.view for run in choice.runs for one in Run(run).record().inputs}


def _with_verdict(prediction: Prediction, verdict: Mapping[str, Any]) -> Prediction:
    own = {"ocr": prediction["ocr"]} if str(prediction.get("ocr") or "").strip() else {}
    return {**prediction, **verdict, **own}


def _open(choice: EnsembleChoice, file: PostFile) -> RowWorker:
    return RowWorker(Ensemble(choice), file)


def _plain(value: Any) -> Any:
    """A cell as JSON can hold it. An embedded picture is not copied."""
    if isinstance(value, Picture | bytes) or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else str(value)
