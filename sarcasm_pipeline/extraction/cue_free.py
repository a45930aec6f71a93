"""Add the cue-free view to a cache from the texts that it holds, without the files that it was made from."""

from collections.abc import Sequence
from dataclasses import replace

from sarcasm_pipeline.core.device import default_precision
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.extraction.jobs import place_streams, plan_jobs
from sarcasm_pipeline.extraction.plan import at_precision
from sarcasm_pipeline.store.index import Cache, add_streams
from sarcasm_pipeline.store.leases import leased_shelves
from sarcasm_pipeline.workers.crew import Crew


def add_cue_free(cache: Cache, streams: Sequence[Stream], crew: Crew) -> None:
    """Writes the index, and adds the new streams to `cache` itself."""
    if not streams:
        return
    from sarcasm_pipeline.extraction.encode import run_jobs  # Importing transformers takes seconds.

    dataset, folder = cache.dataset, cache.path.parent
    note(f"Adding {', '.join(stream.name for stream in streams)} to {cache.path}, as `sarc extract --cue-free` does.")
    with leased_shelves(folder) as shelves:
        streams = [at_precision(stream, dataset, default_precision(crew.device()), shelves) for stream in streams]
        if jobs := [job for job in plan_jobs([dataset], {dataset.name: streams}, shelves) if job.contents]:
            list(run_jobs(jobs, crew, folder))
        placements = place_streams(dataset, streams, shelves)
        add_streams(replace(cache, streams=placements))
    cache.streams.update(placements)
