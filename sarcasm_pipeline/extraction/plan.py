"""Decide which streams a cache will have."""

from collections.abc import Container, Sequence
from dataclasses import replace

import torch

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Dataset
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import BELOW_BLOCKS, Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.checkpoints import Checkpoint
from sarcasm_pipeline.encoders.engines.choice import Compute
from sarcasm_pipeline.encoders.spec import Spec
from sarcasm_pipeline.extraction.jobs import keys_of
from sarcasm_pipeline.extraction.request import Request
from sarcasm_pipeline.store.leases import ShardSets


def views_of(checkpoint: Checkpoint, offered: Sequence[View]) -> list[View]:
    """Those that `checkpoint` has a tower for."""
    if views := [view for view in offered if view.tower in checkpoint.family.towers]:
        return views
    raise InputError(
        f"{checkpoint.name} encodes only pictures, which this --image-source leaves out. "
        "Use --image-source pixels, or a text encoder such as minilm."
    )


def streams_of(checkpoint: Checkpoint, views: Sequence[View], request: Request, device: torch.device) -> list[Stream]:
    streams, compute, tokens = [], request.compute, request.tokens
    if request.tune_blocks and not checkpoint.family.tunable:
        note(f"{checkpoint.name} has no blocks of its own to tune, so it stays frozen.")
    for view in views:
        spec = checkpoint.spec(view.tower)
        if compute.precision == "int8" and checkpoint.family.towers[view.tower].convolutional:
            note(f"int8 is for transformers, so {checkpoint.name} runs in fp32.")
        else:
            spec = compute.for_new_stream(spec, device)
        specs = [spec, replace(spec, pooling=spec.tokens_pooling)] if tokens and view != View.OCR else [spec]
        if request.tune_blocks and checkpoint.family.tunable:
            specs.append(replace(spec, pooling=BELOW_BLOCKS, blocks=request.tune_blocks))
        streams += [Stream(checkpoint.name + spec.fingerprint.suffix, spec.source, view, s.fingerprint) for s in specs]
    return streams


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


def as_encoded_here(
    stream: Stream, dataset: Dataset, compute: Compute, device: torch.device, shard_sets: ShardSets
) -> Stream:
    """A complete stream stays as it was made. One in fp16 with gaps is made anew if fp32 must fill them."""
    if stream.fingerprint.precision != "fp16":
        return stream
    if not shard_sets(stream.fingerprint).lacks(keys_of(dataset, stream.view)).any():
        return stream
    spec = compute.for_stored_stream(Spec.stored(stream.source, replace(stream.fingerprint, tuned="")), device)
    return replace(stream, fingerprint=replace(stream.fingerprint, precision=spec.precision))
