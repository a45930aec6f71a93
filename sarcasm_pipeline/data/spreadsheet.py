"""Excel workbooks."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
from openpyxl.utils.escape import unescape

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.columns import ReadingOptions, listed
from sarcasm_pipeline.data.delimited import (
    HEADER_WITHIN,
    grid_row,
    header_position,
    note_title,
    width,
)
from sarcasm_pipeline.data.platforms import EXACT_BELOW
from sarcasm_pipeline.data.rows import Row, Rows, column_names
from sarcasm_pipeline.data.text_files import MAX_LINE

_MOST_ROWS = 1_048_576
# Columns right of the header in which a slipped cell is looked for. Formatting alone can reach to column 16,384.
_MARGIN = 16
_ROW_NUMBER = re.compile(rb'<(?:\w+:)?row\b[^<>]*?\sr="(\d+)"')
_NO_FORMULA = (None, "#NAME?", "#ERROR!")  # The values of a cell that only starts like one


def read_spreadsheet(path: Path, reading: ReadingOptions) -> Rows:
    with _undamaged(path):
        _check_parts(path)
        with _opened(path, computed=True) as book:
            tops = {sheet.title: _top(sheet) for sheet in book.worksheets}
    tops = {title: top for title, top in tops.items() if any(top)}
    if not tops:
        return [], iter(())
    title = _sheet_with_posts(path, tops, reading)
    top = tops[title]
    if not reading.header:
        header = column_names(range(1, max(map(len, top)) + 1))
        return header, _rows(path, title, 0, header)
    above = header_position(top, reading)
    header = column_names(top[above][: width(top[above])])
    if reading.has_content(header):
        note_title(path, top[:above])
    return header, _rows(path, title, above + 1, header)


def _sheet_with_posts(path: Path, tops: Mapping[str, list[list[Any]]], reading: ReadingOptions) -> str:
    """The title of the one whose header has the most known columns. Without headers, any could be meant."""
    known = {
        title: len(reading.recognised(top[header_position(top, reading)])) if reading.header else 1
        for title, top in tops.items()
    }
    title, *rivals = (title for title in known if known[title] == max(known.values()))
    if rivals and known[title]:
        raise InputError(
            f"{path} has posts on the sheets {quoted(title)} and {quoted(rivals[0])}. Put them on one, or in two files."
        )
    if len(tops) > 1:
        note(f"{path}: reading the sheet {quoted(title)}, and not {listed(one for one in tops if one != title)}.")
    return title


def _top(sheet: Any) -> list[list[Any]]:
    rows = (cells if cells.count(None) < len(cells) else () for cells in islice(_cells(sheet), HEADER_WITHIN))
    return [list(map(_plain, cells[: width(cells)])) for cells in rows]


def _rows(path: Path, title: str, skipped: int, header: list[str]) -> Iterator[Row]:
    columns = len(header) + _MARGIN
    with _undamaged(path), _opened(path, computed=True) as values, _opened(path, computed=False) as typed:
        both = zip(_cells(values[title], columns), _cells(typed[title], columns), strict=True)
        for number, (computed, written) in islice(enumerate(both, 1), skipped, None):
            if number > _MOST_ROWS:
                raise ValueError(f"it has more than {_MOST_ROWS:,} rows")
            if written.count(None) < columns:
                cells = list(map(_meant, computed, written))
                if row := grid_row(f"row {number}", cells, header, "give that column a name, or empty it"):
                    yield row


def _meant(value: Any, written: Any) -> Any:
    """What was typed counts where Excel could not compute it. It puts `=` before a text such as `-so good`."""
    if value not in _NO_FORMULA or written == value:
        return _plain(value)
    return _plain(re.sub(r"^=(?=[-+@])", "", str(getattr(written, "text", written))))


def _plain(value: Any) -> Any:
    """A number that Excel has rounded stays a float, by which a rounded id is known."""
    if isinstance(value, str):
        return unescape(value)
    return float(value) if type(value) is int and abs(value) >= EXACT_BELOW else value


def _cells(sheet: Any, columns: int | None = None) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs state too few rows, and the rest would go unread.
    return sheet.iter_rows(max_col=columns, values_only=True)


def _opened(path: Path, computed: bool) -> "closing[Any]":
    return closing(openpyxl.load_workbook(path, read_only=True, data_only=computed))


def _check_parts(path: Path) -> None:
    """A small file can unpack to a cell that fills the memory, and openpyxl skips a row that is out of order."""
    step = MAX_LINE // 2
    with ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".xml")):
            with archive.open(name) as xml:
                last = 0
                while chunk := xml.read(step):
                    if len(chunk) == step and b"<" not in chunk:
                        raise InputError(f"{path} has a cell of more than {step // 10**6} MB. Shorten it.")
                    for number in map(int, _ROW_NUMBER.findall(chunk) if "worksheets/" in name else ()):
                        if number <= last:
                            raise ValueError(f"row {number} comes after row {last}")
                        last = number


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    """A sheet is parsed as it is read, so damage can show at any row."""
    try:
        yield
    except (PermissionError, InputError):
        raise
    except Exception as error:  # The errors of zip, XML and openpyxl share no base class.
        raise InputError(
            f"{path} is not an Excel workbook, or is damaged ({quoted(error)}). Save it again as .xlsx or .csv."
        ) from error
