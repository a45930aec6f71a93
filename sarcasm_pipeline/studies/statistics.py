"""Whether one result is really better than another."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sarcasm_pipeline.metrics import COMPARED, bootstrap, outcomes
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.runs.results import Difference, Result


def against_first(results: Sequence[Result]) -> list[Result]:
    """Compare each result with the first, on the same posts and seeds. Holm's family is these comparisons."""
    reference, *others = results
    if not others:
        return [reference]
    reference_outcomes = _outcomes(reference)
    intervals = [bootstrap(_outcomes(result), reference_outcomes) for result in others]
    differences: list[dict[str, Difference]] = [{} for _ in others]
    for metric in COMPARED:
        theirs = [run.metrics[metric] for run in reference.runs]
        raw = [paired_p([run.metrics[metric] for run in result.runs], theirs) for result in others]
        for result, of, interval, p, corrected in zip(others, differences, intervals, raw, holm(raw), strict=True):
            of[metric] = Difference(result.mean(metric) - reference.mean(metric), *interval[metric], p, corrected)
    compared = zip(others, differences, strict=True)
    return [reference, *(replace(result, against=reference.label, differences=of) for result, of in compared)]


def paired_p(first: Sequence[float], second: Sequence[float]) -> float | None:
    """A two-tailed paired t-test. It is undefined for one seed, and when all seeds differ by the same."""
    if len(first) < 2 or np.ptp(np.subtract(first, second)) < 1e-12:
        return None
    from scipy import stats  # It takes a second, which a single head need not wait.

    return float(stats.ttest_rel(first, second).pvalue)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction. An undefined test still counts towards the family's size."""
    corrected: list[float | None] = [None] * len(p_values)
    ranked = sorted((p, number) for number, p in enumerate(p_values) if p is not None)
    highest = 0.0
    for rank, (p, number) in enumerate(ranked):
        corrected[number] = highest = max(highest, min(1.0, p * (len(p_values) - rank)))
    return corrected


def _outcomes(result: Result) -> np.ndarray:
    seeds = [read_predictions(Path(run.predictions), run.threshold) for run in result.runs]
    return np.stack([outcomes(seed.labels, seed.probabilities, seed.threshold) for seed in seeds], axis=1)
