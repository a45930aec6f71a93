"""CSV and its relatives, a row at a time."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.rows import HEADER_WITHIN, Row, Rows, grid_row, header_names, header_position
from sarcasm_pipeline.data.text_files import read_lines

_SEPARATORS = ",;\t|"
_QUOTING = 'put the text in double quotes, and write each quote inside it twice ("")'
_JOINED = (
    "these could be one text of several lines, or several posts with stray quotes; write each of a post's own "
    'quotes twice (""), or save the file as .xlsx or .jsonl'
)


def read_delimited(path: Path, reading: ReadingOptions) -> Rows:
    lines = read_lines(path, reading.encoding)
    top = list(islice(lines, HEADER_WITHIN))
    candidates = [(line, separator) for line in top for separator in _SEPARATORS]
    if not candidates:
        return [], iter(())
    split = [[cell.strip().strip('"') for cell in line.split(separator)] for line, separator in candidates]
    position = header_position(split, reading)
    (line, separator), above = candidates[position], position // len(_SEPARATORS)
    header = header_names(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
    return header, _rows(chain(top[above + 1 :], lines), above + 2, separator, header)


def _rows(lines: Iterator[str], first: int, separator: str, header: list[str]) -> Iterator[Row]:
    """A quote that is never closed takes in the lines after it. They are put back, and read as rows."""
    taken: list[str] = []
    put_back: list[str] = []

    def feed() -> Iterator[str]:
        while line := put_back.pop() if put_back else next(lines, ""):
            taken.append(line)
            yield line

    advice = f"give every column a cell, and put double quotes around a text with {separator!r} or a line break"
    while True:
        row: Row | None
        where = f"line {first}"
        try:
            cells = next(csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True))
        except StopIteration:
            return
        except csv.Error as error:
            put_back += reversed(taken[1:])
            del taken[1:]
            # Programs that never quote, as is usual for TSV, leave a post's own quotes as they are.
            if len(cells := taken[0].rstrip("\n").split(separator)) == len(header):
                row = grid_row(where, cells, header, advice)
            else:
                row = Row(where, problem=f"a quote is out of place, or a cell too long ({error}); {_QUOTING}")
        else:
            row = grid_row(where, cells, header, advice)
            if _joins_rows(taken, separator, len(header)):
                row = Row(f"lines {first}-{first + len(taken) - 1}", problem=_JOINED)
        if row:
            yield row
        first += len(taken)
        taken.clear()


def _joins_rows(lines: list[str], separator: str, columns: int) -> bool:
    """Whether two stray quotes have made one row of lines that would each be a row. That is valid CSV."""
    if len(lines) < 2 or columns < 3:
        return False
    # In a file, no space follows a separator; in prose, one does.
    counts = [line.count(separator) - line.count(f"{separator} ") for line in lines if line.strip()]
    return all(count == columns - 1 for count in counts)
