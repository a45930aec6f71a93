"""Write predictions to a file as they come."""

import csv
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import atomic
from sarcasm_pipeline.core.wording import inert
from sarcasm_pipeline.inference.rows import Prediction


def check_destination(out: Path, data: Path | None) -> None:
    if out.suffix.lower() not in WRITERS:
        raise InputError(f"--out must end in one of: {', '.join(WRITERS)}.")
    if data and out.exists() and data.exists() and out.samefile(data):
        raise InputError(f"--out would replace the posts in {data}. Name another file.")


def write_predictions(out: Path, columns: Sequence[str], predictions: Iterable[Prediction]) -> None:
    """Until the last one has come they go to a file without a name, which a killed command cannot leave behind."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace", newline="", dir=out.parent) as file:
        WRITERS[out.suffix.lower()](file, columns, predictions)
        file.seek(0)
        with atomic(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as whole:
            shutil.copyfileobj(file, whole)


def _write_csv(file: IO[str], columns: Sequence[str], predictions: Iterable[Prediction]) -> None:
    def cell(value: Any) -> Any:
        value = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
        return inert(value) if isinstance(value, str) else value

    writer = csv.writer(file)
    writer.writerow(map(cell, columns))
    for prediction in predictions:
        row = prediction | {"notes": "; ".join(prediction["notes"])}
        writer.writerow(cell(row[column]) for column in columns)


def _write_json_lines(file: IO[str], columns: Sequence[str], predictions: Iterable[Prediction]) -> None:
    file.writelines(json.dumps(prediction, ensure_ascii=False) + "\n" for prediction in predictions)


WRITERS: dict[str, Callable[[IO[str], Sequence[str], Iterable[Prediction]], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
}
