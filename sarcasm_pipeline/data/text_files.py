"""Text files, and JSON in them, with errors that name the place."""

import json
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f'{path}, line {line}: not UTF-8. Save it as UTF-8 ("CSV UTF-8" in Excel).') from error


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank. Unlike `splitlines`, this does not break a post at U+2028."""
    return [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    """Numbers stay as they were written: an 18-digit id does not survive a float."""
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda name: None)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}). Correct it.") from error
