"""Whether one result is really better than another."""

from collections.abc import Sequence
from dataclasses import replace

from sarcasm_pipeline.metrics.comparison import auc_difference, bootstrap, holm, paired_p
from sarcasm_pipeline.runs.results import Difference, Result
from sarcasm_pipeline.runs.verdicts import Verdicts, read_seeds


def against_first(results: Sequence[Result]) -> list[Result]:
    """Compare each result with the first, on the same posts and seeds. Holm's family is these comparisons."""
    reference, *others = results
    if not others:
        return [reference]
    baseline, intervals = Verdicts.of(read_seeds(reference)), []
    for result in others:
        own = Verdicts.of(read_seeds(result))
        auc = auc_difference(own.labels, own.scores, baseline.scores)
        intervals.append(bootstrap(own.labels, own.flagged, baseline.flagged) | ({"auc": auc} if auc else {}))
    differences: list[dict[str, Difference]] = [{} for _ in others]
    for metric in intervals[0]:
        theirs = [run.metrics[metric] for run in reference.runs]
        raw = [paired_p([run.metrics[metric] for run in result.runs], theirs) for result in others]
        for result, of, interval, p, corrected in zip(others, differences, intervals, raw, holm(raw), strict=True):
            of[metric] = Difference(result.mean(metric) - reference.mean(metric), *interval[metric], p, corrected)
    compared = zip(others, differences, strict=True)
    return [reference, *(replace(result, against=reference.label, differences=of) for result, of in compared)]
