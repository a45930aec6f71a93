"""Encode the corpora, and train the ready model's recipe on some or all of them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sarcasm_pipeline import train
from sarcasm_pipeline.core.device import default_precision, encoder_device
from sarcasm_pipeline.core.posts import Dataset
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.extraction.extend import extend_cache
from sarcasm_pipeline.store.index import Cache, read_cache, write_cache
from sarcasm_pipeline.workers.executor import Executor

ENCODER, BLOCKS = "roberta-base", 8
SETTINGS = {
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


def encode(dataset: Dataset, folder: Path) -> Path:
    """Only the one stream that the recipe reads, which takes half as long as all that `sarc extract` would give."""
    if not (path := folder / f"{dataset.name}.h5").exists() or read_cache(path).dataset != dataset:
        write_cache(Cache(path, dataset, {}))
    extend_cache(read_cache(path), [_stream()], Executor())
    return path


def fit(caches: Sequence[Path], runs: Path, **changes: object) -> Path:
    return train(caches, "text-only", settings=SETTINGS | changes, roles={"text": _stream().name}, runs_dir=runs)


def _stream() -> Stream:
    spec = replace(find_checkpoint(ENCODER).spec("text"), precision=default_precision(encoder_device(None)))
    return Stream(ENCODER, spec.source, View.WORDS, spec.fingerprint.cut_below(BLOCKS))
