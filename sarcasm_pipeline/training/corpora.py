"""Several caches as one, and epochs in which a post's corpus says nothing about its label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Dataset, Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.store.index import Cache, Placement


@dataclass(frozen=True)
class Corpora(Cache):
    """It exists only in memory. Its path is that of the first member, and its streams are those that all have."""

    members: Sequence[Cache] = field(default_factory=list)

    def corpus_of(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """For each member by name, which of `rows` are its own."""
        numbers = np.searchsorted(np.cumsum([len(one.dataset.posts) for one in self.members]), rows, side="right")
        return {name: numbers == number for number, name in enumerate(_names(self.members))}

    def picked(self, split: str) -> list[int]:
        """By member, since two of them may use the same ids."""
        starts = accumulate((len(one.dataset.posts) for one in self.members), initial=0)
        rows = (start + row for one, start in zip(self.members, starts, strict=False) for row in one.picked(split))
        return [row for row in rows if self.dataset.posts[row].split == split]

    def gather_streams(self, streams: Iterable[Stream]) -> None:
        """Take on those of `streams` that every member has."""
        for stream in streams:
            known = self.stream_like(stream)
            if not known and (placement := _joined_placement(self.members, stream)):
                self.streams[stream] = placement


def joined(caches: Sequence[Cache]) -> Cache:
    """A single cache stays as it is."""
    if len(caches) == 1:
        return caches[0]
    for cache in caches:
        if (count := cache.dataset.counts()["train"])["sarcastic"] in (0, count["posts"]):
            raise InputError(
                f"{cache.path} needs sarcastic and other training posts, or a post's corpus would give its label "
                "away. Add the other kind to it, or leave it out."
            )
    names, datasets = _names(caches), [cache.dataset for cache in caches]
    posts = [post for number, name in enumerate(names) for post in _posts(datasets, number, name)]
    limit = next((dataset.limit for dataset in datasets if dataset.limit), None)
    whole = Dataset("+".join(names), posts, limit, [post for dataset in datasets for post in dataset.skipped])
    corpora = Corpora(caches[0].path, whole, {}, caches[0].origin, caches[0].flags, members=caches)
    corpora.gather_streams(stream for cache in caches for stream in cache.streams)
    return corpora


def balanced_draw(corpora: Sequence[np.ndarray], labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """About as many rows as there are. Each corpus gives both classes equally, by the square root of its size.

    So a large corpus does not drown a small one, and a small one is not repeated until it is known by heart.
    """
    weights = np.sqrt([of.sum() for of in corpora])
    quotas = np.ceil(len(labels) * weights / weights.sum() / 2).astype(int)
    cells = [(of & (labels == label), quota) for of, quota in zip(corpora, quotas, strict=True) for label in (0, 1)]
    return np.concatenate([np.resize(random.permutation(np.flatnonzero(of)), quota) for of, quota in cells if of.any()])


def _names(caches: Sequence[Cache]) -> list[str]:
    names = [cache.dataset.name for cache in caches]
    return [name if Counter(names)[name] == 1 else f"{name}-{number}" for number, name in enumerate(names, 1)]


def _posts(datasets: Sequence[Dataset], number: int, name: str) -> list[Post]:
    """One corpus's. A validation post whose text another corpus trains on is left without a split."""
    others = (dataset for other, dataset in enumerate(datasets) if other != number)
    learnt = {post.words().casefold() for dataset in others for post in dataset.posts if post.split == "train"} - {""}
    posts = datasets[number].posts
    leaked = [post.split == "valid" and post.words().casefold() in learnt for post in posts]
    if any(leaked):
        note(f"Leaving out {sum(leaked):,} validation posts of {name}, whose texts another corpus trains on.")
    return [
        replace(post, split="" if out else post.split, group=post.group and f"{name}/{post.group}")
        for post, out in zip(posts, leaked, strict=True)
    ]


def _joined_placement(caches: Sequence[Cache], stream: Stream) -> Placement | None:
    """None if a cache lacks the stream, unless it is of an extra view, such as context, that none of its posts has."""
    shards: list[str] = []
    numbers, rows, width = [], [], 0
    for cache in caches:
        posts = cache.dataset.posts
        if had := cache.stream_like(stream):
            own = cache.streams[had]
            numbers.append(np.where(own.shard < 0, -1, own.shard + len(shards)))
            rows.append(own.row)
            shards += [str(cache.path.parent.resolve() / name) for name in own.shards]
            width = own.width
        elif stream.view.extra and not any(post.has(stream.view) for post in posts):
            numbers.append(np.full(len(posts), -1))
            rows.append(numbers[-1])
        else:
            return None
    # Caches in one folder share shards, and posts with the same picture must keep the same place.
    distinct, renumbered = np.unique(shards, return_inverse=True)
    return Placement(width, distinct.tolist(), np.append(renumbered, -1)[np.concatenate(numbers)], np.concatenate(rows))
