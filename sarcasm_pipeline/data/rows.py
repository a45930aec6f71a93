"""What every kind of file is read into: a header, and rows of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import eq
from typing import Any

from sarcasm_pipeline.core.posts import Picture
from sarcasm_pipeline.data.columns import ReadingOptions, plain_name

HEADER_WITHIN = 50


@dataclass(frozen=True)
class Row:
    where: str
    cells: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None  # Why it could not be split into cells


@dataclass(frozen=True)
class Embedded:
    """A cell that holds a picture itself."""

    place: Picture
    data: bytes


Rows = tuple[list[str], Iterator[Row]]


def header_position(candidates: Sequence[Sequence[object]], reading: ReadingOptions) -> int:
    """The first candidate with the most known names. A title may stand above it."""
    scores = [(reading.recognised(cells), any(map(_filled, cells))) for cells in candidates]
    return scores.index(max(scores)) if scores else 0


def header_names(cells: Sequence[object]) -> list[str]:
    """Without the empty columns at the end, and with a name of its own for each of the others."""
    width = max((number for number, cell in enumerate(cells, 1) if _filled(cell)), default=0)
    names: list[str] = []
    for number, cell in enumerate(cells[:width], 1):
        name = str(cell).strip() if _filled(cell) else f"column {number}"
        while name in names:
            name += " "  # Still the same plain name, so that two `text` columns are noticed.
        names.append(name)
    return names


def grid_row(where: str, cells: Sequence[object], header: Sequence[str], advice: str) -> Row | None:
    """The cells under their columns. None for an empty row, and for the header when it comes again."""
    repeated = 1 < len(header) <= len(cells) and all(map(eq, map(plain_name, cells), map(plain_name, header)))
    if repeated or not any(map(_filled, cells)):
        return None
    named = dict(zip(header, cells, strict=False))
    if len(cells) < len(header) or any(map(_filled, cells[len(header) :])):
        return Row(where, named, f"{len(cells)} cells under {len(header)} columns; {advice}")
    return Row(where, named)


def _filled(cell: object) -> bool:
    return cell is not None and bool(str(cell).strip())
