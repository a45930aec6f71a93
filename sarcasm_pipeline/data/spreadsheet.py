"""Excel workbooks."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.rows import HEADER_WITHIN, Row, Rows, grid_row, header_names, header_position

# Excel keeps 15 digits of a number, and writes zeros for the rest.
_EXACT_BELOW = 10**15


def read_spreadsheet(path: Path, reading: ReadingOptions) -> Rows:
    """The sheet whose header has the most known columns."""
    with closing(_open(path, computed=True)) as book:
        tops = {sheet.title: list(islice(_cells(sheet), HEADER_WITHIN)) or [()] for sheet in book.worksheets}
    above = {title: header_position(top, reading) for title, top in tops.items()}
    known = {title: reading.recognised(top[above[title]]) for title, top in tops.items()}
    title, *rivals = (title for title in known if known[title] == max(known.values()))
    if rivals and known[title]:
        raise InputError(
            f"{path} has posts on the sheets {title!r} and {rivals[0]!r}. Put them on one, or in two files."
        )
    header = header_names(tops[title][above[title]])
    return header, _rows(path, title, above[title], header)


def _rows(path: Path, title: str, above: int, header: list[str]) -> Iterator[Row]:
    # A cell that starts with `=` has no value until Excel has computed it. Then what was typed counts.
    with closing(_open(path, computed=True)) as values, closing(_open(path, computed=False)) as typed:
        both = enumerate(zip(_cells(values[title]), _cells(typed[title]), strict=True), 1)
        for number, pair in islice(both, above + 1, None):
            cells = [_plain(formula if value is None else value) for value, formula in zip(*pair, strict=True)]
            cells += [None] * (len(header) - len(cells))
            if row := grid_row(f"row {number}", cells, header, "give that column a name, or empty it"):
                yield row


def _plain(value: Any) -> Any:
    """A number that Excel has rounded stays a float, by which a rounded id is known."""
    return float(value) if type(value) is int and abs(value) >= _EXACT_BELOW else value


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs state too few rows, and the rest would go unread.
    return sheet.iter_rows(values_only=True)


def _open(path: Path, computed: bool) -> Any:
    try:
        return openpyxl.load_workbook(path, read_only=True, data_only=computed)
    except PermissionError:
        raise
    except Exception as error:  # The errors of zip, XML and openpyxl share no base class.
        raise InputError(f"{path} is not an Excel workbook ({error}). Save it again as .xlsx or .csv.") from error
