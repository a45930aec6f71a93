"""A cell as a text or as a list. A faulty cell raises ValueError with the fix."""

import ast
import datetime
import math
import re
import warnings
from collections.abc import Mapping
from numbers import Number
from os import PathLike
from typing import Any
from uuid import UUID

from sarcasm_pipeline.data.columns import listed
from sarcasm_pipeline.data.rows import Unreadable
from sarcasm_pipeline.data.text_files import parse_json

MAX_CHARACTERS = 100_000

_SINGLE = str | Number | datetime.date | datetime.time | datetime.timedelta | PathLike | UUID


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
    if isinstance(value, float):  # A column of whole numbers turns into floats once it has an empty cell.
        whole = f"{value:.0f}" if abs(value) < 1e15 else f"{value:.14e}"
        value = None if math.isnan(value) else whole if value.is_integer() else value
    text = "" if value is None else str(value)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the {name} is longer than the limit of {MAX_CHARACTERS:,} characters; shorten it")
    return text


def as_list(value: Any) -> list[Any]:
    """A list's items, or the one value. In CSV a list of texts stands as JSON, or as pandas prints it."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, str) and re.match(r"""\[\s*["'\]]""", value) and value.rstrip().endswith("]"):
        for parse in (parse_json, _parse_printed):
            try:
                items = parse(value)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
            if isinstance(items, list) and all(isinstance(item, str) for item in items):
                return items
    return [value]


def _parse_printed(text: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        return None
    with warnings.catch_warnings(action="ignore"):  # Of backslashes in the text
        # NumPy prints no commas, and Python would join its items into one.
        return ast.literal_eval(re.sub(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")\s*,?""", r"\1,", text))
