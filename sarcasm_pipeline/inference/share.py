"""The share of sarcastic posts in a file. Counting verdicts would add the model's false alarms and lose its misses.

The posts' mean probability lies between the means that the validation posts of each class get, as far along as the
share is. The interval holds every share that the mean does not contradict (Fieller's method).

Those means differ from one kind of posts to another. A run that was validated on several corpora shows by how much,
so its interval takes the file for one more corpus.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sarcasm_pipeline.core.errors import DamagedError
from sarcasm_pipeline.metrics import Z
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.seen import shared_validation

_FEWEST_POSTS = 30
_FEWEST_OF_A_CLASS = 20
_LEAST_GAP = 3  # Between the classes' means, in standard errors
_WIDEST = 0.5  # Within a wider interval, one figure would only mislead.
_SHARES = np.linspace(0, 1, 10_001)


@dataclass(frozen=True)
class Share:
    posts: int
    validation_posts: int = 0
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None  # Why there is no estimate
    corpora: int = 1  # Between which the model's errors were seen to differ

    def __str__(self) -> str:
        if self.reason:
            return f"The share of sarcastic posts is not estimated: {self.reason}."
        caveat = ", and holds only if the model errs on these as it did on those."
        if self.corpora > 1:
            caveat = (
                f" of {self.corpora} corpora, and allows for how the model's errors differ between those. For a "
                "narrower interval, label some of your posts with `sarc label`."
            )
        span = f"{self.low:.1%} to {self.high:.1%}"
        found = f"about {self.estimate:.1%} of the posts are sarcastic (95% interval {span})"
        if (self.high or 0) - (self.low or 0) > _WIDEST:
            found = f"the share of sarcastic posts could be anything from {span} (95% interval)"
        return (
            f"Corrected for the model's errors, {found}. This rests on {self.posts:,} scored posts and "
            f"{self.validation_posts:,} validation posts{caveat}"
        )


@dataclass
class ScoreTally:
    """All that the estimate needs of a file."""

    posts: int = 0
    total: float = 0.0

    def of(self, predictions: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """Count `predictions` as they pass."""
        for prediction in predictions:
            self.posts += not prediction["error"]
            self.total += prediction["probability"] or 0
            yield prediction

    def share(self, runs: Sequence[Path]) -> Share:
        try:
            seen = [Run(path).seen() for path in runs]
        except DamagedError:  # Scoring does without that file.
            return Share(self.posts, reason="the run's record of its validation posts is missing or damaged")
        if any(Run(path).record().chosen for path in runs):
            reason = "the run's validation posts were picked in `sarc label`, whose page estimates it from random ones"
            return Share(self.posts, reason=reason)
        if not (shared := shared_validation(seen)):
            return Share(self.posts, reason="the runs have different validation posts")
        return estimate_share(self, *shared, seen[0].valid_corpora)


def estimate_share(
    scores: ScoreTally, labels: np.ndarray, probabilities: np.ndarray, corpora: np.ndarray | None = None
) -> Share:
    """The arrays have an entry for each validation post."""
    share, classes = Share(scores.posts, len(labels)), [probabilities[labels == label] for label in (0, 1)]
    if scores.posts < _FEWEST_POSTS:
        return replace(share, reason=f"that takes at least {_FEWEST_POSTS} scored posts")
    if min(map(len, classes)) < _FEWEST_OF_A_CLASS:
        return replace(share, reason=f"the run has fewer than {_FEWEST_OF_A_CLASS} validation posts of a class")
    means, spreads = np.array([(of.mean(), of.var(ddof=1)) for of in classes]).T
    errors, reach = np.diag(spreads / [*map(len, classes)]), Z  # The covariance of the two means
    if means[1] - means[0] <= _LEAST_GAP * np.sqrt(errors.trace()):
        return replace(share, reason="the model hardly tells its own validation posts apart")
    if corpora is not None and (count := len(each := _means_by_corpus(labels, probabilities, corpora))) > 1:
        from scipy.special import stdtrit  # Importing SciPy would slow every short command.

        means, errors = each.mean(0), np.cov(each.T) * (1 + 1 / count)
        share, reach = replace(share, corpora=count), stdtrit(count - 1, 0.975)
    if (gap := means[1] - means[0]) <= 0:
        return replace(share, reason="within a corpus, the model does not tell its own validation posts apart")
    estimate = (scores.total / scores.posts - means[0]) / gap
    mixes = np.stack([1 - _SHARES, _SHARES], axis=1)
    of_file = (mixes @ spreads + mixes.prod(axis=1) * gap**2) / scores.posts
    of_means = (mixes @ errors * mixes).sum(axis=1)
    fitting = _SHARES[np.abs(estimate - _SHARES) * gap <= np.sqrt(Z**2 * of_file + reach**2 * of_means)]
    if not fitting.size:
        side = "lower than its sincere" if estimate < 0.5 else "higher than its sarcastic"
        return replace(share, reason=f"the model scores these posts even {side} validation posts")
    low, high = float(fitting[0]), float(fitting[-1])
    return replace(share, estimate=float(np.clip(estimate, low, high)), low=low, high=high)


def _means_by_corpus(labels: np.ndarray, probabilities: np.ndarray, corpora: np.ndarray) -> np.ndarray:
    """[corpora, classes], of those that have enough posts of both."""
    cells = ([probabilities[(corpora == one) & (labels == label)] for label in (0, 1)] for one in np.unique(corpora))
    return np.array([[*map(np.mean, both)] for both in cells if min(map(len, both)) >= _FEWEST_OF_A_CLASS])
