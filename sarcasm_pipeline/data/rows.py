"""What every kind of file is read into: a header, and rows of cells."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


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
