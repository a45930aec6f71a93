"""The flags that say how to read a file of posts."""

import functools
from typing import Any

import click

from sarcasm_pipeline.cli.options import Function, pairs


def reading_flags(function: Function) -> Function:
    """Add the flags that say how to read a file of posts. The command gets them as `reading`."""

    @click.option(
        "--column",
        "columns",
        multiple=True,
        callback=pairs,
        metavar="FIELD=NAME",
        help="The column that holds id, text, image, label, split, image_tags or ocr.",
    )
    @click.option("--encoding", metavar="NAME", help="Of a text file, such as cp1252 or utf-16.  [default: UTF-8]")
    @functools.wraps(function)
    def call(columns: dict[str, str], encoding: str | None, **rest: Any) -> Any:
        from sarcasm_pipeline.data.columns import ReadingOptions

        return function(reading=ReadingOptions(columns, encoding or ReadingOptions.encoding), **rest)

    return call
