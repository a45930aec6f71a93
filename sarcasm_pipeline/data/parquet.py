"""Parquet files. Pictures may be embedded as bytes or, as Hugging Face does it, in a struct with `bytes`."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Picture
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.arrow import ROWS_AT_ONCE, is_picture, read_batches
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.rows import Row, Rows


def read_parquet(path: Path, reading: ReadingOptions) -> Rows:
    def batches() -> Iterator[pa.RecordBatch]:
        with _whole(path) as file:
            yield from file.iter_batches(ROWS_AT_ONCE, use_threads=False)

    with _whole(path) as file:
        schema, pictures = file.schema_arrow, _picture_columns(file)
    place = str(path.resolve())
    header, rows = read_batches(schema, batches, reading, place)
    # The first column of pictures is read again when its turn comes, so it need not be held or copied.
    column = header[schema.names.index(pictures[0])] if pictures else ""

    def placed(number: int, row: Row) -> Row:
        if isinstance(cell := row.cells.get(column), Picture):
            row.cells[column] = Picture(place, number, cell.data)
        return row

    return header, starmap(placed, enumerate(rows))


def read_columns(path: Path, names: Sequence[str]) -> list[dict[str, Any]]:
    with _whole(path) as file:
        if missing := [name for name in names if name not in file.schema_arrow.names]:
            raise InputError(f"{path} has no column {missing[0]!r}. Download the dataset again.")
        return file.read(columns=list(names)).to_pylist()


def embedded_pictures(path: Path, rows: Sequence[int]) -> Iterator[tuple[int, bytes | None]]:
    """The pictures of the ascending `rows`. Only a few are in memory at a time."""
    wanted = set(rows)
    with _open(path) as file:
        columns, end = _picture_columns(file)[:1], 0
        for group in range(file.num_row_groups if columns else 0):
            row, end = end, end + file.metadata.row_group(group).num_rows
            if bisect_left(rows, row) == bisect_left(rows, end):
                continue
            for batch in file.iter_batches(ROWS_AT_ONCE, row_groups=[group], columns=columns, use_threads=False):
                for cell in batch[0]:
                    if row in wanted:
                        yield row, _bytes(cell.as_py())
                    row += 1


def _bytes(cell: Any) -> bytes | None:
    return cell["bytes"] if isinstance(cell, dict) else cell


def _picture_columns(file: pq.ParquetFile) -> list[str]:
    return [column.name for column in file.schema_arrow if is_picture(column.type)]


def _open(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)


@contextmanager
def _whole(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with _open(path) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({quoted(error)}). Save or download it again.") from error
