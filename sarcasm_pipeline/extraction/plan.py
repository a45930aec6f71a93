"""Decide which streams a cache will have."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Dataset
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import INT8_SUFFIX, Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.checkpoints import CONVOLUTIONAL, Checkpoint
from sarcasm_pipeline.extraction.jobs import keys_of
from sarcasm_pipeline.store.leases import ShardSets


def views_of(checkpoint: Checkpoint, image_source: str, extra: Sequence[str]) -> dict[str, str]:
    """The views that `checkpoint` encodes, each with its tower."""
    offered = {
        View.TEXT: "text",
        **{"pixels": {View.PIXELS: "image"}, "tags": {View.TAGS: "text"}}.get(image_source, {}),
        **dict.fromkeys(extra, "text"),
    }
    views = {view: tower for view, tower in offered.items() if tower in checkpoint.towers}
    if not views:
        raise InputError(
            f"{checkpoint.name} encodes only pictures, and --image-source is {image_source}. "
            "Use --image-source pixels, or a text encoder such as minilm."
        )
    return views


def streams_of(checkpoint: Checkpoint, views: Mapping[str, str], precision: str, tokens: bool) -> list[Stream]:
    """In int8 an encoder has other features, and so another name."""
    if precision == "int8" and checkpoint.model_type in CONVOLUTIONAL:
        note(f"int8 is for transformers, so {checkpoint.name} runs in fp32.")
        precision = "fp32"
    name = checkpoint.name + (INT8_SUFFIX if precision == "int8" else "")
    return [
        Stream(name, checkpoint.source, view, checkpoint.fingerprint(tower, precision, of_tokens))
        for view, tower in views.items()
        for of_tokens in ((False, True) if tokens and view != View.OCR else (False,))
    ]


def merge_streams(had: Sequence[Stream], asked: Sequence[Stream]) -> list[Stream]:
    """The cache's streams in their order, then the new ones.

    An encoder that the cache already has, under any name, keeps that name and its place. If its files
    have changed, its streams in all views move on to the new revision together.
    """
    streams = list(had)
    for new in asked:
        model = new.fingerprint.checkpoint, new.fingerprint.revision
        same = [
            old
            for old in streams
            if (old.source == new.source or (old.fingerprint.checkpoint, old.fingerprint.revision) == model)
            and old.fingerprint.int8 == new.fingerprint.int8
        ]
        if same:
            new = replace(new, encoder=same[0].encoder)
        elif any(old.encoder == new.encoder for old in streams):
            new = replace(new, encoder=f"{new.encoder}-{model[1][:6]}")
        for old in same:
            fingerprint = replace(old.fingerprint, revision=model[1])
            moved = replace(old, source=new.source, fingerprint=fingerprint)
            outdated = old.name == new.name and not moved.interchangeable(new)
            streams[streams.index(old)] = new if outdated else moved
        if all(old.name != new.name for old in streams):
            streams.append(new)
    return streams


def at_precision(stream: Stream, dataset: Dataset, precision: str, shard_sets: ShardSets) -> Stream:
    """A complete stream stays as it was made. One with gaps is made at `precision`, fp16 or fp32."""
    if stream.fingerprint.precision == precision or stream.fingerprint.int8:
        return stream
    if not shard_sets(stream.fingerprint).lacks(keys_of(dataset, stream.view)).any():
        return stream
    return replace(stream, fingerprint=replace(stream.fingerprint, precision=precision))
