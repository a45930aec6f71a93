"""Failures that come with a message for the user."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class SarcError(Exception):
    """A failure whose message says what to do next. The command exits with status 1."""


class InputError(SarcError):
    """The user's arguments or files are at fault. The command exits with status 2."""


class DamagedError(SarcError):
    """A file that sarc wrote is gone or has changed since."""


def first_line(error: BaseException) -> str:
    """Of a library's error, for a message of ours."""
    return str(error).strip().partition("\n")[0][:300]


def listing(lines: Sequence[str], most: int = 20) -> str:
    """Indent `lines` for a message, counting those past the first `most`."""
    more = [f"… and {len(lines) - most:,} more"] if len(lines) > most else []
    return "\n".join(f"  {line}" for line in [*lines[:most], *more])


def unknown(what: str, name: str, choices: Iterable[str], advice: str = "") -> InputError:
    """The error for a name that is not among `choices`."""
    choices = list(choices)
    close = get_close_matches(name.lower(), choices, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {what} {name!r}.{guess} Choose from: {', '.join(choices)}. {advice}".strip())
