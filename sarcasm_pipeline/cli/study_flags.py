"""Flags that the commands of studies share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sarcasm_pipeline.cli import options
from sarcasm_pipeline.core.protocols import PROTOCOLS, Protocol

if TYPE_CHECKING:
    from sarcasm_pipeline.studies.tracking import Tracker

track = click.option("--track", type=options.FOLDER, help="Log settings, epochs and scores there, for TensorBoard.")


def tracker(folder: Path | None) -> "Tracker | None":
    from sarcasm_pipeline.studies.tracking import Tracker

    return Tracker(folder) if folder else None


def protocol(function: options.Function) -> options.Function:
    """Add --protocol, and --cache as its alternative. `protocols` reads them."""
    named = click.option(
        "--protocol",
        "names",
        multiple=True,
        type=click.Choice([*PROTOCOLS, "all"], case_sensitive=False),
        help="mmsd3 trains on MMSD and tests on MMSD2.0; mmsd4 is the reverse.",
    )
    own = click.option(
        "--cache",
        "caches",
        multiple=True,
        type=options.PATH,
        callback=lambda context, parameter, paths: list({path.resolve(): path for path in paths}.values()),
        help="A cache to use in place of a protocol. Repeat to take each in turn.",
    )
    return named(own(options.cache_dir(function)))


def protocols(names: tuple[str, ...], caches: list[Path], cache_dir: Path) -> list[Protocol]:
    if bool(names) == bool(caches):
        raise click.UsageError("Give either --protocol NAME, or --cache FILE for a dataset of your own.")
    if caches:
        return [Protocol.within(cache) for cache in caches]
    return [Protocol.named(name, cache_dir) for name in (PROTOCOLS if "all" in names else dict.fromkeys(names))]
