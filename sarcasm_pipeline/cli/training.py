"""The commands that train a run and describe one."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sarcasm_pipeline.cli import options
from sarcasm_pipeline.cli.data_flags import Data, data_flags
from sarcasm_pipeline.cli.output import Reply, command

if TYPE_CHECKING:
    from sarcasm_pipeline.training.recipe import Choices
    from sarcasm_pipeline.training.train import Workspace


@command("train")
@click.option("--head", metavar="NAME", help=f"{options.HEAD_HELP}  [default: chosen by cross-validation]")
@click.option("--from", "start", metavar="RUN", help="Start from what this model knows: `ready`, a folder or a hub id.")
@data_flags
@click.option(
    "--cache",
    "caches",
    multiple=True,
    type=options.PATH,
    help="The .h5 file that `extract` wrote. Repeat to train on several corpora.",
)
@click.option("--out", type=options.PATH, help="The run's folder.  [default: a new one in --runs-dir]")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The seed of the weights and of the batches' order."
)
@options.track
@options.training
def train(
    head: str | None,
    start: str | None,
    data: Data,
    caches: tuple[Path],
    out: Path | None,
    seed: int,
    track: Path | None,
    choices: "Choices",
    workspace: "Workspace",
) -> Reply:
    """Train on the labelled posts of a file or a cache, but for the test posts.

    Without --head and --from, it compares the ready model as it is, that model adapted to the posts, and heads of
    their own, and says which it kept.
    """
    data.check(caches)
    from sarcasm_pipeline.cli.descriptions import describe_run, run_summary
    from sarcasm_pipeline.training.train import train

    tracker = options.tracker(track)
    trained = train(caches or data.caches(workspace.device), head, start, choices, seed, out, workspace)
    if tracker:
        tracker.log_run(trained.run)
    about, warnings, choice = describe_run(trained.run), trained.warnings, trained.choice
    more = {"reused": trained.reused, "choice": choice and asdict(choice), "warnings": [*warnings, *about["warnings"]]}
    return Reply({**about, **more}, [*([str(choice)] if choice else []), *run_summary(about)])


@command("info")
@click.argument("path", type=options.PATH)
def info(path: Path) -> Reply:
    """Describe a cache (a .h5 file) or a run (a folder, `ready` or a hub id)."""
    from sarcasm_pipeline.cli.descriptions import cache_summary, describe_cache, describe_run, run_details, run_summary
    from sarcasm_pipeline.runs.folder import Run
    from sarcasm_pipeline.runs.locate import locate_run

    of_caches = any(path.glob("*.h5")) and not Run(path).exists()  # The error for such a folder names them.
    if not of_caches and (path.is_dir() or not (path.suffix or path.exists())):
        about = describe_run(Run(locate_run(path)))
        return Reply(about, [*run_summary(about), *run_details(about)])
    about = describe_cache(path)
    return Reply(about, cache_summary(about))
