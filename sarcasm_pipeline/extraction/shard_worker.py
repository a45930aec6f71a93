"""The worker of extraction: it reads, encodes and writes whole shards, with the three steps overlapping."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sarcasm_pipeline.core.posts import Picture, content_key
from sarcasm_pipeline.core.streams import Fingerprint, Stream
from sarcasm_pipeline.core.threads import map_ahead
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, read_pictures
from sarcasm_pipeline.encoders.factory import open_tower
from sarcasm_pipeline.encoders.image import ImageTower
from sarcasm_pipeline.encoders.text import TextTower
from sarcasm_pipeline.encoders.tower import Feature
from sarcasm_pipeline.extraction.jobs import ShardTask
from sarcasm_pipeline.store.shards import write_shard


@dataclass
class Step:
    """What became of one batch, or of a whole job."""

    encoded: int = 0
    truncated: int = 0
    bad: dict[str, str] = field(default_factory=dict)  # Why a picture did not decode, by content key
    written: dict[Fingerprint, str] = field(default_factory=dict)  # After a task's last batch, its shards


# The tower's inputs by key, what is known of them so far, and the task that they complete, if any.
Batch = tuple[dict[str, Any], Step, ShardTask | None]


class ShardWorker:
    """No batch spans two tasks, so a shard is the same whichever worker makes it."""

    def __init__(self, stream: Stream, tokens: bool, device: torch.device, cache_dir: Path) -> None:
        self.tower, self.cache_dir = open_tower(stream.source, stream.fingerprint, device, tokens), cache_dir

    def __call__(self, tasks: Iterable[ShardTask]) -> Iterator[Step]:
        tower = self.tower
        batches = _text_batches(tasks, tower) if isinstance(tower, TextTower) else _picture_batches(tasks, tower)
        under_way: deque[tuple[Step, ShardTask | None]] = deque()

        def inputs() -> Iterator[dict[str, Any]]:
            for batch, step, completed in batches:
                under_way.append((step, completed))
                yield batch

        features: dict[str, Feature] = {}
        with closing(tower.encode(inputs())) as encoded:
            for batch in encoded:
                step, completed = under_way.popleft()
                features |= batch
                step.encoded = len(batch)
                if completed:
                    step.written, features = self._write(completed, features), {}
                yield step

    def _write(self, task: ShardTask, features: dict[str, Feature]) -> dict[Fingerprint, str]:
        written = {}
        for fingerprint, wanted in task.wanted.items():
            if keys := [key for key in wanted if key in features]:
                values: list[Any] = [features[k].tokens if fingerprint.tokens else features[k].pooled for k in keys]
                written[fingerprint] = write_shard(self.cache_dir, fingerprint, keys, values)
        return written


def _text_batches(tasks: Iterable[ShardTask], tower: TextTower) -> Iterator[Batch]:
    for task in tasks:
        batches = list(tower.batches(task.contents))
        for batch in batches:
            step = Step(truncated=len(tower.truncated(batch, task.contents)))
            yield batch, step, task if batch is batches[-1] else None


def _picture_batches(tasks: Iterable[ShardTask], tower: ImageTower) -> Iterator[Batch]:
    def files() -> Iterator[tuple[str, bytes | BadPicture, ShardTask | None]]:
        for task in tasks:
            keys: dict[Picture, str] = {picture: key for key, picture in task.contents.items()}
            for count, (picture, data) in enumerate(read_pictures(keys), 1):
                yield keys[picture], data, task if count == len(keys) else None

    def prepare(item: tuple[str, bytes | BadPicture, Any]) -> tuple[str, np.ndarray | str, ShardTask | None]:
        key, data, completed = item
        try:
            if isinstance(data, BadPicture):
                raise data
            if content_key(data) != key:
                raise BadPicture("it changed while sarc was reading it")
            return key, tower.prepare(decode_picture(data)), completed
        except BadPicture as problem:
            return key, str(problem), completed

    batch, step = {}, Step()
    for key, pixels, completed in map_ahead(prepare, files(), ahead=2 * tower.batch_size):
        if isinstance(pixels, str):
            step.bad[key] = pixels
        else:
            batch[key] = pixels
        if completed or len(batch) == tower.batch_size:
            yield batch, step, completed
            batch, step = {}, Step()
