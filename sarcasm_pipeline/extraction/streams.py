"""Decide which streams a cache will have."""

from collections.abc import Container, Sequence
from dataclasses import replace

import torch

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.checkpoints import Checkpoint
from sarcasm_pipeline.encoders.engine import Compute


def offered_views(posts: Sequence[Post], image_source: str, cue_free: bool) -> list[View]:
    extras = [view for view in (View.OCR, View.CONTEXT) if any(post.has(view) for post in posts)]
    only_pictures = View.OCR in extras and not any(post.has(View.TEXT) for post in posts)
    picture = [] if image_source == "none" else [View(image_source)]
    return [*[View.TEXT] * (not only_pictures), *picture, *[View.CUE_FREE] * cue_free, *extras]


def pooled_streams(
    checkpoint: Checkpoint, views: Sequence[View], clean: bool, compute: Compute, device: torch.device
) -> list[Stream]:
    """One for each of `views` that `checkpoint` has a tower for."""
    streams = []
    for stream in (checkpoint.stream(view) for view in views if view.tower in checkpoint.family.towers):
        spec = stream.fingerprint
        if spec.text and clean:
            spec = replace(spec, preprocessing=replace(spec.text, clean=True))
        if compute.precision == "int8" and checkpoint.family.towers[spec.tower].convolutional:
            note(f"int8 is for transformers, so {checkpoint.name} runs in fp32.")
        else:
            spec = compute.for_new_stream(spec, device)
        streams.append(replace(stream, encoder=stream.encoder + spec.suffix, fingerprint=spec))
    if not streams:
        raise InputError(
            f"{checkpoint.name} encodes only pictures, and here there are none, or --image-source leaves them out. "
            "Use --image-source pixels with an `image` column, or a text encoder such as minilm."
        )
    return streams


def with_states(stream: Stream, tokens: bool, blocks: int) -> list[Stream]:
    """A pooled stream, then that of its tokens, and that of the states below its last `blocks`, where wanted."""
    spec = stream.fingerprint
    specs = [replace(spec, pooling=spec.tokens_pooling)] if tokens and stream.view != View.OCR else []
    specs += [spec.cut_below(blocks)] if blocks else []
    return [stream, *(replace(stream, fingerprint=one) for one in specs)]


def merge_streams(had: Sequence[Stream], asked: Sequence[Stream], taken: Container[str]) -> list[Stream]:
    """The cache's streams in their order, then the new ones, whose encoders get no name that is `taken`.

    An encoder that the cache already has, under any name, keeps that name, its place and its preprocessing. If
    its files have changed, its streams in all views move on to the new revision together.
    """
    streams, kept = list(had), {}
    for new in asked:
        model = new.fingerprint.checkpoint, new.fingerprint.revision
        same = [
            old
            for old in streams
            if (old.source == new.source or (old.fingerprint.checkpoint, old.fingerprint.revision) == model)
            and old.fingerprint.suffix == new.fingerprint.suffix
        ]
        if same:
            new = replace(new, encoder=same[0].encoder)
        elif new.encoder in taken or any(old.encoder == new.encoder for old in streams):
            new = replace(new, encoder=f"{new.encoder}-{model[1][:6]}")
        if kin := next((old.fingerprint for old in same if old.fingerprint.tower == new.fingerprint.tower), None):
            if kin.preprocessing != new.fingerprint.preprocessing:
                kept[new.encoder] = f"({kin.preprocessing}). A new --cache-dir gets: {new.fingerprint.preprocessing}."
            new = replace(new, fingerprint=new.fingerprint.prepared_as(kin))
        for old in same:
            moved = replace(old, source=new.source, fingerprint=replace(old.fingerprint, revision=model[1]))
            outdated = old.name == new.name and not moved.interchangeable(new)
            streams[streams.index(old)] = new if outdated else moved
        if all(old.name != new.name for old in streams):
            streams.append(new)
    for encoder, change in kept.items():
        note(f"{encoder} goes on reading texts as this cache's runs know them {change}")
    return streams
