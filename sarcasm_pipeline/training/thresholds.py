"""From which probability a post is called sarcastic, and when that deserves a warning."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.metrics import THRESHOLD, decide, matching_threshold, threshold_for, wilson_interval
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.seen import shared_validation

# A precision target has too little support with fewer posts than this, or with an interval that reaches further below.
_FEWEST_POSTS = 30
_LARGEST_SHORTFALL = 0.1


@dataclass(frozen=True)
class Threshold:
    value: float
    support: dict[str, Any] | None = None  # Of a precision target: the validation `posts` flagged, and their precision
    warnings: list[str] = field(default_factory=list)


def own_threshold(rare_class: bool, labels: np.ndarray, probabilities: np.ndarray) -> float:
    """What a run stores, from its validation posts. Honest probabilities of a rare class seldom reach 0.5."""
    return matching_threshold(labels, probabilities) if rare_class else THRESHOLD


def choose_threshold(runs: Sequence[Run], precision_target: float | None) -> Threshold:
    """For the mean probability of `runs`: the one that they stored, or the one that has that precision."""
    if precision_target is not None:
        if picked := [run.path for run in runs if run.record().chosen]:
            raise InputError(
                f"The validation posts of {picked[0]} were picked in `sarc label`, so a precision on them would not "
                "hold for the feed. Leave out --precision-target, and sort the posts by their probability."
            )
        return _for_precision(runs, precision_target)
    stored = [run.outcome().threshold for run in runs]
    # Averaging draws probabilities together, so an ensemble's is chosen anew where it can be.
    anew = len(runs) > 1 and set(stored) != {THRESHOLD} and not any(run.record().start for run in runs)
    if anew and (shared := shared_validation([run.seen() for run in runs])):
        return Threshold(matching_threshold(*shared))
    return Threshold(float(np.mean(stored)))


def one_verdict_warnings(name: str, flagged: Sequence[int], posts: int, split: str) -> list[str]:
    """`flagged` is how many of the `posts` each seed calls sarcastic."""
    warnings = []
    for count, amount in ((0, "none"), (posts, "all")):
        if seeds := list(flagged).count(count):
            which = f" with {seeds} of its {len(flagged)} seeds" if len(flagged) > 1 else ""
            warnings.append(
                f"{name} calls {amount} of the {posts:,} {split} posts sarcastic{which}, so its accuracy and F1 only "
                "reflect the classes' shares. AUC shows whether it ranks them; if so, try --set rare_class=true."
            )
    return warnings


def _for_precision(runs: Sequence[Run], target: float) -> Threshold:
    if not 0 < target <= 1:
        raise InputError(f"The precision target is {target}, and must be above 0 and at most 1.")
    if not (shared := shared_validation([run.seen() for run in runs])):
        raise InputError("For a precision target, an ensemble's runs need the same validation posts. Use one cache.")
    labels, probabilities = shared
    value = threshold_for(target, labels, probabilities)
    flagged = labels[decide(probabilities, value)]
    low, high = wilson_interval(int(flagged.sum()), len(flagged))
    support = {"posts": len(flagged), "precision": float(flagged.mean()), "low": low, "high": high}
    if len(flagged) >= _FEWEST_POSTS and low >= target - _LARGEST_SHORTFALL:
        return Threshold(value, support)
    warning = (
        f"The threshold for a precision of {target:g} rests on only {len(flagged):,} of the {len(labels):,} validation "
        f"posts, so on new posts the precision may be as low as {low:.0%}, and few may be flagged. Lower the target, "
        "or label more posts."
    )
    return Threshold(value, support, [warning])
