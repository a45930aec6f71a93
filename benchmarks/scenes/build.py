"""Encode pairs into a cache, and train the scene run's recipe on them."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.scenes.pairs import Pair, clashes, training_pairs
from benchmarks.scenes.sources import Part
from sarcasm_pipeline.core.posts import Dataset, Picture, Post, content_key
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.extraction.extract import add_streams
from sarcasm_pipeline.extraction.pictures import Pictures
from sarcasm_pipeline.heads.base import Width
from sarcasm_pipeline.heads.clash import STATES, Clash, ClashSettings
from sarcasm_pipeline.heads.model import load_model
from sarcasm_pipeline.heads.registry import CLASH, find_head
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.store.features import StreamReader
from sarcasm_pipeline.store.index import Cache, write_cache
from sarcasm_pipeline.training.examples import load_examples, predict
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.train import Workspace, train_run

_INPUTS = {
    "text": ("siglip-b16", View.TEXT),
    "aux_text": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", View.TEXT),
    "image": ("siglip-b16", View.PIXELS),
    "aux_image": ("siglip-b16", View.TAGS),
}
_SETTINGS = {
    "epochs": 2,
    "min_steps": 0,
    "least_share": 0,
    "batch_size": 256,
    "learning_rate": 1e-2,
    "weight_decay": 0.1,
    "calibrate": False,
    "layers": "last",
}
_pictures = functools.cache(Pictures)  # Each is looked at once, for all caches.
_VALID = 16  # One part in so many is for validation.


def as_posts(pairs: Sequence[Pair], split: str) -> list[Post]:
    return [
        Post(
            f"{split}-{number}",
            caption.text,
            int(clashes(caption, picture)),
            split,
            (Picture(picture.photo),) if picture.photo else (),
            tags=picture.text,
        )
        for number, (caption, picture) in enumerate(pairs)
    ]


def encode(name: str, posts: Sequence[Post], work: Path) -> Cache:
    """Features are kept by their content, so each caption and picture is encoded once, whatever its pairs."""
    dataset = _pictures(work / "cache").keyed(Dataset(name, posts))
    write_cache(cache := Cache(work / "cache" / f"{name}.h5", dataset, {}))
    return add_streams(
        cache, [one for one in _streams().values() if any(post.content(one.view) for post in posts)], "cpu"
    )


def fit(parts: Sequence[Part], work: Path, name: str, head: str = CLASH.name) -> Run:
    """Other heads get the pairs with photos, since they cannot take a description for one."""
    posts = []
    for split in ("train", "valid"):
        pairs = training_pairs([part for part in parts if not part.tested and _split(part) == split])
        posts += as_posts([pair for pair in pairs if pair[1].photo or head == CLASH.name], split)
    if head == CLASH.name:
        described = [part for part in parts if not (part.is_caption or part.photo)]
        kind, settings = replace(CLASH, type=_knowing(described, work)), _SETTINGS | {"scenes": len(described)}
    else:
        kind, settings = find_head(head), {"epochs": _SETTINGS["epochs"], "min_steps": 0}
    roles = {role: stream.name for role, stream in _streams().items() if role in kind.type.roles}
    recipe = Recipe(kind, overrides=settings, roles=roles)
    return train_run(recipe.plan(encode(name, posts, work)), 0, Workspace(work / "runs", device="cpu")).run


def probabilities(run: Run, posts: Sequence[Post], work: Path) -> np.ndarray:
    """From cached features, so that each picture is encoded once for all runs."""
    inputs, device = run.record().inputs, torch.device("cpu")
    # One post with a description, since a stream needs some content
    cache = encode("scored", [*posts, Post("described", "a", 0, "train", tags="a storm")], work)
    (examples,) = load_examples(cache, inputs, ["test"], device)
    return predict(load_model(run, device), examples).probabilities


def _knowing(described: Sequence[Part], work: Path) -> type[Clash]:
    """The head, with these scenes in it from the start."""
    cache = encode("described", [Post(str(n), "", 0, "test", tags=one.text) for n, one in enumerate(described)], work)
    features = StreamReader(cache, _streams()["aux_image"]).read(np.arange(len(described)))

    class Knowing(Clash):
        def __init__(self, widths: Mapping[str, Width], settings: ClashSettings) -> None:
            super().__init__(widths, settings)
            self.scenes.copy_(F.normalize(torch.from_numpy(features).float()))
            self.states.copy_(torch.tensor([[one.kind == state for state in STATES] for one in described]))

    return Knowing


def _split(part: Part) -> str:
    name = part.text or f"{part.topic} {part.kind} {Path(part.photo).name}"
    return "train" if int(content_key(name.encode()), 16) % _VALID else "valid"


def _streams() -> dict[str, Stream]:
    """As `sarc extract` makes them of a user's posts, whose texts it cleans."""
    streams = {role: find_checkpoint(encoder).stream(view) for role, (encoder, view) in _INPUTS.items()}
    for role, stream in streams.items():
        if rules := stream.fingerprint.text:
            spec = replace(stream.fingerprint, preprocessing=replace(rules, clean=True))
            streams[role] = replace(stream, fingerprint=spec)
    return streams
