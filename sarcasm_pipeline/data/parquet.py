"""Parquet files, and Arrow's tables in memory. Pictures may be embedded as bytes, or in a struct with `bytes`."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Picture
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.labels import understood
from sarcasm_pipeline.data.rows import Row, Rows, Unreadable, column_names, with_nested
from sarcasm_pipeline.data.text_files import MAX_LINE, parse_json

ROWS_AT_ONCE = 32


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

    def placed() -> Iterator[Row]:
        for number, row in enumerate(rows):
            if isinstance(cell := row.cells.get(column), Picture):
                row.cells[column] = Picture(place, number, cell.data)
            yield row

    return header, placed()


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
                        picture = cell.as_py()
                        yield row, picture["bytes"] if isinstance(picture, dict) else picture
                    row += 1


def _picture_columns(file: pq.ParquetFile) -> list[str]:
    return [column.name for column in file.schema_arrow if _is_picture(column.type)]


def _open(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)


@contextmanager
def _whole(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with _open(path) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({quoted(error)}). Save or download it again.") from error


def read_batches(schema: pa.Schema, batches: Callable[[], Iterator[Any]], reading: ReadingOptions, source: str) -> Rows:
    """Each call of `batches` starts at the first row. `source` names the pictures that are embedded."""
    names = column_names(schema.names)
    classes = _class_names(schema)

    def rows() -> Iterator[Row]:
        cells_by_row = (cells for batch in batches() for cells in zip(*map(_values, batch.columns), strict=True))
        pictured = [name for name, column in zip(names, schema, strict=True) if _holds_bytes(column.type)]
        for number, values in enumerate(cells_by_row, 1):
            cells = dict(zip(names, values, strict=True))
            cells |= {name: _embedded(cells[name], f"{source}, row {number}") for name in pictured}
            cells |= {name: of.get(cells[name], cells[name]) for name, of in classes.items()}
            yield Row(f"row {number}", cells)

    return with_nested(names, rows, reading)


def _is_picture(kind: pa.DataType) -> bool:
    """Bytes, or Hugging Face's struct with `bytes`."""
    return kind in (pa.binary(), pa.large_binary()) or (pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def _holds_bytes(kind: pa.DataType) -> bool:
    return _is_picture(kind.value_type if pa.types.is_list(kind) or pa.types.is_large_list(kind) else kind)


def _embedded(cell: Any, where: str) -> Any:
    if isinstance(cell, list):
        return [_embedded(one, f"{where}, picture {number}") for number, one in enumerate(cell, 1)]
    if isinstance(cell, dict):
        cell = cell["bytes"] or cell.get("path")
    return Picture(where, data=cell) if isinstance(cell, bytes) and cell else cell or None


def _values(column: Any) -> list[Any]:
    """Python has no nanoseconds and no year 10000, a text's bytes may be damaged, and a cell may be huge."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.nbytes > MAX_LINE and not _holds_bytes(column.type):
        if len(column) == 1:
            return [Unreadable(f"it is larger than the limit of {MAX_LINE // 10**6} MB")]
        return [value for row in range(len(column)) for value in _values(column.slice(row, 1))]
    with suppress(ValueError, OverflowError, KeyError):
        return (column.cast(pa.string()) if getattr(column.type, "unit", None) == "ns" else column).to_pylist()
    return list(map(_value, column))


def _value(cell: Any) -> Any:
    try:
        return cell.as_py()
    except (ValueError, OverflowError, KeyError) as error:
        return Unreadable(quoted(error))


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str | None]]:
    """Hugging Face numbers a column's classes in any order, and marks no class with -1.

    The names stand in for the numbers where those would mislead, as when 0 is `ironic`.
    """
    classes: dict[str, dict[int, str | None]] = {}
    with suppress(ValueError, KeyError, TypeError, AttributeError):  # Most files have no such description.
        for name, feature in parse_json(schema.metadata[b"huggingface"].decode())["info"]["features"].items():
            if isinstance(feature, dict) and "names" in feature and pa.types.is_integer(schema.field(name).type):
                named = dict(enumerate(map(str, feature["names"])))
                misleading = any(understood(word) not in (None, number) for number, word in named.items())
                classes[name.strip()] = {-1: None, **(named if misleading else {})}
    return classes
