"""Whether one model is really better than another on the same posts."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from sarcasm_pipeline.metrics import Z, from_counts, outcomes, share_below
from sarcasm_pipeline.metrics.intervals import Interval

COMPARED = ("macro_f1", "f1")
RESAMPLES = 2000
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Difference:
    """One metric of a result, minus that of its reference."""

    mean: float
    low: float  # The 95% interval over posts, paired
    high: float
    p: float | None  # A two-tailed paired t-test over seeds, if there are several
    p_holm: float | None = None  # The same, once `corrected`
    p_posts: float = 1.0  # The p of the interval, once `corrected`
    seeds: int = 1  # That both were trained with

    @property
    def holds(self) -> bool:
        """Whether other posts, and other seeds as far as they were tried, would leave its sign as it is."""
        return max(self.p_posts, self.p_holm or 0) < SIGNIFICANCE

    def reversed(self) -> Self:
        return replace(self, mean=-self.mean, low=-self.high, high=-self.low)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "holds": self.holds}


def corrected(comparisons: Sequence[dict[str, Difference]]) -> list[dict[str, Difference]]:
    """With Holm's correction for having made all these comparisons, each metric on its own."""
    done: list[dict[str, Difference]] = [{} for _ in comparisons]
    for metric in dict.fromkeys(metric for of in comparisons for metric in of):
        family = [of.get(metric) for of in comparisons]
        posts = holm([interval_p(one.mean, one.low, one.high) if one else 1.0 for one in family])
        seeds = holm([one.p if one else None for one in family])
        for of, one, p_posts, p_holm in zip(done, family, posts, seeds, strict=True):
            if one and p_posts is not None:
                of[metric] = replace(one, p_posts=p_posts, p_holm=p_holm)
    return done


def resampled(labels: np.ndarray, flagged: np.ndarray) -> dict[str, np.ndarray]:
    """Each compared metric in each resample of the posts, as a mean over seeds, from verdicts of shape [posts, seeds].

    Every call draws the same posts, so the difference of two calls is a paired bootstrap.
    """
    posts, random = len(labels), np.random.default_rng(0)
    each = outcomes(labels[:, None], flagged)
    drawn = (np.bincount(random.integers(posts, size=posts), minlength=posts) for _ in range(RESAMPLES))
    metrics = from_counts(np.stack([np.tensordot(times, each, 1) for times in drawn]))
    return {metric: metrics[metric].mean(1) for metric in COMPARED}


def paired_intervals(first: dict[str, np.ndarray], second: dict[str, np.ndarray]) -> dict[str, Interval]:
    """95% intervals of first − second, which are both `resampled`."""
    ends = {metric: np.percentile(first[metric] - second[metric], [2.5, 97.5]) for metric in COMPARED}
    return {metric: (float(low), float(high)) for metric, (low, high) in ends.items()}


def bootstrap(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> dict[str, Interval]:
    return paired_intervals(resampled(labels, first), resampled(labels, second))


def interval_p(mean: float, low: float, high: float) -> float:
    """The two-tailed p that a difference's 95% interval implies. It is below 0.05 exactly if that leaves out 0."""
    reach = mean - low if mean > 0 else high - mean  # Towards 0
    p = math.erfc(Z * abs(mean) / reach / math.sqrt(2)) if reach > 0 else float(low <= 0 <= high)
    return max(p, 0.05) if low <= 0 <= high else p


def auc_difference(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> Interval | None:
    """DeLong's 95% interval of first − second, from scores of shape [posts, seeds]. It needs two of each class."""
    if np.bincount(labels, minlength=2).min() < 2:
        return None

    def places(scores: np.ndarray, label: int) -> np.ndarray:
        return np.mean([share_below(seed[labels == label], seed[labels != label]) for seed in scores.T], axis=0)

    other, sarcastic = (places(first, label) - places(second, label) for label in (0, 1))
    half = Z * sum(gains.var(ddof=1) / len(gains) for gains in (other, sarcastic)) ** 0.5
    return float(sarcastic.mean() - half), float(sarcastic.mean() + half)


def paired_p(first: Sequence[float], second: Sequence[float]) -> float | None:
    """A two-tailed paired t-test. It is undefined for one seed, and when all seeds differ by the same."""
    if len(first) < 2 or np.ptp(np.subtract(first, second)) < 1e-12:
        return None
    from scipy import stats  # It takes a second, which a single head need not wait.

    return float(stats.ttest_rel(first, second).pvalue)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction. An undefined test still counts towards the family's size."""
    adjusted: list[float | None] = [None] * len(p_values)
    ranked = sorted((p, number) for number, p in enumerate(p_values) if p is not None)
    highest = 0.0
    for rank, (p, number) in enumerate(ranked):
        adjusted[number] = highest = max(highest, min(1.0, p * (len(p_values) - rank)))
    return adjusted
