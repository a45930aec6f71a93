"""What CSV and Excel share: finding the header, and putting cells under it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from operator import eq
from pathlib import Path

from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.data.columns import CONTENT, ReadingOptions, plain_name
from sarcasm_pipeline.data.labels import understood
from sarcasm_pipeline.data.rows import Row

HEADER_WITHIN = 50  # Rows from the top

Cells = Sequence[object]


def width(cells: Cells) -> int:
    """Without the empty cells at the end."""
    return next((len(cells) - back for back, cell in enumerate(reversed(cells)) if _filled(cell)), 0)


def is_number(cell: object) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+([.,]\d+)?", str(cell).strip()))


def header_position(top: Sequence[Cells], reading: ReadingOptions) -> int:
    """The first row that can be the header: it names a text or a picture, and only a title stands above it.

    Where there is none, the row with which the table starts, so that a refusal can list its cells.
    """
    widths = list(map(width, top))
    named = [row for row, cells in enumerate(top) if reading.has_content(cells)]
    for row in named:
        # A title may happen to be a column's name, such as `Tweet`.
        is_title = any(
            widths[later] > widths[row] and _is_no_post(top, later, reading) for later in named if later > row
        )
        if not is_title and (max(widths[:row], default=0) < widths[row] or _is_no_post(top, row, reading)):
            return row
    [(usual, _)] = Counter(filter(None, widths)).most_common(1) or [(0, 0)]
    return next((row for row in range(len(top)) if widths[row] >= usual), 0)


def note_title(path: Path, unit: str, above: Sequence[Cells]) -> None:
    if any(map(width, above)):
        note(f"{path}: {unit} {len(above) + 1} is the header, and what stands above it is taken for a title.")


def header_names(cells: Cells) -> list[str]:
    """A name of its own for each column, without the empty ones at the end."""
    names: list[str] = []
    seen: Counter[str] = Counter()
    for number, cell in enumerate(cells[: width(cells)], 1):
        name = str(cell).strip() if _filled(cell) else f"column {number}"
        names.append(name + " " * seen[name])  # Still the same plain name, so that two `text` columns are noticed.
        seen[name] += 1
    return names


def numbered_names(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def grid_row(where: str, cells: Cells, header: Sequence[str], advice: str) -> Row | None:
    """The cells under their columns. None for an empty row, and for the header when it comes again."""
    if not (filled := width(cells)):
        return None
    repeated = 1 < len(header) == filled and all(map(eq, map(plain_name, cells), map(plain_name, header)))
    if repeated and not all(map(is_number, header)):
        note(f"The header comes again in {where}, which is left out.")
        return None
    named = dict(zip(header, cells, strict=False))
    if len(cells) < len(header) or filled > len(header):
        return Row(
            where, named, f"{max(filled, min(len(cells), len(header)))} cells under {len(header)} columns; {advice}"
        )
    return Row(where, named)


def _is_no_post(top: Sequence[Cells], row: int, reading: ReadingOptions) -> bool:
    """Whether a row that names a text is surely a header, whatever stands above it.

    A post's cells can be names too: its source may be `tweet`, and its label `sarcastic`.
    """
    cells, below = top[row], next(filter(width, top[row + 1 :]), ())
    fields = reading.recognised(cells) - {"group"}  # A post's audience may be `group`.
    if fields & CONTENT & reading.columns.keys():
        return True
    for cell, under in zip_longest(cells, below):
        # `sarcastic` names a column of ones and zeros, and is a label among other words.
        above_marks = plain_name(under) in ("0", "1", "true", "false", "yes", "no")
        if is_number(cell) or (understood(cell) is not None and not above_marks):
            return False
    set_apart = row > 0 and not width(top[row - 1]) and row + 1 < len(top) and bool(width(top[row + 1]))
    return bool(fields & {"id", "label", "split"}) or 1 < len(fields) == width(cells) or set_apart


def _filled(cell: object) -> bool:
    return cell is not None and bool(str(cell).strip())
