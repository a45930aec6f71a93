"""Notes, which go through `logging`, and progress bars."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from sarcasm_pipeline.core.wording import printable

_SECONDS_BETWEEN_LINES = 15
_SECONDS_TO_JUDGE = 5  # Of work after the first step, before its rate is trusted
_collecting: list[list[str]] = []
_LOGGER = logging.getLogger("sarcasm_pipeline")


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(*map(printable, record.getMessage().split("\n")), sep="\n", file=sys.stderr, flush=True)


_STANDARD_ERROR = _StandardError()


def notes_to_standard_error() -> None:
    """For the command line, whatever logging its libraries set up."""
    _LOGGER.addHandler(_STANDARD_ERROR)
    _LOGGER.setLevel(logging.INFO)
    _LOGGER.propagate = False


def note(message: str) -> None:
    """Logged as a warning if it starts with that word. A program that has set up no logging sees it all the same."""
    level = logging.WARNING if message.startswith("Warning") else logging.INFO
    if _collecting:
        _collecting[-1].append(message)
    elif _LOGGER.hasHandlers():
        _LOGGER.log(level, message)
    elif level >= _LOGGER.level:
        _STANDARD_ERROR.emit(logging.makeLogRecord({"msg": message}))


@contextmanager
def collected_notes() -> Iterator[list[str]]:
    """For a worker in another process: notes go into the list, and no progress is shown."""
    _collecting.append([])
    try:
        yield _collecting[-1]
    finally:
        _collecting.pop()


@contextmanager
def progress(
    title: str, total: int | None, unit: str, shown: bool = True, forecast: Callable[[float], None] | None = None
) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work: a bar on a terminal, a line now and then in a log.

    `forecast` is called once, with the seconds that are left, as soon as those can be told.
    """
    console, shown = Console(stderr=True), shown and not _collecting
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[status]}")
    pace, logged = _Pace(total, unit), time.monotonic()

    with Progress(*columns, console=console, disable=not (shown and console.is_terminal), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, status="")

        def advance(count: int) -> None:
            nonlocal logged, forecast
            pace.add(count)
            if console.is_terminal:
                bar.update(task, completed=pace.done, status=str(pace))
            elif shown and count and (pace.done == total or time.monotonic() - logged > _SECONDS_BETWEEN_LINES):
                logged = time.monotonic()
                note(f"{title}  {pace}")
            if forecast and pace.seconds_left is not None:
                forecast(pace.seconds_left)
                forecast = None

        yield advance


class _Pace:
    """The first step pays for loading a model, so it is left out of the rate once there is enough else to judge by."""

    def __init__(self, total: int | None, unit: str) -> None:
        self._total, self._unit, self._started = total, unit, time.monotonic()
        self._first_step: tuple[int, float] | None = None  # Its count, and when it ended
        self.done, self._rate, self._judged = 0, 0.0, False
        self.seconds_left: float | None = None

    def add(self, count: int) -> None:
        now = time.monotonic()
        self.done += count
        self._first_step = self._first_step or (count, now)
        first, ended = self._first_step
        judged = self.done > first and now - ended >= _SECONDS_TO_JUDGE
        self._rate = (self.done - first) / (now - ended) if judged else self.done / max(now - self._started, 1e-9)
        self._judged = judged or self.done == self._total
        if self._total and self._judged:
            self.seconds_left = (self._total - self.done) / self._rate

    def __str__(self) -> str:
        slow = 0 < self._rate < 1
        left = "?" if self.seconds_left is None else timedelta(seconds=round(self.seconds_left))
        rate = f"{1 / self._rate:,.1f} s each" if slow else f"{self._rate:,.1f} {self._unit}/s"
        rates = [] if slow and not self._judged else [rate]  # A slow first step says nothing of the others.
        if self._total is None:
            return "  ".join([f"{self.done:,}", *rates])
        return "  ".join([f"{self.done:,}/{self._total:,}", *rates, f"{left} left"])
