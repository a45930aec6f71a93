"""The commands that look after a cache folder."""

import sys
from dataclasses import asdict
from pathlib import Path

import click

from sarcasm_pipeline.cli import options
from sarcasm_pipeline.cli.output import Reply, command
from sarcasm_pipeline.core.errors import listing
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.views import View


@command("verify")
@options.cache_dir
def verify(cache_dir: Path) -> Reply:
    """Check every checksum, and say what to rerun."""
    from sarcasm_pipeline.rerun import line_for
    from sarcasm_pipeline.store.upkeep import verify

    done = verify(cache_dir, line_for)
    lines = [f"Checked {done.indexes:,} indexes and {done.shards:,} shards: {len(done.problems) or 'no'} problems."]
    for fix in dict.fromkeys(problem.fix for problem in done.problems):
        lines += [listing([f"{one.state}: {one.path}" for one in done.problems if one.fix == fix]), f"Run {fix}"]
    return Reply({"ok": not done.problems, **asdict(done)}, lines, status=1 if done.problems else 0)


@command("prune")
@options.cache_dir
@click.option("--yes", is_flag=True, help="Remove them without asking.")
def prune(cache_dir: Path, yes: bool) -> Reply:
    """Remove shards that no index uses, and leftovers of killed runs.

    It lists them first, then asks. Without a terminal, and without --yes, it only lists them.
    """
    from sarcasm_pipeline.store.upkeep import prune

    unused = prune(cache_dir)
    for path, size in unused.files.items():
        note(f"{size / 1e6:10,.1f} MB  {path}")
    if any(path.suffix == ".h5" for path in unused.files):
        note("An interrupted extraction's shards count as unused. To keep them, finish it first.")
    agreed = unused.files and (yes or (sys.stdin.isatty() and click.confirm("Remove these?", err=True)))
    removed = prune(cache_dir, unused.files).removed if agreed else []
    counted = removed if agreed else unused.files
    size = sum(unused.files[path] for path in counted)
    what = f"{len(counted):,} unused files, {size / 1e6:,.1f} MB"
    lines = [f"Removed {what}." if agreed else f"Found {what}." + " --yes removes them." * bool(counted)]
    lines += ["An extraction is running, and its encoders' shards were left alone."] * unused.busy
    lines += ["A command is training or scoring, and the shards that it reads were left alone."] * unused.read
    document = {"unused": list(map(str, unused.files)), "removed": list(map(str, removed)), "bytes": size}
    return Reply({**document, "extraction_running": unused.busy, "training_running": unused.read}, lines)


@command("export")
@click.option("--cache", required=True, type=options.PATH, help="The .h5 file that `extract` wrote.")
@click.option("--stream", required=True, metavar="NAME", help="As `sarc info` lists it, such as minilm:text.")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .npy file.")
def export(cache: Path, stream: str, out: Path) -> Reply:
    """Write a stream as .npy, and each row's post id beside it."""
    from sarcasm_pipeline.store.export import export_stream
    from sarcasm_pipeline.store.index import read_cache

    done = export_stream(read_cache(cache), stream, out)
    without = f" {done.posts_without:,} posts lack this side, and have no row." if done.posts_without else ""
    return Reply(asdict(done), [f"Wrote {done.rows:,} rows of {done.width:,}.{without}", done.features, done.ids])


@command("import")
@click.option("--cache", required=True, type=options.PATH, help="The .h5 file that `extract` wrote.")
@click.option("--stream", required=True, metavar="MODEL:VIEW", help="A name for them, such as llava:pixels.")
@click.option("--from", "features", required=True, type=options.PATH, help="X.npy, with its rows' ids in X.ids.npy.")
def import_features(cache: Path, stream: str, features: Path) -> Reply:
    """Add features from any model, in the form that `export` writes."""
    from sarcasm_pipeline.store.imports import import_stream
    from sarcasm_pipeline.store.index import read_cache

    done = import_stream(read_cache(cache), stream, features)
    without = f" {done.posts_without:,} posts lack this side, and have no row." if done.posts_without else ""
    side = View(done.stream.removesuffix(":tokens").rpartition(":")[2]).side
    use = f"To train on them, add --role {side}={done.stream.removesuffix(':tokens')}."
    return Reply(asdict(done), [f"Added {done.stream}: {done.rows:,} rows of {done.width:,}.{without}", use])


cache = click.Group("cache", [verify, prune, export, import_features], help="Verify, prune, export or import.")
