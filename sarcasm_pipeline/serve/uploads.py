"""An uploaded table, with the uploaded pictures that its cells name, scored as `sarc predict --data` would."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from fastapi import UploadFile

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Picture
from sarcasm_pipeline.core.progress import collected_notes
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.pictures import NotFetched, PictureFolder, is_address, pictures_in
from sarcasm_pipeline.data.rows import Row
from sarcasm_pipeline.data.tables import open_table
from sarcasm_pipeline.data.text_files import unpacked_size
from sarcasm_pipeline.inference.ensemble import Ensemble, Prediction
from sarcasm_pipeline.inference.tables import RowWorker, columns, field_keys
from sarcasm_pipeline.inference.writers import write_predictions

MAX_ROWS = 5000
_MAX_UNPACKED = 50_000_000  # A workbook or a Parquet file can unpack to far more than was uploaded.
_UNPACKED_LIMIT = f"{_MAX_UNPACKED // 10**6} MB, once unpacked"
_ROWS_AT_ONCE, _PICTURES_AT_ONCE = 64, 8  # What an explanation may have to wait for


class UploadedTable:
    """All its rows are read first, so that one past a limit is refused before any is scored."""

    def __init__(
        self,
        ensemble: Ensemble,
        table: UploadFile,
        pictures: Sequence[UploadFile],
        reading: ReadingOptions,
        report_by: Sequence[str] | None,
        folder: Path,
    ) -> None:
        """Without `report_by` there is no report. The files go into the empty `folder`, which no message names."""
        self._ensemble, self._report_by, self._folder = ensemble, report_by, folder.resolve()
        path = _saved(table, self._folder)
        try:
            if unpacked_size(path, _MAX_UNPACKED) > _MAX_UNPACKED:
                raise _over(path, _UNPACKED_LIMIT)
            with collected_notes() as notes:
                file = open_table(path, reading)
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
        write_predictions(out, columns(self._file, self._ensemble.extra_keys), predictions)
        return {
            "predictions": predictions,
            "threshold": self._ensemble.threshold,
            "columns": field_keys(self._file, self._ensemble.extra_keys),
            "notes": self._notes,
            "csv": out.read_bytes().decode("utf-8-sig"),  # The page adds the byte-order mark to its download.
            "groupable": [column for column in self._file.header if self._is_groupable(column)],
            "report": None if self._report_by is None else self._report(predictions, self._report_by),
        }

    def _is_groupable(self, column: str) -> bool:
        values = {str(row.cells.get(column)) for row in self._rows}
        return column not in self._file.fields.values() and 1 < len(values) < len(self._rows)

    def _report(self, predictions: list[Prediction], by: Sequence[str]) -> str:
        from sarcasm_pipeline.report.feed import Scorer, feed_report  # Importing matplotlib is slow.
        from sarcasm_pipeline.report.tally import Tally

        scorer = Scorer(self._ensemble.runs, self._ensemble.threshold, self._ensemble.predict_one)
        with closing(Tally(self._file, by, ReadingOptions(), None)) as tally:
            for row, prediction in zip(self._rows, predictions, strict=True):
                tally.add(row, prediction)
            page, _ = feed_report(tally, scorer)
        return self._without_folder(page)

    def _without_folder(self, message: str) -> str:
        return message.replace(f"{self._folder}{os.sep}", "")


def _within_limits(rows: Iterable[Row], path: Path) -> Iterator[Row]:
    size = 0
    for number, row in enumerate(rows, 1):
        size += _size([*row.cells.values()])
        if number > MAX_ROWS or size > _MAX_UNPACKED:
            raise _over(path, f"{MAX_ROWS:,} rows" if number > MAX_ROWS else _UNPACKED_LIMIT)
        yield row


def _over(path: Path, limit: str) -> InputError:
    return InputError(
        f"{path} is over the limit of {limit}. Split it, or use sarc predict --data, which takes any length."
    )


def _size(cell: Any) -> int:
    if isinstance(cell, list | tuple):
        return sum(map(_size, cell))
    return len(cell.data) if isinstance(cell, Picture) else len(str(cell))


def _saved(upload: UploadFile, folder: Path) -> Path:
    """Under its own name, since readers go by the suffix and messages quote it."""
    name = upload.filename or ""
    path = folder / (re.sub(r"[\x00-\x1f:]", "_", _file_name(name)).strip(". ") or "upload")
    try:
        with path.open("xb") as file:
            shutil.copyfileobj(upload.file, file)
    except FileExistsError:
        raise InputError(f"Two of the files are named {quoted(name)}. Rename one, also in the table.") from None
    except OSError as error:
        raise InputError(f"{quoted(name)} cannot be taken in ({error.strerror}).") from error
    return path


class UploadedPictures(PictureFolder):
    """A cell finds an upload by its file name, with or without the suffix. No path that it names is looked at."""

    def __init__(self, folder: Path, uploads: Iterable[UploadFile], cells: Iterable[Any]) -> None:
        super().__init__(folder)
        self._uploads: dict[str, list[Path]] = defaultdict(list)
        for upload in uploads:
            name, path = _file_name(upload.filename or ""), _saved(upload, folder)
            for spelling in {name, PurePosixPath(name).stem}:
                self._uploads[spelling].append(path)
        # All cells are seen first: where two folders have a 1.jpg, neither may get the other's picture.
        self._folders: dict[Path, set[PurePosixPath]] = defaultdict(set)
        for cell in cells:
            with suppress(ValueError):
                pictures_in(cell, self, "")

    def holds(self, name: str) -> bool:
        return ";" not in str(_as_path(name).parent) and _file_name(name) in self._uploads

    def find(self, name: str) -> str:
        paths = self._uploads.get(_file_name(name))
        if not paths and is_address(name) and not name.strip().lower().startswith("file:"):
            raise NotFetched
        if not paths:
            raise ValueError(
                f"the picture {quoted(name)} was not uploaded, and the server opens no path or address that a cell "
                "names; send it with the table, or leave the pictures out"
            )
        self._folders[paths[0]].add(_as_path(name).parent)
        if len(paths) > 1 or len(self._folders[paths[0]]) > 1:
            raise ValueError(f"several pictures are named {quoted(_file_name(name))}; give each a name of its own")
        return str(paths[0])


def _as_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.strip().replace("\\", "/"))


def _file_name(name: str) -> str:
    return _as_path(name).name
