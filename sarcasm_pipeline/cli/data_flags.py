"""The flags that say how to read a file of posts, and those by which a command takes one in place of a cache."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from sarcasm_pipeline.cli import options
from sarcasm_pipeline.data.columns import ReadingOptions


@dataclass(frozen=True)
class Data:
    file: Path | None
    cache_dir: Path
    reading: ReadingOptions
    encoders: tuple[str, ...]
    image_dir: Path | None
    skip_bad_images: bool

    def check(self, others: object, flags: str = "--cache FILE") -> None:
        """`others` are the values of the `flags` that name posts in another way."""
        if bool(self.file) == bool(others):
            raise click.UsageError(f"Give either --data FILE, a file of posts, or {flags}.")
        if others and (self.encoders or self.image_dir or self.skip_bad_images or self.reading != ReadingOptions()):
            raise click.UsageError(
                "--encoder, --image-dir, --skip-bad-images, --column, --positive, --no-header and --encoding "
                "go with --data."
            )

    def caches(self, device: str | None, runs: Sequence[Path] = (), update: bool = True) -> list[Path]:
        """That of the file, if one is given, for these `runs` to read."""
        if not self.file:
            return []
        from sarcasm_pipeline.encoders.engine import Compute
        from sarcasm_pipeline.extraction.extract import Request
        from sarcasm_pipeline.runs.folder import Run
        from sarcasm_pipeline.studies.own_posts import cache_of

        flags = {name: value for name, value in vars(self).items() if name != "file"}
        records = [Run(run).record() for run in runs]
        return [cache_of(self.file, Request(**flags, compute=Compute(device)), records, update)]


def reading_flags(function: options.Function) -> options.Function:
    """Add the flags that say how to read a file of posts. The command gets them as `reading`."""

    @click.option(
        "--column",
        "columns",
        multiple=True,
        callback=options.pairs,
        metavar="FIELD=NAME",
        help="The column that holds id, text, image, context, date, label, split, group, drawn, image_tags or ocr. "
        "Dots lead into nested fields.",
    )
    @click.option("--positive", multiple=True, metavar="VALUE", help="A label that means sarcastic. Repeat for more.")
    @click.option("--no-header", is_flag=True, help="The first line is a post. Columns are named 1, 2, 3…")
    @click.option(
        "--encoding",
        metavar="NAME",
        help="Read a text file in this encoding, such as cp1252.  [default: UTF-8, or UTF-16 by its mark]",
    )
    @functools.wraps(function)
    def call(
        columns: dict[str, str], positive: tuple[str, ...], no_header: bool, encoding: str | None, **rest: Any
    ) -> Any:
        reading = ReadingOptions(columns, encoding or ReadingOptions.encoding, positive, header=not no_header)
        return function(reading=reading, **rest)

    return call


def data_flags(function: options.Function) -> options.Function:
    """The command gets them as `data`."""

    @click.option("--data", type=options.PATH, help="A file of posts. What it needs is extracted first, and kept.")
    @click.option(
        "--encoder",
        "encoders",
        multiple=True,
        metavar="NAME",
        help="Encode --data with this, as in `extract`.  [default: as before, or small ones that suit the posts]",
    )
    @options.cache_dir
    @options.image_dir
    @click.option("--skip-bad-images", is_flag=True, help="Leave out posts with missing or unreadable pictures.")
    @reading_flags
    @functools.wraps(function)
    def call(data: Path | None, **rest: Any) -> Any:
        own = [rest.pop(name) for name in ("cache_dir", "reading", "encoders", "image_dir", "skip_bad_images")]
        return function(data=Data(data, *own), **rest)

    return call
