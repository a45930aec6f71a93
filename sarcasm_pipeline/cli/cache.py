"""The commands that make a cache, and those that look after its folder."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from sarcasm_pipeline.cli import options
from sarcasm_pipeline.cli.data_flags import reading_flags
from sarcasm_pipeline.cli.options import compute_flags
from sarcasm_pipeline.cli.output import Reply, command
from sarcasm_pipeline.core.benchmarks import BENCHMARKS
from sarcasm_pipeline.core.errors import listing
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.views import View


@command("extract")
@click.option(
    "--encoder",
    "encoders",
    multiple=True,
    metavar="NAME",
    help="clip-l14-336, clip-b32, siglip-b16, siglip2-b16, resnet50, bert-base, roberta-base, minilm, e5-small, "
    "multilingual, a hub id or a folder. Repeat for more.",
)
@click.option("--data", type=options.PATH, help="The benchmarks' folder, or a file of posts.  [default: data]")
@click.option(
    "--cache",
    type=options.PATH,
    help="The .h5 file to write. Without --data, its posts are read again from where they came, in the same way.",
)
@click.option("--dataset", type=click.Choice(list(BENCHMARKS), case_sensitive=False), help="Only this benchmark.")
@options.cache_dir
@options.image_dir
@click.option(
    "--image-source",
    type=click.Choice(["pixels", "tags", "none"], case_sensitive=False),
    help="tags: encode a post's image tags as text, in place of its picture.  [default: pixels]",
)
@click.option("--skip-bad-images", is_flag=True, help="Leave out posts with missing or unreadable pictures.")
@click.option("--limit", type=options.COUNT, metavar="N", help="A seeded, stratified N posts of each split.")
@click.option("--tokens", is_flag=True, help="Also keep each token's state, and a 4×4 grid of image patches.")
@click.option(
    "--tune-blocks",
    type=click.IntRange(min=0),
    default=0,
    metavar="K",
    help="Also keep the states below each encoder's last K blocks, so that `train` can tune those.",
)
@compute_flags(
    ["fp32", "bf16", "int8"],
    "bf16 and int8 are faster on a CPU, and slightly less exact.  [default: fp16 on CUDA, else fp32]",
)
@click.option("--cue-free", is_flag=True, help="Also encode each text without its hashtags and emoji.")
@options.ocr
@click.option("--read-pictures", is_flag=True, help="Read the words in the pictures, and encode those too.")
@reading_flags
@options.workers
def extract(**request: Any) -> Reply:
    """Run frozen encoders over posts, into a cache."""
    from sarcasm_pipeline.extraction.extract import Request, extract

    done = extract(Request(**request))
    caches = [str(path) for path in done.caches]
    skipped = f" Skipped {done.skipped:,} posts." if done.skipped else ""
    return Reply(
        {**vars(done), "caches": caches},
        [f"Encoded {done.encoded:,} texts and pictures, and reused {done.reused:,}.{skipped}", *caches],
    )


@command("demo")
@click.option("--out", type=options.FOLDER, default="demo", help="Where the posts, the cache and the runs go.")
@options.device
def demo(out: Path, device: str | None) -> Reply:
    """Extract, train and evaluate on synthetic posts.

    It downloads MiniLM and ResNet-50 (190 MB), and takes a minute or two on two cores.
    """
    from sarcasm_pipeline.report.tables import results_table
    from sarcasm_pipeline.studies.reproduce import demo

    results = demo(out, device)
    return Reply(
        {"results": [result.to_json() for result in results]},
        [
            results_table(results),
            "\nThese posts are synthetic, and made so that one side alone can only guess.",
        ],
    )


@command("verify")
@options.cache_dir
def verify(cache_dir: Path) -> Reply:
    """Check every checksum, and say what to rerun."""
    from sarcasm_pipeline.extraction.source import extract_command
    from sarcasm_pipeline.store.upkeep import verify

    done = verify(cache_dir, extract_command)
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
    from sarcasm_pipeline.store.features import export_stream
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
    from sarcasm_pipeline.extraction.imported import import_stream
    from sarcasm_pipeline.store.index import read_cache

    done = import_stream(read_cache(cache), stream, features)
    without = f" {done.posts_without:,} posts lack this side, and have no row." if done.posts_without else ""
    side = View(done.stream.removesuffix(":tokens").rpartition(":")[2]).side
    use = f"To train on them, add --role {side}={done.stream.removesuffix(':tokens')}."
    return Reply(asdict(done), [f"Added {done.stream}: {done.rows:,} rows of {done.width:,}.{without}", use])


group = click.Group("cache", [verify, prune, export, import_features], help="Verify, prune, export or import.")
