"""The commands of the two stages."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sarcasm_pipeline.cli import options, study_flags
from sarcasm_pipeline.cli.compute import compute_flags
from sarcasm_pipeline.cli.output import Reply, command
from sarcasm_pipeline.cli.reading import reading_flags
from sarcasm_pipeline.core.protocols import BENCHMARKS

if TYPE_CHECKING:
    from sarcasm_pipeline.studies.requests import Choices
    from sarcasm_pipeline.training.train import Workspace


@command("extract")
@click.option(
    "--encoder",
    "encoders",
    multiple=True,
    required=True,
    metavar="NAME",
    help="clip-l14-336, clip-b32, siglip-b16, siglip2-b16, resnet50, bert-base, roberta-base, minilm, e5-small, "
    "multilingual, a hub id or a folder. Repeat for more.",
)
@click.option("--data", type=options.PATH, default="data", help="The benchmarks' folder, or a file of posts.")
@click.option("--dataset", type=click.Choice(list(BENCHMARKS), case_sensitive=False), help="Only this benchmark.")
@options.cache_dir
@options.image_dir
@click.option(
    "--image-source",
    type=click.Choice(["pixels", "tags", "none"], case_sensitive=False),
    default="pixels",
    help="tags: encode a post's image tags as text, in place of its picture.",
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
    from sarcasm_pipeline.extraction.extract import extract
    from sarcasm_pipeline.extraction.request import Request

    done = extract(Request(**request))
    caches = [str(path) for path in done.caches]
    skipped = f" Skipped {done.skipped:,} posts." if done.skipped else ""
    return Reply(
        {**vars(done), "caches": caches},
        [f"Encoded {done.encoded:,} texts and pictures, and reused {done.reused:,}.{skipped}", *caches],
    )


@command("train")
@click.option("--head", metavar="NAME", help=f"{options.HEAD_HELP}  [default: chosen by cross-validation]")
@click.option("--from", "start", metavar="RUN", help="Start from what this model knows: `ready`, a folder or a hub id.")
@click.option(
    "--cache",
    "caches",
    required=True,
    multiple=True,
    type=options.PATH,
    help="The .h5 file that `extract` wrote. Repeat to train on several corpora.",
)
@click.option("--out", type=options.PATH, help="The run's folder.  [default: a new one in --runs-dir]")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
@study_flags.track
@options.training
def train(
    head: str | None,
    start: str | None,
    caches: tuple[Path],
    out: Path | None,
    seed: int,
    track: Path | None,
    choices: "Choices",
    workspace: "Workspace",
) -> Reply:
    """Train a head on a cache's train and valid posts. With a few hundred labels, use --from ready."""
    from sarcasm_pipeline.cli.descriptions import run_summary
    from sarcasm_pipeline.runs.locate import locate_run
    from sarcasm_pipeline.studies.info import describe_run
    from sarcasm_pipeline.studies.requests import recipe_to_train, train_and_remember

    tracker = study_flags.tracker(track)
    recipe, choice = recipe_to_train(choices, head, locate_run(start) if start else None, caches, workspace, out)
    trained = train_and_remember(recipe, caches, seed, workspace, out)
    if tracker:
        tracker.log_run(trained.run)
    about, warnings = describe_run(trained.run.path), trained.warnings
    more = {"reused": trained.reused, "choice": choice and asdict(choice), "warnings": [*warnings, *about["warnings"]]}
    return Reply({**about, **more}, [*([str(choice)] if choice else []), *run_summary(about)])


@command("info")
@click.argument("path", type=options.PATH)
def info(path: Path) -> Reply:
    """Describe a cache (a .h5 file) or a run (a folder, `ready` or a hub id)."""
    from sarcasm_pipeline.cli.descriptions import cache_summary, run_details, run_summary
    from sarcasm_pipeline.runs.locate import locate_run
    from sarcasm_pipeline.studies.info import describe_cache, describe_run

    if path.is_dir() or not (path.suffix or path.exists()):
        about = describe_run(locate_run(path))
        return Reply(about, [*run_summary(about), *run_details(about)])
    about = describe_cache(path)
    return Reply(about, cache_summary(about))


@command("demo")
@click.option("--out", type=options.FOLDER, default="demo", help="Where the posts, the cache and the runs go.")
@options.device
def demo(out: Path, device: str | None) -> Reply:
    """Extract, train and evaluate on synthetic posts.

    It downloads MiniLM and ResNet-50 (190 MB), and takes a minute or two on two cores.
    """
    from sarcasm_pipeline.report.tables import results_table
    from sarcasm_pipeline.studies.demo import demo

    results = demo(out, device)
    return Reply(
        {"results": [result.to_json() for result in results]},
        [
            results_table(results),
            "\nThese posts are synthetic, and made so that one side alone can only guess.",
        ],
    )
