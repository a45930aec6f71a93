"""The share of sarcastic posts in a file. Counting verdicts would add the model's false alarms and lose its misses.

The posts' mean probability lies between the means that the validation posts of each class get, as far along as the
share is. The interval holds every share that the mean does not contradict (Fieller's method).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sarcasm_pipeline.core.errors import DamagedError
from sarcasm_pipeline.runs.folder import Run

_FEWEST_POSTS = 30
_FEWEST_OF_A_CLASS = 20
_Z = 1.96
_LEAST_GAP = 3  # Between the classes' means, in standard errors
_SHARES = np.linspace(0, 1, 10_001)


@dataclass(frozen=True)
class Share:
    posts: int
    validation_posts: int = 0
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None  # Why there is no estimate

    def __str__(self) -> str:
        if self.reason:
            return f"The share of sarcastic posts is not estimated: {self.reason}."
        return (
            f"Corrected for the model's errors, about {self.estimate:.1%} of the posts are sarcastic (95% interval "
            f"{self.low:.1%} to {self.high:.1%}). This rests on {self.posts:,} scored posts and "
            f"{self.validation_posts:,} validation posts, and holds only if the model errs on these as it did on those."
        )


@dataclass
class Scores:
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
            first, *others = seen = [Run(path).seen() for path in runs]
        except DamagedError:  # Scoring does without that file.
            return Share(self.posts, reason="the run's record of its validation posts is missing or damaged")
        if any(Run(path).record().chosen for path in runs):
            reason = "the run's validation posts were picked in `sarc label`, whose page estimates it from random ones"
            return Share(self.posts, reason=reason)
        if not all(np.array_equal(first.valid, other.valid) for other in others):
            return Share(self.posts, reason="the runs have different validation posts")
        return estimate_share(self, first.valid_labels, np.mean([one.valid_probabilities for one in seen], axis=0))


def estimate_share(scores: Scores, labels: np.ndarray, probabilities: np.ndarray) -> Share:
    """`labels` and `probabilities` are those of the validation posts."""
    share, plain, sarcastic = Share(scores.posts, len(labels)), probabilities[labels == 0], probabilities[labels == 1]
    if scores.posts < _FEWEST_POSTS:
        return replace(share, reason=f"that takes at least {_FEWEST_POSTS} scored posts")
    if min(len(plain), len(sarcastic)) < _FEWEST_OF_A_CLASS:
        return replace(share, reason=f"the run has fewer than {_FEWEST_OF_A_CLASS} validation posts of a class")
    gap, spreads = sarcastic.mean() - plain.mean(), np.array([plain.var(ddof=1), sarcastic.var(ddof=1)])
    errors = spreads / [len(plain), len(sarcastic)]  # Squared, of each class's mean
    if gap <= _LEAST_GAP * np.sqrt(errors.sum()):
        return replace(share, reason="the model hardly tells its own validation posts apart")
    estimate = (scores.total / scores.posts - plain.mean()) / gap
    mixes = np.stack([1 - _SHARES, _SHARES], axis=1)
    of_file = (mixes @ spreads + mixes.prod(axis=1) * gap**2) / scores.posts
    fitting = _SHARES[np.abs(estimate - _SHARES) * gap <= _Z * np.sqrt(of_file + mixes**2 @ errors)]
    if not fitting.size:
        side = "lower than its sincere" if estimate < 0.5 else "higher than its sarcastic"
        return replace(share, reason=f"the model scores these posts even {side} validation posts")
    low, high = float(fitting[0]), float(fitting[-1])
    return replace(share, estimate=float(np.clip(estimate, low, high)), low=low, high=high)
