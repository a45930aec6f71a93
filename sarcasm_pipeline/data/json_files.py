"""JSON Lines, and JSON lists of posts. Their header is every key that occurs."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.data.columns import ReadingOptions, plain_name
from sarcasm_pipeline.data.rows import Row, Rows
from sarcasm_pipeline.data.text_files import numbered_lines, parse_json, read_json


def read_json_lines(path: Path, reading: ReadingOptions) -> Rows:
    def rows() -> Iterator[Row]:
        for number, line in numbered_lines(path, reading.encoding):
            try:
                yield _row(f"line {number}", parse_json(line))
            except ValueError as error:
                yield Row(f"line {number}", problem=f"not valid JSON ({getattr(error, 'msg', error)}); correct it")

    return _under_one_header(path, rows)


def read_json_list(path: Path, reading: ReadingOptions) -> Rows:
    """A list of posts, also where it is the only list in an object, as in `{"posts": […]}`."""
    document = read_json(path, reading.encoding)
    lists = [
        value for value in (document.values() if isinstance(document, dict) else [document]) if type(value) is list
    ]
    if len(lists) != 1:
        raise InputError(f'{path} does not hold one list of posts. Write it as [{{"text": …, "image": …}}, …].')
    return _under_one_header(path, lambda: (_row(f"post {number}", entry) for number, entry in enumerate(lists[0], 1)))


def _row(where: str, entry: Any) -> Row:
    if not isinstance(entry, dict):
        return Row(where, problem='write one post as {"text": …, "image": …}')
    if len(set(map(plain_name, entry))) < len(entry):
        return Row(where, problem="two keys differ only in case or spacing; rename one")
    return Row(where, entry)


def _under_one_header(path: Path, rows: Callable[[], Iterator[Row]]) -> Rows:
    """Two passes. A key is spelt as it first was, so `Text` on one line is the `text` of another."""
    spellings: dict[str, str] = {}
    header: dict[str, str] = {}
    for key in (key for row in rows() for key in row.cells if key not in spellings):
        spellings[key] = header.setdefault(plain_name(key), key)
    if not header and (first := next(rows(), None)) and first.problem:
        raise InputError(f"{path}, {first.where}: {first.problem}. A list of posts belongs in a .json file.")
    renamed = (Row(r.where, {spellings[key]: value for key, value in r.cells.items()}, r.problem) for r in rows())
    return list(header.values()), renamed
