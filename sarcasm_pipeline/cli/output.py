"""What a command prints, and how it fails."""

import functools
import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from sarcasm_pipeline.core.device import gpu_memory_explained
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.wording import printable

if TYPE_CHECKING:
    from sarcasm_pipeline.report.tables import Table


@dataclass(frozen=True)
class Reply:
    document: dict[str, Any] | None  # For --json; None if the command has printed it already
    shown: "Sequence[str | Table]"  # For a person
    status: int = 0


def command(name: str) -> Callable[[Callable[..., Reply]], click.Command]:
    """Make a function that returns a `Reply` into a command with --json and the documented exit statuses."""

    def decorate(function: Callable[..., Reply]) -> click.Command:
        @functools.wraps(function)
        def run(as_json: bool, **arguments: Any) -> None:
            try:
                with gpu_memory_explained():
                    reply = function(**arguments)
                _print(reply, as_json)
            except (KeyboardInterrupt, click.Abort):
                _fail("Interrupted. Finished features and runs are kept: run the same command to go on.", 1, as_json)
            except SarcError as error:
                _fail(str(error), 2 if isinstance(error, InputError) else 1, as_json)
            except BrokenPipeError:
                raise  # As after `| head`: click leaves quietly.
            except OSError as error:
                _fail(f"{error}. Finished work is kept: put that right, and run the command again.", 1, as_json)
            except click.ClickException:
                raise
            except Exception as error:  # A fault in sarc or in a user's head, which the traceback locates.
                click.echo(_printable_lines(traceback.format_exc()), err=True, nl=False)
                _fail(f"{type(error).__name__}: {error}", 1, as_json)
            else:
                if reply.status:
                    sys.exit(reply.status)

        made = click.command(name)(run)
        made.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document."))
        return made

    return decorate


def _print(reply: Reply, as_json: bool) -> None:
    if not as_json and reply.shown:
        _show(reply.shown)
    elif as_json and reply.document is not None:
        click.echo(json.dumps(reply.document, indent=1))
    sys.stdout.flush()


def _fail(message: str, status: int, as_json: bool) -> None:
    with suppress(OSError):  # It may be on the same full disk.
        click.echo(f"Error: {_printable_lines(message)}", err=True)
    try:
        if as_json:
            click.echo(json.dumps({"error": message}))
        sys.stdout.flush()
    except OSError:  # What is left in its buffer would fail again on the way out, with a message of Python's.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def _printable_lines(text: str) -> str:
    """Messages quote users' files, whose control characters must not steer the terminal."""
    return "\n".join(map(printable, text.split("\n")))


def _show(parts: "Sequence[str | Table]") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column
    from rich.table import Table as Grid

    # Names come from users, so nothing is markup. A pipe has no width to fit.
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 1000)
    for part in parts:
        if isinstance(part, str):
            console.print(_printable_lines(part), soft_wrap=True)
            continue
        columns = [
            Column(title, justify="right" if number in part.figures else "left", overflow="fold")
            for number, title in enumerate(part.header)
        ]
        grid = Grid(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in part.rows:
            grid.add_row(*map(printable, row))
        console.print(f"\n{printable(part.title)}", style="bold")
        console.print(grid)
        for note in part.notes:
            console.print(printable(note), style="dim")
