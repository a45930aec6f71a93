"""Rebuild the ready model from the public corpora, through sarc's two stages, and score it."""

import shutil
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.ready.corpora import read_corpora, training_posts
from benchmarks.ready.scores import print_scores
from sarcasm_pipeline import train
from sarcasm_pipeline.core.device import choose_device, default_precision
from sarcasm_pipeline.core.posts import Dataset, Post
from sarcasm_pipeline.core.progress import notes_to_standard_error
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.extraction.extract import add_streams
from sarcasm_pipeline.metrics import threshold_for
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.locate import READY
from sarcasm_pipeline.sharing.packing import Pack
from sarcasm_pipeline.store.index import Cache, read_cache, write_cache

ENCODER, BLOCKS = "roberta-base", 8
SETTINGS = {
    "epochs": 1,
    "min_steps": 0,
    "least_share": 0,
    "tune_blocks": BLOCKS,
    "tune_rank": 32,
    "tune_learning_rate": 5e-4,
    "ocr": True,
    "hidden": 128,
    # The blocks learn more slowly behind features that are standardised, or that have many dropped.
    "layers": "last",
    "standardize": False,
    "input_dropout": 0.1,
    "dropout": 0.0,
}
PRECISION = 0.55  # Of the validation posts that it flags. Below that, some pool has over 4% of false alarms.
_FOLDER = click.Path(path_type=Path, file_okay=False)


@click.command()
@click.option("--data", type=_FOLDER, default="data", help="The folder with corpora/, more/, MMSD2.0 and ocr/.")
@click.option("--work", type=_FOLDER, default="build/ready", help="For the cache, the run and model/.")
@click.option("--score", metavar="RUN", help="Train nothing, and score this run, such as `ready`.")
@click.option("--split", type=click.Choice(["valid", "test"]), default="test", help="Choose only on `valid`.")
def main(data: Path, work: Path, score: str | None, split: str) -> None:
    """Interrupt it freely: the same command goes on from there."""
    notes_to_standard_error()
    corpora = read_corpora(data)
    posts = training_posts(corpora)
    if not score:
        pack(fit(posts, work), work / "model")
    print_scores(score or work / "model", corpora, [post for post in posts if post.split == "train"], split)


def fit(posts: list[Post], work: Path) -> Path:
    """Only the one stream that the recipe reads is extracted, which takes a quarter of what `sarc extract` would."""
    dataset, path = Dataset("ready", posts), work / "cache" / "ready.h5"
    if not path.exists() or read_cache(path).dataset != dataset:
        write_cache(Cache(path, dataset, {}))
    stream = find_checkpoint(ENCODER).stream(View.WORDS_AS_CLEAN)
    spec = replace(stream.fingerprint.cut_below(BLOCKS), precision=default_precision(choose_device(None)))
    add_streams(read_cache(path), [stream := replace(stream, fingerprint=spec)])
    return train(
        path, "text-only", preset="fast", settings=SETTINGS, roles={"text": stream.name}, runs_dir=work / "runs"
    )


def pack(run: Path, out: Path) -> None:
    packed = Pack.of(Run(run), "en")
    threshold = round(threshold_for(PRECISION, packed.labels, packed.probabilities), 2)
    shutil.rmtree(out, ignore_errors=True)
    replace(packed, threshold=threshold, record=replace(packed.record, whole_posts=True)).write(out)
    shutil.copytree(READY / "scene", out / "scene")  # `make scenes` rebuilds that.
    Run(out).write_record(replace(Run(out).record(), has_scene=True))
    print(f"{out}: threshold {threshold}")


if __name__ == "__main__":
    main()
