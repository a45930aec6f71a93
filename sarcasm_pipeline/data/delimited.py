"""CSV and its relatives, a row at a time, and how the header is found in them and in a spreadsheet."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from operator import eq
from pathlib import Path

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.data.columns import CONTENT, ReadingOptions, plain_name
from sarcasm_pipeline.data.labels import understood
from sarcasm_pipeline.data.rows import Row, Rows, column_names, is_blank
from sarcasm_pipeline.data.text_files import MAX_LINE, numbered_lines, read_lines, unpacked_name

_SEPARATORS = ",;\t|"
_MOST_COLUMNS = 16_384  # As in Excel
_LONGEST_HEADER = 1_000_000
_REREAD_LINES = 1_000_000
_QUOTING = 'put the text in double quotes, and write each quote inside it twice ("")'
_JOINED = (
    "could be one text, or several posts with stray quotes; write each of a post's own "
    'quotes twice (""), or save the file as .xlsx or .jsonl'
)

HEADER_WITHIN = 50  # Rows from the top

_GridCells = Sequence[object]


def read_delimited(path: Path, reading: ReadingOptions) -> Rows:
    lines = read_lines(path, reading.encoding)
    top = list(islice(lines, HEADER_WITHIN))
    if not any(map(str.strip, top)):
        return [], iter(())
    if re.fullmatch(r'"?sep=."?\s*', top[0]):  # It tells a spreadsheet the separator, and is no row there.
        top = top[1:] or [""]
    if reading.header:
        splits = [_split_as_header(line[:_LONGEST_HEADER], reading) for line in top]
        above = header_position([cells for cells, _ in splits], reading)
        cells, separator = splits[above]
        if reading.has_content(cells):
            note_title(path, [cells for cells, _ in splits[:above]])
        # After a header such as `id, text, label`, the space belongs to the separator.
        spaced = 0 < top[above].count(separator) == top[above].count(f"{separator} ")
        first = above + 1
    else:
        separator, count, even = _usual_separator(top)
        numbers = set(filter(None, reading.columns.values()))
        if unpacked_name(path).suffix.lower() == ".txt" and (not numbers or (numbers == {"1"} and not even)):
            whole = numbered_lines(path, reading.encoding)
            return ["1"], (Row(f"line {number}", {"1": line}) for number, line in whole)
        cells = [str(number) for number in range(1, count + 1)]
        spaced, first = False, 0
    if len(cells) > _MOST_COLUMNS:
        raise InputError(f"{path} has more than the limit of {_MOST_COLUMNS:,} columns. Put each post on its own line.")
    header = column_names(cells[: width(cells)])
    labels = [number for number, name in enumerate(header) if "label" in reading.recognised([name])]
    return header, _rows(path, chain(top[first:], lines), first + 1, separator, spaced, header, labels)


def _parse(lines: Iterable[str], separator: str, spaced: bool = False, strict: bool = False) -> list[str]:
    """The first record. The limit on a cell's length is the whole process's, so it is put back."""
    limit = csv.field_size_limit(2 * MAX_LINE)
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=strict), [])
    finally:
        csv.field_size_limit(limit)


def _split_as_header(line: str, reading: ReadingOptions) -> tuple[list[str], str]:
    """The cells and the separator that give the most known names, or else the most cells."""
    splits = [(_parse([line], separator, spaced=True), separator) for separator in _SEPARATORS]
    return max(splits, key=lambda split: (len(reading.recognised(split[0])), len(split[0])))


def _usual_separator(top: Sequence[str]) -> tuple[str, int, bool]:
    """The separator that splits most rows alike, into how many cells, and whether it does so for all of them."""
    best = (0.5, 0, ",", 1)  # One that splits fewer than half of the rows is part of their texts.
    for rarity, separator in enumerate(",;|\t", 1):
        lines = iter(top)
        records = [_parse(chain([line], lines), separator) for line in lines]
        counts = Counter(len(cells) for cells in records if width(cells))
        for count, rows in counts.most_common(1):
            if count > 1:
                best = max(best, (rows / counts.total(), rarity, separator, count))
    share, _, separator, count = best
    return separator, count, share == 1


def _rows(
    path: Path, lines: Iterator[str], first: int, separator: str, spaced: bool, header: list[str], labels: list[int]
) -> Iterator[Row]:
    """Rows are numbered from `first` as a spreadsheet does, where a text of several lines is in one.

    A quote that is never closed takes in the lines after it. They are put back, and read as rows.
    """
    taken: list[str] = []
    put_back: list[str] = []

    def next_line() -> str:
        return put_back.pop() if put_back else next(lines, "")

    def feed() -> Iterator[str]:
        room = MAX_LINE - _cost(taken[0])
        yield taken[0]
        while room > 0 and (line := next_line()):
            taken.append(line)
            room -= _cost(line)
            yield line

    # Leading spaces are part of a text, except those that people type before its opening quote.
    mark = re.escape(separator)
    spaced_quote = re.compile(rf'(?:(?:"(?:[^"]++|"")*+"|[^"{mark}]*+){mark})*+ +"')
    advice = f"give every column a cell, and put double quotes around a text with {separator!r} or a line break"
    reread = 0
    for number, line in enumerate(iter(next_line, ""), first):
        taken[:] = [line]
        where = f"row {number}"
        try:
            cells = _parse(feed(), separator, spaced or bool(spaced_quote.match(line)), strict=True)
        except csv.Error:
            # Programs that never quote, as is usual for TSV, leave a post's own quotes as they are.
            cells = line.rstrip("\r\n").split(separator)
            if len(cells) != len(header) and sum(map(_cost, taken)) >= MAX_LINE:
                raise InputError(
                    f"{path}, {where}: a quote is never closed, or its text is far too long. Correct it."
                ) from None
            put_back += reversed(taken[1:])
            reread += len(taken) - 1
            if reread > _REREAD_LINES + 10 * number:
                raise InputError(f"{path}, {where}: many quotes are out of place; {_QUOTING}.") from None
            problem = None if len(cells) == len(header) else f"a quote is out of place; {_QUOTING}"
        else:
            joined = _joins_rows(taken, separator + " " * spaced, len(cells), labels)
            problem = f"its {len(taken)} lines {_JOINED}" if joined else None
        if problem:
            yield Row(where, problem=problem)
        elif row := grid_row(where, cells, header, advice):
            yield row


def _cost(line: str) -> int:
    """A line that is held takes memory besides that of its characters."""
    return len(line) + 100


def _joins_rows(lines: list[str], separator: str, columns: int, labels: list[int]) -> bool:
    """Whether two stray quotes have made one row of lines that would each be a post. That is valid CSV."""
    if len(lines) < 2 or columns < 2:
        return False
    # In a file no space follows a comma or a semicolon, and in prose one does.
    between = re.escape(separator) + ("(?! )" if separator in ",;" else "")
    split = [re.split(between, line.rstrip("\r\n")) for line in lines if line.strip()]
    rows = [cells for cells in split if len(cells) == columns]
    if not len(split[0]) == len(split[-1]) == columns or 4 * len(rows) < 3 * len(split):  # A few may be faulty.
        return False
    if separator == "\t":
        return True
    # Beside the text, the cells of a column are alike, unlike the pieces of prose that was cut at `1,000`.
    beside = {number: cells for number, cells in enumerate(zip(*rows, strict=True)) if '"' not in "".join(cells)}
    if any(None not in map(understood, beside.get(number, [""])) for number in labels):
        return True
    if any(beside[number][-1] for number in beside) and not any(beside[number][0] for number in beside):
        return False  # The first line only ends in commas.
    for number, cells in beside.items():
        kinds = {_kind(cell.strip(), number in labels) for cell in cells} - {""}
        # With two columns any line with a comma passes for a row, and a label is never prose.
        if len(kinds - {"prose"}) > 1 or ("prose" in kinds and (columns == 2 or number in labels or "number" in kinds)):
            return False
    return bool(beside)


def _kind(cell: str, is_label: bool) -> str:
    if _is_number(cell):
        return "other number" if is_label and understood(cell) is None else "number"
    if re.search(r"\w\.(jpe?g|png|gif|webp)$", cell, re.IGNORECASE):
        return "file name"
    if understood(cell) is not None or re.fullmatch(r"[\w/:@.-]*\w", cell):
        return "word"
    return "prose" if cell else ""


def width(cells: _GridCells) -> int:
    """Without the empty cells at the end."""
    return next((len(cells) - back for back, cell in enumerate(reversed(cells)) if not is_blank(cell)), 0)


def _is_number(cell: object) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+([.,]\d+)?", str(cell).strip()))


def header_position(top: Sequence[_GridCells], reading: ReadingOptions) -> int:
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


def note_title(path: Path, above: Sequence[_GridCells]) -> None:
    if any(map(width, above)):
        note(f"{path}: row {len(above) + 1} is the header, and what stands above it is taken for a title.")


def grid_row(where: str, cells: _GridCells, header: Sequence[str], advice: str) -> Row | None:
    """The cells under their columns. None for an empty row, and for the header when it comes again."""
    if not (filled := width(cells)):
        return None
    repeated = 1 < len(header) == filled and all(map(eq, map(plain_name, cells), map(plain_name, header)))
    if repeated and not all(map(_is_number, header)):
        note(f"The header comes again in {where}, which is left out.")
        return None
    named = dict(zip(header, cells, strict=False))
    if len(cells) < len(header) or filled > len(header):
        count = len(cells) if len(cells) < len(header) else filled
        return Row(where, named, f"{count} cells under {len(header)} columns; {advice}")
    return Row(where, named)


def _is_no_post(top: Sequence[_GridCells], row: int, reading: ReadingOptions) -> bool:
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
        if _is_number(cell) or (understood(cell) is not None and not above_marks):
            return False
    set_apart = row > 0 and not width(top[row - 1]) and row + 1 < len(top) and bool(width(top[row + 1]))
    return bool(fields & {"id", "label", "split"}) or 1 < len(fields) == width(cells) or set_apart
