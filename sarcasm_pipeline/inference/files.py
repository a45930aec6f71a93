"""Score a file of posts of any length, and write the predictions as they come."""

import csv
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import atomic
from sarcasm_pipeline.core.posts import Picture
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.threads import chunks, map_ahead
from sarcasm_pipeline.core.wording import inert
from sarcasm_pipeline.data.columns import plain_name
from sarcasm_pipeline.data.records import id_of, picture_of, text_of
from sarcasm_pipeline.data.rows import Embedded, Row
from sarcasm_pipeline.data.tables import PostFile
from sarcasm_pipeline.inference.ensemble import POSTS_AT_ONCE, Ensemble
from sarcasm_pipeline.inference.live import Prepared

OWN_COLUMNS = ("id", "probability", "label", "notes", "error")

Prediction = dict[str, Any]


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


def score_file(ensemble: Ensemble, file: PostFile, show_progress: bool) -> Iterator[Prediction]:
    """One prediction for each row, in order, then a summary. It fails at the end if no row could be scored."""
    tally: Counter[str] = Counter()
    error = "It has no rows."
    with progress("Scoring", None, "posts", show_progress) as advance:
        for prediction in _predictions(ensemble, file):
            if prediction["error"] and not tally["errors"]:
                error = prediction["error"]
            tally.update(["errors" if prediction["error"] else "scored", *prediction["notes"]])
            tally["sarcastic"] += prediction["label"] or 0
            advance(1)
            yield prediction
    if not tally["scored"]:
        raise InputError(f"No post in {file.path} could be scored. {error}")
    note(", ".join(f"{name}: {count:,}" for name, count in tally.items()) + f"; threshold {ensemble.threshold:.3g}")


def _predictions(ensemble: Ensemble, file: PostFile) -> Iterator[Prediction]:
    """A row that cannot be scored has an `error` and no probability."""
    names = passed_through(file)

    def read(item: tuple[int, Row]) -> tuple[Prediction, Prepared | None]:
        number, row = item
        cells = file.by_field(row).cells
        prediction = dict.fromkeys(OWN_COLUMNS) | {"id": str(cells.get("id", number) or ""), "notes": []}
        prediction |= {name: _plain(row.cells.get(column)) for column, name in names.items()}
        try:
            if row.problem:
                raise ValueError(row.problem)
            prediction["id"] = id_of(cells, number)
            picture = picture_of(cells, file.image_dir) if ensemble.views != ["text"] else None
            image = picture.path if isinstance(picture, Picture) else picture.data if picture else None
            post = ensemble.read(text_of(cells, "text"), image, text_of(cells, "image_tags"))
        except (ValueError, InputError) as problem:
            return prediction | {"error": f"{row.where}: {problem}"}, None
        return prediction | {"notes": post.notes}, post.prepared

    for batch in chunks(map_ahead(read, enumerate(file.rows, 1), ahead=8), POSTS_AT_ONCE):
        sound = [prepared for _, prepared in batch if prepared]
        probabilities = iter(ensemble.score(sound).probabilities if sound else ())
        for prediction, prepared in batch:
            yield prediction | (ensemble.verdict(next(probabilities), prediction["notes"]) if prepared else {})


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
