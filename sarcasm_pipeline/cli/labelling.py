"""The command that labels posts."""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from sarcasm_pipeline.cli import options
from sarcasm_pipeline.cli.data_flags import Data, data_flags
from sarcasm_pipeline.cli.output import Reply, command
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import command_line
from sarcasm_pipeline.data.columns import ReadingOptions

_FILE = click.Path(path_type=Path, dir_okay=False, readable=False)
_FIGURE = "{}: {value:.0%} (95% interval {low:.0%} to {high:.0%})"
_FIGURES = {"share": "Sarcastic posts in the feed", "auc": "AUC", "precision": "Precision", "recall": "Recall"}


@command("label")
@data_flags
@click.option("--cache", type=options.PATH, help="The .h5 file that `extract` wrote.")
@click.option(
    "--from", "start", default="ready", metavar="RUN", help="Start from this run, `ready` or a Hugging Face id."
)
@click.option(
    "--random-share",
    type=click.FloatRange(0, 1),
    default=0.2,
    help="The share of posts that is drawn at random. Only those estimate quality.",
)
@click.option("--doubts", is_flag=True, help="Go over the labels that the audit doubts.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="Serve the page on this port. 0 takes a free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@click.option("--next", "count", type=options.COUNT, metavar="N", help="Write the next N posts to label into --out.")
@click.option("--out", type=_FILE, help="Write the posts of --next to this .csv or .jsonl file.")
@click.option("--import", "returned", type=_FILE, help="Take in the labels of this file.")
@click.option("--export", type=_FILE, help="Write all labelled posts to this new .csv or .jsonl file.")
@options.device
def label(
    data: Data,
    cache: Path | None,
    start: str,
    random_share: float,
    doubts: bool,
    port: int,
    no_browser: bool,
    count: int | None,
    out: Path | None,
    returned: Path | None,
    export: Path | None,
    device: str | None,
) -> Reply:
    """Label the posts that teach a model most: on a page, or in a spreadsheet.

    Answers go into a log beside the cache, which `train`, `eval`, `audit` and `predict --report` read. --import,
    --next and --export may be given together, and are done in that order.
    """
    if bool(count) != bool(out):
        raise click.UsageError("--next N and --out FILE go together.")
    if (by_file := bool(count or returned or export)) and doubts:
        raise click.UsageError("--doubts opens the page. Leave out --next, --import and --export.")
    if (reading := data.reading) != ReadingOptions() and not (returned or data.file):
        raise click.UsageError("--column, --positive, --no-header and --encoding go with --import or --data.")
    data = replace(data, reading=ReadingOptions()) if returned else data  # They are then about that file.
    data.check(cache)
    from sarcasm_pipeline.core.device import head_device
    from sarcasm_pipeline.extraction.source import check_source
    from sarcasm_pipeline.labelling.app import doubted_rows, label_on_page
    from sarcasm_pipeline.labelling.estimate import Learner
    from sarcasm_pipeline.labelling.feed import Feed
    from sarcasm_pipeline.labelling.sheets import check_sheet, export_labels, import_labels, write_next
    from sarcasm_pipeline.runs.locate import locate_run
    from sarcasm_pipeline.store.upkeep import leased_cache
    from sarcasm_pipeline.training.recipe import with_features
    from sarcasm_pipeline.training.start import Start

    def announce(url: str) -> None:
        as_json = click.get_current_context().params["as_json"]
        click.echo(json.dumps({"url": url}) if as_json else f"Label at {url}  (Ctrl-C stops it)")
        if sys.stdout.isatty() and not no_browser:
            click.launch(url)

    run, done = locate_run(start), dict[str, Any]()
    posts = ["--data", data.file, *["--cache-dir", data.cache_dir] * (data.cache_dir != Path("cache"))]
    posts = ["--cache", cache] if cache else posts
    # The labels may come back in the file of posts itself, which is then not read as the cache's source.
    with leased_cache(cache or data.caches(device, update=not returned)[0]) as cached:
        if not returned:
            check_source(cached)
        for warning in (warnings := cached.answers.warnings(cached.path)):
            note(f"Warning: {warning}")
        feed = Feed(cached)
        if returned:
            done["imported"] = asdict(import_labels(feed, returned, reading))
        if out:
            check_sheet(feed, out)
        if out or not by_file:
            with feed.log.held():  # A folder that cannot be written fails now, and not at the first answer.
                pass
            recipe, doubted = Start.at(run), doubted_rows(feed, device) if doubts else None
            learner = Learner(recipe, with_features(cached, [recipe], device), head_device(device))
        if count and out:
            done["next"] = write_next(feed, learner, random_share, count, out)
        if export:
            done["exported"] = {"out": str(export), "posts": export_labels(feed, export)}
        if not by_file:
            label_on_page(feed, learner, random_share, doubted, port, announce)
        done |= {"log": str(feed.log.path), **feed.counts(), "warnings": warnings}
    return Reply(done if by_file else None, _in_words(done, posts, start))


def _in_words(done: dict[str, Any], posts: list[object], start: str) -> list[str]:
    """`posts` are the flags that named them."""
    lines = []
    if imported := done.get("imported"):
        counts = "{added:,} new labels, {changed:,} changed, {unchanged:,} as before, {skipped:,} skipped"
        lines.append(f"Took in {counts.format(**imported)}; {imported['blank']:,} rows had no label.")
    if sheet := done.get("next"):
        back = command_line("sarc", "label", *posts, "--import", sheet["out"])
        lines.append(f"Wrote {sheet['posts']:,} posts to {sheet['out']}. Label each 1, 0 or skip, and run:\n  {back}")
        figures = ((title, sheet["estimate"][name]) for name, title in _FIGURES.items())
        lines += [_FIGURE.format(title, **figure) for title, figure in figures if figure]
        lines += [sheet["estimate"]["note"]] * bool(sheet["estimate"]["posts"])
        lines.append(sheet["estimate"]["advice"]["next"])
    if exported := done.get("exported"):
        lines.append(f"Wrote {exported['posts']:,} labelled posts to {exported['out']}.")
    if (labelled := done["labelled"])["posts"]:
        train = command_line("sarc", "train", *posts, *["--from", start] * (start != "ready" or "--cache" in posts))
        lines.append("{posts:,} posts are labelled, {sarcastic:,} of them sarcastic.".format(**labelled))
        lines.append(f"To train on them:\n  {train}")
    return lines
