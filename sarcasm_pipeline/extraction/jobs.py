"""What must be encoded, tower by tower, and how it is cut into shards."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sarcasm_pipeline.core.posts import Dataset
from sarcasm_pipeline.core.streams import Fingerprint, Stream, shared_passes
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.store.index import Placement
from sarcasm_pipeline.store.leases import ShardSets
from sarcasm_pipeline.store.shards import ShardSet, key_array

TEXTS_PER_SHARD = 2048
PICTURES_PER_SHARD = 256


@dataclass(frozen=True)
class ShardTask:
    contents: dict[str, Any]  # Texts or pictures, by content key
    wanted: dict[Fingerprint, list[str]]  # The keys that each shard set is to get


@dataclass(frozen=True)
class Job:
    """One tower's work: each distinct content once, for all datasets, views and shard sets."""

    stream: Stream  # The first that it serves. The others differ only in their view and pooling.
    keys: np.ndarray
    contents: list[Any]  # For each key, a text or a post's pictures
    lacking: dict[ShardSet, np.ndarray]  # Which of the keys each shard set is to get
    reused: int = 0

    @property
    def pictures(self) -> bool:
        return self.stream.fingerprint.tower == "image"

    @property
    def shard_size(self) -> int:
        return PICTURES_PER_SHARD if self.pictures else TEXTS_PER_SHARD

    @property
    def pooled(self) -> bool:
        """Whether any pooled feature is to be kept."""
        return any(rows.any() for shard_set, rows in self.lacking.items() if not shard_set.fingerprint.tokens)

    def with_tokens(self) -> list[Any]:
        """The contents whose token states, from the top or from below the last blocks, are to be kept."""
        lacking = (rows for shard_set, rows in self.lacking.items() if shard_set.fingerprint.tokens)
        return [self.contents[row] for rows in lacking for row in np.flatnonzero(rows)]

    def tasks(self) -> Iterator[ShardTask]:
        """Pictures as they lie on disk, and texts of like length together, which leaves almost no padding."""
        if self.pictures:
            order = np.array(sorted(range(len(self.contents)), key=self.contents.__getitem__))
        else:
            order = np.argsort(np.fromiter(map(len, self.contents), dtype=np.int32), kind="stable")
        starts = np.arange(0, len(order), self.shard_size)
        if not self.pictures:  # Dealing them out of order keeps the time left honest.
            np.random.default_rng(0).shuffle(starts[:-1])
        for start in starts:
            rows = order[start : start + self.shard_size]
            keys = self.keys[rows].astype(str)
            yield ShardTask(
                dict(zip(keys.tolist(), (self.contents[row] for row in rows), strict=True)),
                {shard_set.fingerprint: keys[lacking[rows]].tolist() for shard_set, lacking in self.lacking.items()},
            )


def keys_of(dataset: Dataset, view: View) -> np.ndarray:
    return key_array(post.key(view) for post in dataset.posts)


def place_streams(dataset: Dataset, streams: Sequence[Stream], shard_sets: ShardSets) -> dict[Stream, Placement]:
    return {stream: Placement.on(shard_sets(stream.fingerprint), keys_of(dataset, stream.view)) for stream in streams}


def plan_jobs(datasets: Sequence[Dataset], streams: Mapping[str, Sequence[Stream]], shard_sets: ShardSets) -> list[Job]:
    """Pictures come first, so that one that fails to decode is found early."""
    needs = [(dataset, stream) for dataset in datasets for stream in streams[dataset.name]]
    leaders, passes = shared_passes(stream.fingerprint for _, stream in needs), defaultdict(list)
    for dataset, stream in sorted(needs, key=lambda need: not need[1].fingerprint.tokens):
        passes[leaders[stream.fingerprint]].append((dataset, stream))
    return sorted((_job(of_pass, shard_sets) for of_pass in passes.values()), key=lambda job: not job.pictures)


def _job(needs: Sequence[tuple[Dataset, Stream]], shard_sets: ShardSets) -> Job:
    starts = np.cumsum([0, *(len(dataset.posts) for dataset, _ in needs)])
    keys, first, inverse = np.unique(
        np.concatenate([keys_of(dataset, stream.view) for dataset, stream in needs]),
        return_index=True,
        return_inverse=True,
    )
    wanted: dict[ShardSet, np.ndarray] = defaultdict(lambda: np.zeros(len(keys), dtype=bool))
    for (_, stream), rows in zip(needs, np.split(inverse, starts[1:-1]), strict=True):
        wanted[shard_sets(stream.fingerprint)][rows] = True
    lacking = {shard_set: rows & shard_set.lacks(keys) for shard_set, rows in wanted.items()}
    new = np.any(list(lacking.values()), axis=0)
    contents = []
    for place, need in zip(first[new], np.searchsorted(starts, first[new], side="right") - 1, strict=True):
        dataset, stream = needs[need]
        post = dataset.posts[place - starts[need]]
        contents.append(post.content(stream.view))
    reused = int((~new & (keys != b"")).sum())
    return Job(needs[0][1], keys[new], contents, {shard_set: rows[new] for shard_set, rows in lacking.items()}, reused)
