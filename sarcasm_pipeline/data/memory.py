"""Posts in memory. Their libraries are known by what their objects can do, and are never imported for that."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Picture, Post
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.pictures import AnyPicture, PictureFolder, as_picture, pictures_in
from sarcasm_pipeline.data.records import context_of
from sarcasm_pipeline.data.rows import Row, Rows, as_list, column_names, object_row, under_one_header, with_nested

IN_MEMORY = "the table"  # Its name in messages
# A pandas or Polars DataFrame, a Hugging Face Dataset, an Arrow table, a list of dicts, or a dict of columns or splits
Table: TypeAlias = Any


def post_from(*parts: Any) -> Post:
    """One post from its text, pictures, tags, ocr and context. None or NaN stands for a part that it lacks."""
    text, images, tags, ocr, context = (None if isinstance(v, float) and math.isnan(v) else v for v in parts)
    images = [one for one in ([images] if isinstance(images, AnyPicture) else as_list(images)) if one not in ("", None)]
    if not all(isinstance(v, AnyPicture) for v in images) or not all(
        isinstance(v, str | None) for v in (text, tags, ocr)
    ):
        raise InputError("Give a text as a str, and a picture as a path, bytes or a PIL image.")
    try:
        pictures = tuple(picture for number, image in enumerate(images, 1) for picture in _pictures(image, number))
        return Post(text=text or "", pictures=pictures, tags=tags or "", ocr=ocr or "", context=context_of(context))
    except ValueError as problem:
        raise InputError(f"The post cannot be read: {problem}.") from None


def is_table(data: object) -> bool:
    """Whether `data` holds whole posts, unlike a path or a list of texts."""
    if isinstance(data, list | tuple):
        return any(isinstance(entry, Mapping) for entry in data)
    return isinstance(data, Mapping) or any(hasattr(data, mark) for mark in ("columns", "column_names"))


def read_in_memory(table: Table, reading: ReadingOptions) -> Rows:
    if isinstance(table, Mapping):
        if table and all(map(is_table, table.values())) and not reading.has_content(table):
            return _read_splits(table, reading)
        table = _by_row(table)
    if hasattr(table, "itertuples"):
        return _read_frame(table, reading)
    if hasattr(table, "with_format") or hasattr(table, "to_batches"):
        return _read_arrow(table, reading)
    if hasattr(table, "to_dicts"):
        table = table.to_dicts()
    if not isinstance(table, Sequence) or isinstance(table, str | bytes):
        raise InputError(
            f"sarc does not read posts from a {type(table).__name__}. "
            "Give a file, a DataFrame, a list of dicts or a Hugging Face dataset."
        )

    def rows() -> Iterator[Row]:
        for number, entry in enumerate(table, 1):
            plain = {key: _plain(value) for key, value in entry.items()} if isinstance(entry, Mapping) else entry
            yield object_row(f"row {number}", plain, reading)

    return under_one_header(rows(), rows())


def _read_splits(splits: Mapping[str, Table], reading: ReadingOptions) -> Rows:
    """As `load_dataset` returns them: a table for each split."""

    def rows() -> Iterator[Row]:
        for split, table in splits.items():
            for row in read_in_memory(table, reading)[1]:
                yield Row(f"{quoted(split)}, {row.where}", row.cells | {"split": split}, row.problem)

    return under_one_header(rows(), rows())


def _by_row(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    sized = (column for column in columns.values() if hasattr(column, "__len__"))
    lengths = [len(column) for column in sized if not isinstance(column, str | bytes | Mapping)]
    if len(lengths) < len(columns) or len(set(lengths)) > 1:
        raise InputError("A dict of posts needs a list of the same length under each key. Put one post in a list.")
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _read_frame(frame: Any, reading: ReadingOptions) -> Rows:
    if any(frame.index.names) and set(frame.index.names).isdisjoint(frame.columns):  # As after `set_index("id")`
        frame = frame.reset_index()
    names = column_names(map(str, frame.columns))

    def rows() -> Iterator[Row]:
        both = zip(*(one.itertuples(index=False, name=None) for one in (frame, frame.isna())), strict=True)
        for number, (values, missing) in enumerate(both, 1):
            cells = {n: None if gone else _plain(v) for n, v, gone in zip(names, values, missing, strict=True)}
            yield Row(f"row {number}", cells)

    return with_nested(names, rows, reading)


def _read_arrow(table: Any, reading: ReadingOptions) -> Rows:
    """As Arrow, a Hugging Face dataset gives its pictures' own bytes, and a bad one does not stop the others."""
    from sarcasm_pipeline.data.parquet import ROWS_AT_ONCE, read_batches  # Such a table has imported pyarrow.

    def batches() -> Iterator[Any]:
        if hasattr(table, "with_format"):
            return table.with_format("arrow").iter(batch_size=ROWS_AT_ONCE)
        return iter(table.to_batches(ROWS_AT_ONCE))

    if (first := next(batches(), None)) is None:
        return list(table.column_names or ()), iter(())
    return read_batches(first.schema, batches, reading, IN_MEMORY)


def _plain(value: Any) -> Any:
    """NumPy's numbers and rows as Python's own, and pandas' missing values as None."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value.tolist() if hasattr(value, "dtype") and getattr(value, "ndim", 2) <= 1 else value


def _pictures(image: AnyPicture, number: int) -> tuple[Picture, ...]:
    """A text that is no file's path is read as a table's cell would be, which may join several by `;`."""
    if isinstance(image, str) and not os.path.isfile(image):  # noqa: PTH113 (pathlib raises for a long text)
        return pictures_in(image, PictureFolder(Path.cwd()), f"number {number}")
    return (as_picture(image, f"number {number}", passing=True),)
