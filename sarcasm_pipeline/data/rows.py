"""What every kind of file is read into: a header, and rows of cells. A faulty cell raises ValueError with the fix."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Number
from os import PathLike
from typing import Any
from uuid import UUID

from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.columns import ReadingOptions, listed, plain_name
from sarcasm_pipeline.data.platforms import EXACT_BELOW
from sarcasm_pipeline.data.text_files import MAX_DEPTH, TOO_DEEP, RepeatedKey, parse_json, parse_printed

MAX_CHARACTERS = 100_000
ROWS_LOOKED_AT = 20  # To tell what a table's columns hold
# Notes on a row
NO_TEXT = "no text: deleted, or left out of the export"
CUT_SHORT = "text cut short by the export"
NOT_FETCHED = "picture not fetched"

_SINGLE = str | Number | datetime.date | datetime.time | datetime.timedelta | PathLike | UUID


@dataclass(frozen=True)
class Row:
    where: str
    cells: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None  # Why it could not be split into cells


@dataclass(frozen=True)
class Unreadable:
    """A cell that Python has no value for. That is a fault only in a column that is used."""

    reason: str

    def __str__(self) -> str:
        return ""


Rows = tuple[list[str], Iterator[Row]]


def as_text(value: Any, name: str) -> str:
    """`name` is the field, for messages."""
    if isinstance(value, Unreadable):
        raise ValueError(f"the {name} cannot be read ({value.reason}); write it again")
    if isinstance(value, Mapping):
        raise ValueError(
            f"the {name} has the fields {listed(value)}; name one with --column {name}=COLUMN.FIELD, "
            f"or none with --column {name}="
        )
    if value is not None and not isinstance(value, _SINGLE):
        raise ValueError(f"the {name} is not a single text or number; give one")
    if isinstance(value, float) and math.isnan(value):
        return ""
    # A column of whole numbers turns into floats once it has an empty cell.
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}" if abs(value) < EXACT_BELOW else f"{value:.14e}"
    text = "" if value is None else str(value)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the {name} is longer than the limit of {MAX_CHARACTERS:,} characters; shorten it")
    return text


def as_list(value: Any) -> list[Any]:
    """A list's items, or the one value. In CSV a list of texts stands as JSON, or as pandas prints it."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, str) and re.match(r"""\[\s*["'\]]""", value) and value.rstrip().endswith("]"):
        for parse in (parse_json, _printed_list):
            try:
                items = parse(value)
            except ValueError:
                continue
            if isinstance(items, list) and all(isinstance(item, str) for item in items):
                return items
    return [value]


def _printed_list(text: str) -> Any:
    """NumPy prints no commas, and Python would join its items into one."""
    item = r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")\s*,?"""
    return parse_printed(re.sub(item, r"\1,", text)) if len(text) <= MAX_CHARACTERS else None


def object_row(where: str, entry: Any, reading: ReadingOptions) -> Row:
    if not isinstance(entry, Mapping):
        return Row(where, problem='write one post as {"text": …, "image": …}')
    if isinstance(entry, RepeatedKey):
        return Row(where, dict(entry), f"the key {quoted(entry.key)} is given twice; keep one")
    if _too_deep(entry):
        return Row(where, problem=f"{TOO_DEEP}; leave that field out")
    cells = {str(key): value for key, value in entry.items()}
    if len(set(map(plain_name, cells))) < len(entry):
        return Row(where, problem="two keys differ only in case or spacing; rename one")
    return Row(where, cells | reading.nested_cells(cells))


def under_one_header(looked_at: Iterable[Row], rows: Iterable[Row]) -> Rows:
    """The header is the keys of `looked_at`, each spelt as it first was: `Text` on one line is another's `text`."""
    plain = lru_cache(maxsize=4096)(plain_name)
    header: dict[str, str] = {}
    for row in looked_at:
        for key in row.cells:
            header.setdefault(plain(key), key)
    renamed = (
        Row(row.where, {header.get(plain(key), key): cell for key, cell in row.cells.items()}, row.problem)
        for row in rows
    )
    return list(header.values()), renamed


def column_names(cells: Iterable[object]) -> list[str]:
    """A name of its own for each cell of a header."""
    names: list[str] = []
    seen: Counter[str] = Counter()
    for number, cell in enumerate(cells, 1):
        name = f"column {number}" if is_blank(cell) else str(cell).strip()
        names.append(name + " " * seen[name])  # Still the same plain name, so that two `text` columns are noticed.
        seen[name] += 1
    return names


def is_blank(cell: object) -> bool:
    return cell is None or not str(cell).strip()


def with_nested(header: list[str], rows: Callable[[], Iterator[Row]], reading: ReadingOptions) -> Rows:
    """For a table whose header is known: add the nested fields that `--column` names, if any row has them."""
    dotted = dict.fromkeys(name for name in reading.columns.values() if "." in name)
    new = [name for name in dotted if plain_name(name) not in map(plain_name, header)]
    found = [name for name in new if any(name in reading.nested_cells(row.cells) for row in rows())]
    return [*header, *found], (Row(row.where, row.cells | reading.nested_cells(row.cells)) for row in rows())


def _too_deep(entry: Mapping[str, Any]) -> bool:
    level: list[Any] = [entry]
    for _ in range(MAX_DEPTH):
        inside = (item for one in level for item in (one if isinstance(one, list | tuple) else one.values()))
        level = list({id(item): item for item in inside if isinstance(item, dict | list | tuple)}.values())
        if not level:
            return False
    return True
