"""Decide which streams a cache will have, and what must be encoded for them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Dataset, Picture
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import INT8_SUFFIX, Fingerprint, Stream
from sarcasm_pipeline.encoders.checkpoints import CONVOLUTIONAL, Checkpoint
from sarcasm_pipeline.store.shards import Shelf

Shelves = Callable[[Fingerprint], Shelf]


@dataclass
class Job:
    """One tower's work: each distinct content once, for all datasets, views and shelves."""

    encoder: str
    source: str
    fingerprint: Fingerprint  # Of its first shelf. The others differ only in their pooling.
    shelves: list[Shelf] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)  # By content key, like `pictures`.
    pictures: dict[str, Picture] = field(default_factory=dict)
    reused: set[str] = field(default_factory=set)
    truncated: int = 0

    @property
    def tokens(self) -> bool:
        return any(shelf.fingerprint.tokens for shelf in self.shelves)


def views_of(checkpoint: Checkpoint, image_source: str) -> dict[str, str]:
    """The views that `checkpoint` encodes, each with its tower."""
    offered = {
        "text": "text",
        **{"pixels": {"pixels": "image"}, "tags": {"tags": "text"}}.get(image_source, {}),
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
        for of_tokens in ((False, True) if tokens else (False,))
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


def at_precision(stream: Stream, dataset: Dataset, precision: str, shelves: Shelves) -> Stream:
    """A complete stream stays as it was made. One with gaps is made at `precision`, fp16 or fp32."""
    if stream.fingerprint.precision == precision or stream.fingerprint.int8:
        return stream
    shelf = shelves(stream.fingerprint)
    if all(key in shelf for post in dataset.posts if (key := post.key(stream.view))):
        return stream
    return replace(stream, fingerprint=replace(stream.fingerprint, precision=precision))


def plan_jobs(datasets: Sequence[Dataset], streams: Mapping[str, Sequence[Stream]], shelves: Shelves) -> list[Job]:
    """Pictures come first, so that one that fails to decode is found early."""
    jobs: dict[Fingerprint, Job] = {}
    for dataset in datasets:
        # A stream of tokens joins the job of its pooled one: one pass gives both.
        for stream in streams[dataset.name]:
            fingerprint, shelf = stream.fingerprint, shelves(stream.fingerprint)
            tower = replace(fingerprint, pooling="")
            job = jobs.setdefault(tower, Job(stream.encoder, stream.source, fingerprint))
            if shelf not in job.shelves:
                job.shelves.append(shelf)
            for post in dataset.posts:
                if not (key := post.key(stream.view)):
                    continue
                if key in shelf:
                    job.reused.add(key)
                elif stream.view != "pixels":
                    job.texts[key] = post.words(stream.view)
                elif post.picture:
                    job.pictures.setdefault(key, post.picture)
    for job in jobs.values():
        job.reused -= job.texts.keys() | job.pictures.keys()
    return sorted(jobs.values(), key=lambda job: job.fingerprint.tower != "image")
