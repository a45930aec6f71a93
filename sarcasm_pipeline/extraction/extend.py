"""Add streams of texts to a cache from the posts that it holds, without the files that it was made from."""

from collections.abc import Iterable
from dataclasses import replace

from sarcasm_pipeline.core.device import default_precision
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.extraction.jobs import place_streams, plan_jobs
from sarcasm_pipeline.extraction.plan import at_precision
from sarcasm_pipeline.store.index import Cache, add_streams
from sarcasm_pipeline.store.leases import leased_shard_sets
from sarcasm_pipeline.workers.executor import Executor


def extend_cache(cache: Cache, wanted: Iterable[Stream], executor: Executor, device: str | None = None) -> None:
    """Encodes those that it lacks, writes the index, and adds them to `cache` itself."""
    if not (streams := [stream for stream in dict.fromkeys(wanted) if stream not in cache.streams]):
        return
    from sarcasm_pipeline.extraction.encode import run_jobs  # Importing transformers takes seconds.

    dataset, folder = cache.dataset, cache.path.parent
    note(f"Adding {', '.join(stream.name for stream in streams)} to {cache.path}.")
    with leased_shard_sets(folder) as shard_sets:
        streams = [
            at_precision(stream, dataset, default_precision(executor.device(device)), shard_sets) for stream in streams
        ]
        if jobs := [job for job in plan_jobs([dataset], {dataset.name: streams}, shard_sets) if job.contents]:
            list(run_jobs(jobs, executor, folder))
        placements = place_streams(dataset, streams, shard_sets)
        add_streams(replace(cache, streams=placements))
    cache.streams.update(placements)
