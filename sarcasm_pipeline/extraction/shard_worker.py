"""The worker of extraction: it reads, encodes and writes whole shards, with the three steps overlapping."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sarcasm_pipeline.core.posts import Picture, content_key, pictures_key
from sarcasm_pipeline.core.streams import Fingerprint
from sarcasm_pipeline.core.threads import map_ahead
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, or_raise, picture_bytes
from sarcasm_pipeline.encoders.encoder import Encoder, Feature
from sarcasm_pipeline.encoders.spec import Spec
from sarcasm_pipeline.extraction.jobs import ShardTask
from sarcasm_pipeline.extraction.picture_check import Fault
from sarcasm_pipeline.store.shards import write_shard


@dataclass
class Step:
    """What became of one batch, or of a whole job."""

    done: int = 0  # Contents that were encoded, or found to be bad
    truncated: int = 0
    mostly_unknown: int = 0
    bad: dict[str, Fault] = field(default_factory=dict)  # By content key
    written: dict[Fingerprint, str] = field(default_factory=dict)  # After a task's last batch, its shards

    def add(self, other: "Step") -> None:
        self.done += other.done
        self.truncated += other.truncated
        self.mostly_unknown += other.mostly_unknown
        self.bad |= other.bad


@dataclass(frozen=True)
class _Ending:
    """Comes with a task's last batch. Each content's feature is the mean of its parts'."""

    task: ShardTask
    parts: dict[str, list[str]]


# The encoder's inputs by their own content keys, what is known of them so far, and whether they end a task.
Batch = tuple[dict[str, Any], Step, _Ending | None]


class ShardWorker:
    """No batch spans two tasks, so a shard is the same whichever worker makes it."""

    def __init__(
        self, spec: Spec, device: torch.device, engine: str | None, tokens: bool, cache_dir: Path, pooled: bool = True
    ) -> None:
        self.encoder, self.cache_dir = Encoder(spec, device, engine, tokens, pooled), cache_dir

    def __call__(self, tasks: Iterable[ShardTask]) -> Iterator[Step]:
        batches_of = self._text_batches if self.encoder.spec.text else self._picture_batches
        under_way: deque[tuple[Step, _Ending | None]] = deque()

        def inputs() -> Iterator[dict[str, Any]]:
            for batch, step, ending in (one for task in tasks for one in batches_of(task)):
                under_way.append((step, ending))
                yield batch

        features: dict[str, Feature] = {}
        with closing(self.encoder.encode(inputs())) as encoded:
            for batch in encoded:
                step, ending = under_way.popleft()
                features |= batch
                if ending:
                    step.written, features = self._write(ending, features), {}
                yield step

    def _write(self, ending: _Ending, features: dict[str, Feature]) -> dict[Fingerprint, str]:
        cut = self.encoder.spec.cut
        whole = {key: Feature.mean([features[part] for part in parts], cut) for key, parts in ending.parts.items()}
        written = {}
        for fingerprint, wanted in ending.task.wanted.items():
            if keys := [key for key in wanted if key in whole]:
                values = [whole[key].vectors(fingerprint.tokens) for key in keys]
                written[fingerprint] = write_shard(self.cache_dir, fingerprint, keys, values)
        return written

    def _text_batches(self, task: ShardTask) -> Iterator[Batch]:
        texts = self.encoder.inputs.prepare(list(task.contents.values()))
        batches = list(self.encoder.batches(zip(task.contents, texts, strict=True)))
        for batch in batches:
            truncated, unknown = (
                sum(getattr(one, of) for one in batch.values()) for of in ("truncated", "mostly_unknown")
            )
            ending = _Ending(task, {key: [key] for key in task.contents}) if batch is batches[-1] else None
            yield batch, Step(len(batch), truncated, unknown), ending

    def _picture_batches(self, task: ShardTask) -> Iterator[Batch]:
        keys: dict[Picture, str] = {}
        faults: dict[Picture, str] = {}
        waiting = Counter(pictures[0] for pictures in task.contents.values())
        batch, step, size = {}, Step(), self.encoder.pictures_per_batch
        files = picture_bytes(picture for pictures in task.contents.values() for picture in pictures)
        for picture, key, pixels in map_ahead(self._prepare, files, ahead=max(4, 2 * size)):
            step.done += waiting.pop(picture, 0)
            if isinstance(pixels, str):
                faults[picture] = pixels
            else:
                keys[picture], batch[key] = key, pixels
            if len(batch) == size:
                yield batch, step, None
                batch, step = {}, Step()
        parts = {}
        for key, pictures in task.contents.items():
            if bad := next((picture for picture in pictures if picture in faults), None):
                step.bad[key] = bad, faults[bad]
            elif pictures_key(own := sorted({keys[picture] for picture in pictures})) == key:
                parts[key] = own
            else:
                step.bad[key] = pictures[0], "it changed while sarc was reading it"
        yield batch, step, _Ending(task, parts)

    def _prepare(self, file: tuple[Picture, bytes | BadPicture]) -> tuple[Picture, str, np.ndarray | str]:
        """With its content key, and its pixels or else the reason why it has none."""
        picture, data = file
        try:
            data = or_raise(data)
            return picture, content_key(data), self.encoder.inputs.prepare(decode_picture(data))
        except BadPicture as problem:
            return picture, "", str(problem)
