"""Hand a job's shards to the workers, and take in what they write."""

import functools
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.encoders.factory import open_tower
from sarcasm_pipeline.extraction.jobs import Job
from sarcasm_pipeline.extraction.shard_worker import ShardWorker, Step
from sarcasm_pipeline.store.shards import DTYPE
from sarcasm_pipeline.workers.executor import Executor

_MOST_TOGETHER = 8


def run_jobs(jobs: Sequence[Job], executor: Executor, cache_dir: Path) -> Iterator[Step]:
    """Encode job after job, and yield the sum of each one's steps."""
    _check_towers_and_disk(jobs, cache_dir)
    executor.share(cache_dir)
    for job in jobs:
        make_worker = functools.partial(
            ShardWorker, job.stream, bool(job.with_tokens()), executor.device(), cache_dir.resolve()
        )
        # A GPU idles between parcels, so they grow while each worker still gets many.
        together = min(1 + len(job.keys) // (job.shard_size * 16 * executor.size()), _MOST_TOGETHER)
        yield collect(job, executor.work(make_worker, job.tasks(), together))


def collect(job: Job, steps: Iterable[Step]) -> Step:
    whole, unit = Step(), "pictures" if job.pictures else "texts"
    shard_sets = {shard_set.fingerprint: shard_set for shard_set in job.lacking}
    with progress(f"{job.stream.encoder}: {unit}", len(job.keys), unit) as advance:
        for step in steps:
            for fingerprint, name in step.written.items():
                shard_sets[fingerprint].adopt(name)
            whole.encoded += step.encoded
            whole.truncated += step.truncated
            whole.bad |= step.bad
            advance(step.encoded + len(step.bad))
    if whole.truncated:
        note(f"{job.stream.encoder} read only the start of {whole.truncated:,} texts that are past its token limit.")
    return whole


def _check_towers_and_disk(jobs: Sequence[Job], cache_dir: Path) -> None:
    """EnsembleChoice a tower reads its configuration, and no weights."""
    needed = 0
    for job in jobs:
        tower = open_tower(job.stream.source, job.stream.fingerprint, torch.device("cpu"), tokens=False)
        if contents := job.with_tokens():
            needed += DTYPE.itemsize * tower.token_values(contents)
    if needed:
        free = shutil.disk_usage(cache_dir).free
        message = f"Token features will take about {needed / 1e6:,.1f} MB; {cache_dir} has {free / 1e6:,.0f} MB free."
        if needed > free:
            raise SarcError(f"{message} Make room, choose another --cache-dir, or leave out --tokens.")
        note(message)
