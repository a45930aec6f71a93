"""Compare results on the same posts. The terminal, the report's summary and its tables all ask this module."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sarcasm_pipeline.metrics.comparison import (
    Difference,
    auc_difference,
    corrected,
    paired_intervals,
    paired_p,
    resampled,
)
from sarcasm_pipeline.runs.predictions import Predictions, Verdicts
from sarcasm_pipeline.runs.results import Result, read_seeds

_TIE = 1e-9


@dataclass(frozen=True)
class Lead:
    """Of the best over the second, in macro F1."""

    best: Result
    second: Result
    difference: Difference

    @property
    def tied(self) -> bool:
        return len(best_of([self.best, self.second])) > 1

    def to_json(self) -> dict[str, Any]:
        names = {"protocol": self.best.protocol, "best": self.best.label, "second": self.second.label}
        return {**names, **self.difference.to_json()}


@dataclass(frozen=True)
class Comparison:
    results: list[Result]  # The reference, and then the others with their `differences` from it
    lead: Lead | None  # None for a single result, or if the predictions are not at hand


def compare_results(
    results: Sequence[Result], read: Callable[[Result], list[Predictions]] = read_seeds, with_lead: bool = True
) -> Comparison:
    """Each with the first, and the best with the second. Together, these are the comparisons to correct for.

    A result whose predictions are gone keeps the differences that it has from that reference.
    """
    verdicts = [Verdicts.of(seeds) if results[1:] and (seeds := read(result)) else None for result in results]
    resamples = [resampled(one.labels, one.flagged) if one else {} for one in verdicts]

    def measured(row: int, other: int) -> dict[str, Difference]:
        ours, theirs = verdicts[row], verdicts[other]
        if not (ours and theirs):
            return results[row].differences if results[row].against == results[other].label else {}
        auc = auc_difference(ours.labels, ours.scores, theirs.scores)
        spans = paired_intervals(resamples[row], resamples[other]) | ({"auc": auc} if auc else {})
        pair = results[row], results[other]
        return {of: _difference(*pair, of, *span) for of, span in spans.items() if all(one.has(of) for one in pair)}

    pairs = [(row, 0) for row in range(1, len(results))]
    top = sorted(range(len(results)), key=lambda row: -results[row].mean("macro_f1"))[:2] if with_lead else [0]
    pairs += [(top[0], top[1])] if 0 not in top else []
    found = dict(zip(pairs, corrected([measured(*pair) for pair in pairs]), strict=True))
    reference, *others = results
    compared = [replace(one, against=reference.label, differences=found[row, 0]) for row, one in enumerate(others, 1)]
    lead = None
    if top[1:]:
        best, second = top
        if difference := found[(best, second) if best else (second, best)].get("macro_f1"):
            lead = Lead(results[best], results[second], difference if best else difference.reversed())
    return Comparison([replace(reference, against=None, differences={}), *compared], lead)


def ranked(results: Sequence[Result]) -> list[Result]:
    return sorted(results, key=lambda result: -result.mean("macro_f1"))


def best_of(results: Sequence[Result]) -> list[Result]:
    """Several if they tie."""
    return [results[row] for row in highest([result.mean("macro_f1") for result in results])]


def highest(values: Sequence[float | None]) -> list[int]:
    known = {row: value for row, value in enumerate(values) if value is not None}
    top = max(known.values(), default=0)
    return [row for row, value in known.items() if value > top - _TIE]


def by_protocol(results: Sequence[Result]) -> list[list[Result]]:
    """Results that may be compared. Those of other posts, such as a sample, stand apart."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.protocol, result.data_digest), []).append(result)
    return list(groups.values())


def _difference(result: Result, other: Result, metric: str, low: float, high: float) -> Difference:
    ours, theirs = ({run.seed: run.metrics[metric] for run in one.runs} for one in (result, other))
    shared = sorted(ours.keys() & theirs.keys())
    p = paired_p([ours[seed] for seed in shared], [theirs[seed] for seed in shared])
    return Difference(result.mean(metric) - other.mean(metric), low, high, p, seeds=len(shared))
