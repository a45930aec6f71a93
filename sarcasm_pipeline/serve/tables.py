"""Score an uploaded table as `sarc predict --data` would."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastapi import UploadFile

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Picture
from sarcasm_pipeline.core.progress import collected_notes
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.rows import Row
from sarcasm_pipeline.data.tables import open_table
from sarcasm_pipeline.inference.ensemble import Ensemble
from sarcasm_pipeline.inference.files import write_predictions
from sarcasm_pipeline.inference.rows import Prediction, RowWorker, columns, field_keys
from sarcasm_pipeline.serve.uploads import UploadedPictures, saved

MAX_ROWS = 5000
_MAX_UNPACKED = 50_000_000  # A workbook or a Parquet file can unpack to far more than was uploaded.
_ROWS_AT_ONCE, _PICTURES_AT_ONCE = 64, 8  # What an explanation may have to wait for


class UploadedTable:
    """All its rows are read first, so that one past a limit is refused before any is scored."""

    def __init__(
        self,
        ensemble: Ensemble,
        table: UploadFile,
        pictures: Sequence[UploadFile],
        named: Mapping[str, str],
        folder: Path,
    ) -> None:
        """`named` gives fields their columns. The files go into the empty `folder`, which no message names."""
        self._ensemble, self._folder = ensemble, folder.resolve()
        path = saved(table, self._folder)
        try:
            with collected_notes() as notes:
                file = open_table(path, ReadingOptions(named))
                self._rows = list(_within_limits(file.rows, path))
        except InputError as error:
            raise InputError(self._without_folder(str(error))) from error
        if not self._rows:
            raise InputError(f"{path.name} holds no posts. Add a row for each, under the header.")
        self._notes = list(map(self._without_folder, notes))
        if not (View.PIXELS in ensemble.views or ensemble.reads_ocr):  # A run on image tags needs no upload.
            file = replace(file, fields={field: column for field, column in file.fields.items() if field != "image"})
        cells = (file.by_field(row).cells.get("image") for row in self._rows)
        self._file = replace(file, folder=UploadedPictures(self._folder, pictures, cells))

    def scored_in_steps(self) -> Iterator[list[Prediction]]:
        worker = RowWorker(self._ensemble, self._file)
        tasks = ((number, row, None) for number, row in enumerate(self._rows, 1))
        for some in chunks(tasks, _PICTURES_AT_ONCE if "image" in self._file.fields else _ROWS_AT_ONCE):
            yield [one | {"error": one["error"] and self._without_folder(one["error"])} for one in worker(some)]

    def answer(self, predictions: list[Prediction]) -> dict[str, Any]:
        out = self._folder / ".scored.csv"  # No upload starts with a dot.
        write_predictions(out, columns(self._file, self._ensemble.reads_ocr), predictions)
        return {
            "predictions": predictions,
            "threshold": self._ensemble.threshold,
            "columns": field_keys(self._file, self._ensemble.reads_ocr),
            "notes": self._notes,
            "csv": out.read_bytes().decode(),
        }

    def _without_folder(self, message: str) -> str:
        return message.replace(f"{self._folder}{os.sep}", "")


def _within_limits(rows: Iterable[Row], path: Path) -> Iterator[Row]:
    size = 0
    for number, row in enumerate(rows, 1):
        size += _size([*row.cells.values()])
        if number > MAX_ROWS or size > _MAX_UNPACKED:
            limit = f"{MAX_ROWS:,} rows" if number > MAX_ROWS else f"{_MAX_UNPACKED // 10**6} MB, once unpacked"
            raise InputError(
                f"{path} is over the limit of {limit}. Split it, or use sarc predict --data, which takes any length."
            )
        yield row


def _size(cell: Any) -> int:
    if isinstance(cell, list | tuple):
        return sum(map(_size, cell))
    return len(cell.data) if isinstance(cell, Picture) else len(str(cell))
