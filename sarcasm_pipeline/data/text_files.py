"""Text files, and JSON in them, with errors that name the place."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError

UTF8 = "utf-8-sig"  # With or without a byte order mark


def read_lines(path: Path, encoding: str = UTF8) -> Iterator[str]:
    """A line at a time. Unlike `splitlines`, this does not break a post at U+2028."""
    count = 0
    try:
        with path.open(encoding=encoding) as file:
            for count, line in enumerate(file, 1):  # noqa: B007 (the error below needs the count)
                yield line
    except LookupError as error:
        raise InputError(f"Unknown --encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from error
    except UnicodeError as error:
        count += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
        raise InputError(
            f"{path}, line {count + 1}: not {'UTF-8' if encoding == UTF8 else encoding}. Save it as UTF-8 "
            '("CSV UTF-8" in Excel), or name its encoding, as in --encoding cp1252 or --encoding utf-16.'
        ) from error


def numbered_lines(path: Path, encoding: str = UTF8) -> Iterator[tuple[int, str]]:
    """The lines that are not blank."""
    return ((number, line) for number, line in enumerate(read_lines(path, encoding), 1) if line.strip())


def parse_json(text: str) -> Any:
    """pandas writes NaN for an empty cell."""
    return json.loads(text, parse_constant=lambda name: None)


def read_json(path: Path, encoding: str = UTF8) -> Any:
    try:
        return parse_json("".join(read_lines(path, encoding)))
    except ValueError as error:
        raise InputError(
            f"{path} is not valid JSON ({error}). If it has a post on each line, name it .jsonl."
        ) from error
