"""A user's own file of posts: CSV, TSV or JSON Lines."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import SPLITS, Dataset
from sarcasm_pipeline.data.records import COLUMNS, REQUIRED, Record, plain_name, to_posts
from sarcasm_pipeline.data.text_files import numbered_lines, parse_json, read_text

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50


def read_table(path: Path, image_dir: Path | None = None) -> Dataset:
    """Picture paths count from `image_dir`, or else from the file's own folder."""
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(
            f"sarc does not read {path.name}. Give --data a benchmark's folder, "
            f"or save the posts as one of: {', '.join(READERS)}."
        )
    return Dataset(path.stem, to_posts(path, reader(path), image_dir or path.parent))


def _json_lines(path: Path) -> Iterator[Record]:
    for number, line in numbered_lines(path):
        cells = parse_json(line, path, number)
        if not isinstance(cells, dict):
            raise InputError(f'{path}, line {number}: write one post a line, as {{"id": …, "text": …}}.')
        yield f"line {number}", dict(zip(_names(list(cells), path, number), cells.values(), strict=True))


def _delimited(path: Path) -> Iterator[Record]:
    lines = io.StringIO(read_text(path)).readlines()
    above, separator = _find_header(lines, path)
    rows = _rows(lines, above, separator, path)
    header = _names(next(rows)[2], path, above + 1)
    needed = max(index for index, name in enumerate(header) if name in COLUMNS) + 1
    width = max(index for index, name in enumerate(header) if name) + 1
    for first, last, row in rows:
        if not "".join(row).strip() or [plain_name(cell) for cell in row] == header:
            continue
        where = f"line {first}" if first == last else f"lines {first}-{last}"
        if "".join(row[width:]).strip() or len(row) < needed:
            raise InputError(
                f"{path}, {where}: {len(row)} cells under {width} columns. Give every column a cell, "
                f"and put double quotes around a text that contains {separator!r} or a line break."
            )
        cells = dict(zip(header, row, strict=False))
        if _swallowed_rows(cells, separator, needed):
            raise InputError(
                f"{path}, {where}: a quote at the start of a text runs on over the next posts. "
                'Put the text in double quotes, and write each quote inside it twice ("").'
            )
        yield where, cells


def _rows(lines: list[str], above: int, separator: str, path: Path) -> Iterator[tuple[int, int, list[str]]]:
    """Each row from the header on, with its first and last line."""
    reader = csv.reader(islice(lines, above, None), delimiter=separator, skipinitialspace=True, strict=True)
    first = above + 1
    try:
        for row in reader:
            yield first, above + reader.line_num, row
            first = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {first}: a quote is out of place or a cell is too long ({error}). "
            'Put the text in double quotes, and write each quote inside it twice ("").'
        ) from error


def _swallowed_rows(cells: dict[str, str], separator: str, columns: int) -> bool:
    """Whether two stray quotes have joined rows into one text, which is valid CSV and would lose posts."""
    lines = cells["text"].split("\n")
    return len(lines) > 1 and any(
        plain_name(cell) in SPLITS
        for line in lines
        if line.count(separator) >= columns - 2
        for cell in line.split(separator)
    )


def _find_header(lines: list[str], path: Path) -> tuple[int, str]:
    """The line, and the separator, that show the most known columns. A title may stand above it."""
    candidates = {
        (above, separator): {plain_name(cell.strip().strip('"')) for cell in line.split(separator)}
        for above, line in enumerate(lines[:_HEADER_WITHIN])
        for separator in _SEPARATORS
    }
    best = max(candidates, key=lambda place: len(candidates[place] & set(COLUMNS)), default=None)
    found = candidates[best] if best else set()
    if best is None or not found >= set(REQUIRED):
        missing = ", ".join(name for name in REQUIRED if name not in found)
        raise InputError(
            f"{path} has no column named: {missing}. Start it with a header such as `id,text,image,label,split`."
        )
    return best


def _names(cells: Sequence[str], path: Path, line: int) -> list[str]:
    names = [plain_name(cell) for cell in cells]
    if twice := [name for name in COLUMNS if names.count(name) > 1]:
        raise InputError(f"{path}, line {line}: two columns are named {twice[0]!r}. Rename one.")
    return names


READERS = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}
