"""Settings and verdicts in words, and users' words made harmless."""

import re
from collections.abc import Mapping
from typing import Any


def assignments(settings: Mapping[str, object]) -> list[str]:
    """Each setting as `--set` takes it."""
    return [f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in settings.items()]


def describe(head: str, preset: str, overrides: Mapping[str, object]) -> str:
    details = [*([] if preset == "fast" else [preset]), *assignments(overrides)]
    return f"{head} ({', '.join(details)})" if details else head


def verdict_in_words(verdict: Mapping[str, Any]) -> str:
    notes = "".join(f"; {note}" for note in verdict["notes"])
    return f"{'Sarcastic' if verdict['label'] else 'Not sarcastic'} (probability {verdict['probability']:.3f}{notes})"


def inert(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.

    Where the separator is a semicolon, a spreadsheet also starts a cell at one inside our text.
    """
    cell = re.sub(r"(?<=[;\t\n])(?=[ \"]*(?:=|[-+@][^;]{0,200}[(|]))", "'", cell)
    formula = re.match(r"\s*[=+\-@]|[\t\r]", cell) and not re.fullmatch(r"[+-]\d+(\.\d+)?", cell)
    return f"'{cell}" if formula else cell


def printable(text: str) -> str:
    """Without the characters that steer a terminal, or that cannot be printed."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
