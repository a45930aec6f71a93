"""Run jobs: workers read, encode and write whole shards, with the three steps overlapping."""

import functools
import shutil
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.posts import Picture, content_key, pictures_key
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.streams import Spec
from sarcasm_pipeline.core.threads import map_ahead
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, or_raise, picture_bytes
from sarcasm_pipeline.encoders.encoder import Encoder, Feature
from sarcasm_pipeline.encoders.engine import Compute
from sarcasm_pipeline.extraction.jobs import Job, ShardTask
from sarcasm_pipeline.extraction.pictures import Fault
from sarcasm_pipeline.store.shards import DTYPE, write_shard
from sarcasm_pipeline.workers.executor import Executor

_MOST_TASKS_IN_A_PARCEL = 8


@dataclass
class Step:
    """What became of one batch, or of a whole job."""

    done: int = 0  # Contents that were encoded, or found to be bad
    truncated: int = 0
    mostly_unknown: int = 0
    bad: dict[str, Fault] = field(default_factory=dict)  # By content key
    written: dict[Spec, str] = field(default_factory=dict)  # After a task's last batch, its shards

    def add(self, other: "Step") -> None:
        self.done += other.done
        self.truncated += other.truncated
        self.mostly_unknown += other.mostly_unknown
        self.bad |= other.bad


def run_jobs(
    jobs: Sequence[Job],
    executor: Executor,
    compute: Compute,
    cache_dir: Path,
    tunings: Mapping[str, Path] | None = None,
) -> Step:
    """Encode each job that has work left, and sum their steps. It stops after one that meets bad pictures."""
    total = Step()
    if not (jobs := [job for job in jobs if job.contents]):
        return total
    device = executor.device(compute.device)
    openers = [
        functools.partial(Encoder, job.stream, device, compute.engine, bool(job.with_tokens()), job.pooled, tunings)
        for job in jobs
    ]
    _check_disk([(job, opener()) for job, opener in zip(jobs, openers, strict=True)], cache_dir)  # No weights load.
    executor.share(cache_dir)
    for job, opener in zip(jobs, openers, strict=True):
        make_worker = functools.partial(ShardWorker, opener, cache_dir.resolve())
        # A GPU idles between parcels, so they grow while each worker still gets many.
        together = min(1 + len(job.keys) // (job.shard_size * 16 * executor.size()), _MOST_TASKS_IN_A_PARCEL)
        total.add(collect(job, executor.work(make_worker, job.tasks(), together), device))
        if total.bad:
            break
    return total


def collect(job: Job, steps: Iterable[Step], device: torch.device) -> Step:
    whole, encoder, unit = Step(), job.stream.encoder, "pictures" if job.pictures else "texts"
    shard_sets = {shard_set.spec: shard_set for shard_set in job.lacking}

    def forecast(seconds: float) -> None:
        if seconds >= 60:
            note(time_to_expect(f"{encoder}'s {len(job.keys):,} {unit}", seconds, device))

    with progress(f"{encoder}: {unit}", len(job.keys), unit, forecast=forecast) as advance:
        for step in steps:
            for spec, name in step.written.items():
                shard_sets[spec].adopt(name)
            whole.add(step)
            advance(step.done)
    if whole.truncated:
        note(f"{encoder} read only the start of {whole.truncated:,} texts that are past its token limit.")
    if whole.mostly_unknown:
        note(
            f"Warning: {whole.mostly_unknown:,} texts are mostly unknown to {encoder}, which cannot tell them apart. "
            "For other scripts, use --encoder multilingual."
        )
    return whole


def time_to_expect(what: str, seconds: float, device: torch.device) -> str:
    if seconds < 5400:
        return f"{what} will take about {round(seconds / 60)} min."
    advice = " That is on the CPU: a GPU, --precision int8 or a smaller encoder is faster." * (device.type == "cpu")
    return f"Warning: {what} will take about {seconds / 3600:,.1f} hours.{advice}"


def _check_disk(jobs: Sequence[tuple[Job, Encoder]], cache_dir: Path) -> None:
    jobs = [(job, encoder) for job, encoder in jobs if job.with_tokens()]
    if needed := DTYPE.itemsize * sum(encoder.token_values(job.with_tokens()) for job, encoder in jobs):
        free, cut = shutil.disk_usage(cache_dir).free, any(encoder.spec.cut for _, encoder in jobs)
        what, flag = ("The states for tuning", "--tune-blocks") if cut else ("Token features", "--tokens")
        message = f"{what} will take about {needed / 1e6:,.1f} MB; {cache_dir} has {free / 1e6:,.0f} MB free."
        if needed > free:
            raise SarcError(f"{message} Make room, choose another --cache-dir, or leave out {flag}.")
        note(message)


@dataclass(frozen=True)
class _Ending:
    """Comes with a task's last batch. Each content's feature is the mean of its parts'."""

    task: ShardTask
    parts: dict[str, list[str]]


# The encoder's inputs by their own content keys, what is known of them so far, and whether they end a task.
Batch = tuple[dict[str, Any], Step, _Ending | None]


class ShardWorker:
    """No batch spans two tasks, so a shard is the same whichever worker makes it."""

    def __init__(self, open_encoder: Callable[[], Encoder], cache_dir: Path) -> None:
        self.encoder, self.cache_dir = open_encoder(), cache_dir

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

    def _write(self, ending: _Ending, features: dict[str, Feature]) -> dict[Spec, str]:
        cut = self.encoder.spec.cut
        whole = {key: Feature.mean([features[part] for part in parts], cut) for key, parts in ending.parts.items()}
        written = {}
        for spec, wanted in ending.task.wanted.items():
            if keys := [key for key in wanted if key in whole]:
                values = [whole[key].vectors(spec.tokens) for key in keys]
                written[spec] = write_shard(self.cache_dir, spec, keys, values)
        return written

    def _text_batches(self, task: ShardTask) -> Iterator[Batch]:
        texts = self.encoder.inputs.prepare(list(task.contents.values()))
        batches = list(self.encoder.batches(zip(task.contents, texts, strict=True)))
        for batch in batches:
            truncated = sum(one.truncated for one in batch.values())
            unknown = sum(one.mostly_unknown for one in batch.values())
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
