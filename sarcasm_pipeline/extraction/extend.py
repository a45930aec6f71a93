"""Add streams to a cache from the posts that it holds, without the file that it was made from."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.encoders.engines.choice import Compute
from sarcasm_pipeline.extraction.encode import run_jobs
from sarcasm_pipeline.extraction.jobs import place_streams, plan_jobs
from sarcasm_pipeline.extraction.plan import as_encoded_here
from sarcasm_pipeline.store.index import Cache, add_streams
from sarcasm_pipeline.store.leases import leased_shard_sets
from sarcasm_pipeline.workers.executor import Executor


def extend_cache(
    cache: Cache,
    wanted: Iterable[Stream],
    executor: Executor,
    device: str | None = None,
    tunings: Mapping[str, Path] | None = None,
) -> None:
    """Encodes those that it lacks, writes the index, and adds them to `cache` itself.

    The streams of a tuned encoder need the `tunings` of its run.
    """
    if not (missing := [stream for stream in dict.fromkeys(wanted) if stream not in cache.streams]):
        return
    dataset, folder, compute = cache.dataset, cache.path.parent, Compute(device)
    note(f"Adding {', '.join(stream.name for stream in missing)} to {cache.path}.")
    if not os.access(folder, os.W_OK):
        raise SarcError(f"{folder} is read-only, and this needs those features. Copy the folder, and use the copy.")
    with leased_shard_sets(folder) as shard_sets:
        streams = [as_encoded_here(one, dataset, compute, executor.device(device), shard_sets) for one in missing]
        jobs = plan_jobs([dataset], {dataset.name: streams}, shard_sets)
        for done in run_jobs(jobs, executor, compute, folder, tunings):
            for picture, reason in done.bad.values():
                raise InputError(f"The picture {picture} cannot be read: {reason}. Run `sarc extract` again.")
        placements = place_streams(dataset, streams, shard_sets)
        add_streams(replace(cache, streams=placements))
    cache.streams.update(zip(missing, placements.values(), strict=True))
