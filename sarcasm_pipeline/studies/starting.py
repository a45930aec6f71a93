"""Make a cache ready for a model to start from, and say what the labels of `sarc label` can and cannot show."""

from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.extraction.extend import extend_cache
from sarcasm_pipeline.extraction.readings import add_readings
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.starts import Start
from sarcasm_pipeline.workers.executor import Executor


def with_start(cache: Cache, start: Start, device: str | None) -> Cache:
    """The cache with all that `start` reads of a new post: its encoders' streams, and the words in the pictures."""
    streams = [one.stream for one in start.own_inputs(cache)]
    if any(stream.view.reads_ocr for stream in streams):
        cache = add_readings(cache, device=device)
    if any(stream not in cache.streams for stream in streams):
        note(f"{cache.path} lacks the features of {start.beginning.name}, so they are extracted first. They are kept.")
        extend_cache(cache, streams, Executor(), device, start.run.tunings())
    return cache


def answer_warnings(cache: Cache, warm: bool) -> list[str]:
    warnings = []
    if chosen := len(cache.picked("valid")):
        counts = cache.dataset.counts()
        cold = " They also set this run's threshold, which may flag too few posts; --from avoids that."
        warnings.append(
            f"{chosen:,} of the {counts['valid']['posts']:,} validation posts were picked in `sarc label`, so the "
            f"validation scores do not hold for the feed.{'' if warm else cold} Only the {counts['test']['posts']:,} "
            f"test posts ({counts['test']['sarcastic']:,} sarcastic) are a fair sample: `sarc eval` scores those."
        )
    return warnings
