"""Score a table of posts of any length, and write a prediction for each row as it comes."""

import functools
import math
import select
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Picture, Post
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.columns import OWN_COLUMNS, plain_name
from sarcasm_pipeline.data.records import id_of
from sarcasm_pipeline.data.rows import NO_TEXT, Row
from sarcasm_pipeline.data.tables import PostFile
from sarcasm_pipeline.inference.ensemble import POSTS_AT_ONCE, Ensemble, EnsembleOptions, Prediction
from sarcasm_pipeline.workers.executor import Executor

NO_SHARE = (
    "The count includes false alarms and lacks what the model missed, so it is not the share of sarcastic posts. "
    "For that, label some of the posts with `sarc label`, whose page estimates it from those drawn at random."
)
_SCORED, _WITHHELD, _FAILED = "scored", "without a verdict", "with an error"
RowTask = tuple[int, Row, str | None]  # With its number, and what the --ocr file has for it


def columns(file: PostFile | None, extras: Sequence[str]) -> list[str]:
    """Of the output, for runs whose predictions have the keys `extras`."""
    return list(dict.fromkeys([*OWN_COLUMNS, *(_passed_through(file, extras).values() if file else ()), *extras]))


def field_keys(file: PostFile, extras: Sequence[str]) -> dict[str, str]:
    """For each part of a post that the file has, its key in a prediction."""
    names = _passed_through(file, extras)
    return {field: names.get(column, "id") for field, column in file.fields.items()}


def _passed_through(file: PostFile, extras: Sequence[str]) -> dict[str, str]:
    """Each of the user's columns, and its name in the output. Only a name that is taken there changes.

    What is read in pictures goes into the gaps of the user's own `ocr` column.
    """
    names = {}
    taken = [*OWN_COLUMNS, *(key for key in extras if file.fields.get(key) != key)]
    for column in file.header:
        if plain_name(column) == "id" and file.fields.get("id") == column:
            continue
        name = column
        while plain_name(name) in taken or (name != column and name in file.header):
            name = f"input_{name}"
        names[column] = name
    return names


def score_file(
    options: EnsembleOptions,
    file: PostFile,
    ocr: Mapping[str, str] | None,
    executor: Executor,
    show_progress: bool,
    summarise: bool = True,
) -> Iterator[Prediction]:
    """One prediction for each row, in order, then a summary. It fails at the end if no row could be scored."""
    options = options.with_threshold()
    views = options.views()
    if ocr is not None and not options.reads_ocr():
        raise InputError("The run does not read the text inside pictures. Leave out --ocr, or train with ocr=true.")
    if View.CONTEXT not in views and "context" in file.fields:
        note(f"This model does not read what a post replies to, so the column {file.fields['context']} is not used.")
    if View.CONTEXT in views and "context" not in file.fields:
        note(f"The run also reads a post's context, and {file.source} has none. --column context=NAME names it.")
    executor.require([*options.runs, file.image_dir])
    with_ocr = with_words = flagged = 0

    def tasks() -> Iterator[RowTask]:
        nonlocal with_ocr
        for number, row in enumerate(file.rows, 1):
            cells, inside = file.by_field(row).cells, None
            with suppress(ValueError):  # The worker reports a faulty id.
                inside = ocr.get(id_of(cells, number)) if ocr else None
            with_ocr += bool(inside)
            yield number, row, inside

    make_worker = functools.partial(
        _open, options.absolute() if executor.remote else options, replace(file, rows=iter(()))
    )
    predictions: Iterator[Prediction]
    if file.streamed and not executor.remote:
        predictions = chain.from_iterable(map(make_worker(), _bursts(tasks())))
    else:
        predictions = executor.work(make_worker, tasks(), together=POSTS_AT_ONCE)
    outcomes, notes = Counter[str](), Counter[str]()
    error = "It has no rows."
    with progress("Scoring", None, "posts", show_progress) as advance:
        for prediction in predictions:
            if prediction["error"] and not outcomes[_FAILED]:
                error = prediction["error"]
            outcomes[_FAILED if prediction["error"] else _WITHHELD if prediction["label"] is None else _SCORED] += 1
            notes.update(one.partition(":")[0] for one in prediction["notes"])
            flagged += prediction["label"] or 0
            with_words += bool(prediction.get("ocr"))
            advance(1)
            yield prediction
    if not outcomes[_SCORED] + outcomes[_WITHHELD]:
        only_words = "image" in file.fields and options.reads_ocr() and not views & {View.PIXELS, View.TAGS}
        advice = " To score the texts without their pictures, give --column image=" * only_words
        raise InputError(f"No post in {file.source} could be scored. {error}{advice}")
    if ocr is not None and not with_ocr:
        note("No post had any text from --ocr. Check its ids.")
    if View.OCR in views and not with_words:
        note("The run also reads the text inside pictures, and no post had any. Check the ids in --ocr, or the column.")
    if outcomes.keys() != {_SCORED}:
        note(f"Of {outcomes.total():,} rows: {', '.join(f'{count:,} {name}' for name, count in outcomes.items())}.")
    if notes:
        note(f"Notes on the posts: {', '.join(f'{name} ({count:,})' for name, count in notes.items())}.")
    if summarise:
        note(
            f"{flagged:,} of the {outcomes[_SCORED]:,} scored posts are flagged as sarcastic, from probability "
            f"{options.threshold:.3g}. {NO_SHARE}"
        )


def _bursts(tasks: Iterator[RowTask]) -> Iterator[Iterator[RowTask]]:
    """Each ends where standard input pauses, so that no post waits for others to fill its batch."""

    def next_at_hand() -> RowTask | None:
        try:
            at_hand, _, _ = select.select([sys.stdin], [], [], 0)
        except (OSError, ValueError):  # Windows cannot tell of a pipe.
            return None
        return next(tasks, None) if at_hand else None

    return (chain([first], iter(next_at_hand, None)) for first in tasks)


class RowWorker:
    """A row that cannot be scored gets an `error` and no probability."""

    def __init__(self, ensemble: Ensemble, file: PostFile) -> None:
        self._ensemble, self._file, self._names = ensemble, file, _passed_through(file, ensemble.extra_keys)
        # A fault in a cell that the run does not read costs no score.
        sides = {
            "image": any(view.side == "image" or view.reads_ocr for view in ensemble.views),
            "context": View.CONTEXT in ensemble.views,
        }
        self._ignored = [name for name, read in sides.items() if not read]

    def __call__(self, tasks: Iterable[RowTask]) -> Iterator[Prediction]:
        rows = ((task, self._unscored(*task[:2])) for task in tasks)
        for ((_, row, _), output), prediction in self._ensemble.predict_each(
            self._post, rows, pictures="image" in self._file.fields or bool(self._file.streamed)
        ):
            if NO_TEXT in output["notes"]:
                yield output
            elif isinstance(prediction, str):
                yield output | {"error": f"{row.where}: {prediction}"}
            else:  # What the user's own `ocr` column holds stays as it is.
                prediction["notes"] = [*output["notes"], *prediction["notes"]]
                yield output | prediction | ({"ocr": output["ocr"]} if str(output.get("ocr") or "").strip() else {})

    def _unscored(self, number: int, row: Row) -> Prediction:
        id = self._file.by_field(row).cells.get("id", number)
        output = dict.fromkeys(OWN_COLUMNS) | {"id": "" if id is None else str(id)}
        output["notes"] = self._file.notes(row, self._ignored)
        names, header = self._names, self._file.header
        if self._file.streamed and (late := [column for column in row.cells if column not in header]):
            names = _passed_through(replace(self._file, header=[*header, *late]), self._ensemble.extra_keys)
        output |= {name: _plain(row.cells.get(column)) for column, name in names.items()}
        return output | {key: None for key in self._ensemble.extra_keys if key not in output}

    def _post(self, item: tuple[RowTask, Prediction]) -> Post:
        (number, row, ocr), output = item
        if NO_TEXT in output["notes"]:
            raise ValueError(NO_TEXT)  # So that it is not scored
        post = self._file.post(row, number, self._ignored)
        output["id"] = post.id
        return post if ocr is None else replace(post, ocr=ocr)


def _open(options: EnsembleOptions, file: PostFile) -> RowWorker:
    return RowWorker(Ensemble(options), file)


def _plain(value: Any) -> Any:
    """A cell as JSON can hold it. An embedded picture is not copied."""
    if isinstance(value, Picture | bytes) or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else str(value)
