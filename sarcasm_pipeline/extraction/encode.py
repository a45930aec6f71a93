"""Hand a job's shards to the workers, take in what they write, and say how it goes."""

import functools
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import torch

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.encoders.encoder import Encoder
from sarcasm_pipeline.encoders.engines.choice import Compute
from sarcasm_pipeline.encoders.spec import Spec
from sarcasm_pipeline.extraction.jobs import Job
from sarcasm_pipeline.extraction.shard_worker import ShardWorker, Step
from sarcasm_pipeline.store.shards import DTYPE
from sarcasm_pipeline.workers.executor import Executor

_MOST_TOGETHER = 8
_SECONDS_TO_JUDGE = 5  # Of encoding, before the time to expect is told


def run_jobs(
    jobs: Sequence[Job],
    executor: Executor,
    compute: Compute,
    cache_dir: Path,
    tunings: Mapping[str, Path] | None = None,
) -> Iterator[Step]:
    """Encode each job that has work left, and yield the sum of its steps."""
    specs = [(job, Spec.stored(job.stream.source, job.stream.fingerprint, tunings)) for job in jobs if job.contents]
    if not specs:
        return
    device = executor.device(compute.device)
    _check_encoders_and_disk(specs, device, compute, cache_dir)
    executor.share(cache_dir)
    for job, spec in specs:
        wanted = spec, device, compute.engine, bool(job.with_tokens())
        make_worker = functools.partial(ShardWorker, *wanted, cache_dir.resolve(), job.pooled)
        # A GPU idles between parcels, so they grow while each worker still gets many.
        together = min(1 + len(job.keys) // (job.shard_size * 16 * executor.size()), _MOST_TOGETHER)
        yield collect(job, executor.work(make_worker, job.tasks(), together), device)


def collect(job: Job, steps: Iterable[Step], device: torch.device) -> Step:
    whole, encoder, unit = Step(), job.stream.encoder, "pictures" if job.pictures else "texts"
    shard_sets = {shard_set.fingerprint: shard_set for shard_set in job.lacking}
    with progress(f"{encoder}: {unit}", len(job.keys), unit) as advance:
        for step in _with_time_to_expect(steps, len(job.keys), f"{encoder}'s {len(job.keys):,} {unit}", device):
            for fingerprint, name in step.written.items():
                shard_sets[fingerprint].adopt(name)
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


def _with_time_to_expect(steps: Iterable[Step], total: int, what: str, device: torch.device) -> Iterator[Step]:
    """The first step does not count: it includes loading the model."""
    steps, started, done = iter(steps), None, 0
    for step in steps:
        yield step
        if started is None:
            started, total = time.monotonic(), total - step.done
        elif (done := done + step.done) and (seconds := time.monotonic() - started) >= _SECONDS_TO_JUDGE:
            if (expected := seconds * total / done) >= 60:
                note(time_to_expect(what, expected, device))
            break
    yield from steps


def time_to_expect(what: str, seconds: float, device: torch.device) -> str:
    if seconds < 5400:
        return f"{what} will take about {round(seconds / 60)} min."
    advice = " That is on the CPU: a GPU, --precision int8 or a smaller encoder is faster." * (device.type == "cpu")
    return f"Warning: {what} will take about {seconds / 3600:,.1f} hours.{advice}"


def _check_encoders_and_disk(
    specs: Sequence[tuple[Job, Spec]], device: torch.device, compute: Compute, cache_dir: Path
) -> None:
    """Opening an encoder reads its configuration, and no weights."""
    needed = 0
    for job, spec in specs:
        encoder = Encoder(spec, device, compute.engine, pooled=job.pooled)
        if contents := job.with_tokens():
            needed += DTYPE.itemsize * encoder.token_values(contents)
    if needed:
        free = shutil.disk_usage(cache_dir).free
        cut = any(spec.cut and job.with_tokens() for job, spec in specs)
        what, flag = ("The states for tuning", "--tune-blocks") if cut else ("Token features", "--tokens")
        message = f"{what} will take about {needed / 1e6:,.1f} MB; {cache_dir} has {free / 1e6:,.0f} MB free."
        if needed > free:
            raise SarcError(f"{message} Make room, choose another --cache-dir, or leave out {flag}.")
        note(message)
