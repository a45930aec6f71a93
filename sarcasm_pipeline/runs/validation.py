"""What a run's validation posts say: its threshold, and how far it is to be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.metrics import THRESHOLD, Z, decide, matching_threshold, threshold_for, wilson_interval
from sarcasm_pipeline.metrics.intervals import few_posts_warnings, intervals
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.record import RunRecord
from sarcasm_pipeline.runs.seen import shared_validation

# A precision target has too little support with fewer posts than this, or with an interval that reaches further below.
_FEWEST_POSTS = 30
_LARGEST_SHORTFALL = 0.1
OPTIMISTIC = (
    "Validation scores are optimistic, since training made its choices on the same posts. "
    "Only the test posts give a fair score, as in `sarc eval`; if those are few, add `--folds 5`."
)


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
    anew = len(runs) > 1 and set(stored) != {THRESHOLD} and not any(run.record().threshold_from_feed for run in runs)
    if anew and (shared := shared_validation([run.seen() for run in runs])):
        return Threshold(matching_threshold(*shared))
    return Threshold(float(np.mean(stored)))


def decision_threshold(runs: Sequence[Run], precision_target: float | None) -> float:
    """The probability from which `runs` together call a post sarcastic. Notes say what a precision target rests on."""
    threshold = choose_threshold(runs, precision_target)
    if threshold.support:
        note(describe_support(threshold.value, threshold.support))
    for warning in [*threshold.warnings, *(one for run in runs for one in chance_warnings(run.record()))]:
        note(f"Warning: {warning}")
    return threshold.value


def describe_support(threshold: float, support: dict[str, Any]) -> str:
    return (
        f"Sarcastic from probability {threshold:.3g}, which {support['posts']:,} of the validation posts reach. "
        f"Their precision is {support['precision']:.1%} (95% interval: {support['low']:.1%} to {support['high']:.1%})."
    )


def validation_support(run: Run) -> dict[str, Any]:
    """What a finished run's validation score rests on."""
    seen = run.seen()
    labels, probabilities = seen.valid_labels, seen.valid_probabilities
    return {
        "posts": len(labels),
        "sarcastic": int(labels.sum()),
        "intervals": intervals(labels, decide(probabilities, run.outcome().threshold), probabilities),
        "warnings": few_posts_warnings(int(labels.sum()), len(labels), "validation"),
    }


def run_warnings(run: Run) -> list[str]:
    """What its validation posts hold against a finished run."""
    record, probabilities = run.record(), run.seen().valid_probabilities
    if not len(probabilities):
        return []
    if record.chosen:
        picked = (
            f"{record.chosen:,} of its {len(probabilities):,} validation posts were picked in `sarc label`, so the "
            "validation scores do not hold for the feed. Only `sarc eval` gives a fair score."
        )
        return [picked, *chance_warnings(record)]
    flagged = int(decide(probabilities, run.outcome().threshold).sum())
    return [*chance_warnings(record), *one_verdict_warnings(record.head, [flagged], len(probabilities), "validation")]


def chance_warnings(record: RunRecord) -> list[str]:
    """Unless its validation AUC is more than guessing reaches, by the Mann-Whitney test."""
    if not (record.outcome and record.outcome.valid) or (auc := record.outcome.valid["auc"]) is None:
        return []
    posts, sarcastic = (record.counts["valid"][key] for key in ("posts", "sarcastic"))
    by_luck = 0.5 + Z * ((posts + 1) / (12 * sarcastic * (posts - sarcastic))) ** 0.5
    if auc > by_luck or not record.from_scratch:  # A start knows more than a few posts can show.
        return []
    return [
        f"The run {record.title} has learnt nothing that its {posts:,} validation posts can show: its AUC is "
        f"{100 * auc:.1f}, and guessing reaches up to {min(100 * by_luck, 100):.1f} on so many. "
        "Do not rely on its scores. Label more posts, or train with --from ready."
    ]


def one_verdict_warnings(name: str, flagged: Sequence[int], posts: int, split: str) -> list[str]:
    """`flagged` is how many of the `posts` each seed calls sarcastic."""
    warnings = []
    for count, amount in ((0, "none"), (posts, "all")):
        if seeds := list(flagged).count(count):
            which = f" with {seeds} of its {len(flagged)} seeds" if len(flagged) > 1 else ""
            warnings.append(
                f"{name} calls {amount} of the {posts:,} {split} posts sarcastic{which}, so its accuracy and F1 only "
                "reflect the classes' shares. AUC shows whether it ranks them; if so, give `predict` another "
                "--threshold, or train with --set rare_class=true."
            )
    return warnings


def _for_precision(runs: Sequence[Run], target: float) -> Threshold:
    if not 0 < target <= 1:
        raise InputError(f"The precision target is {target}, and must be above 0 and at most 1.")
    if unvalidated := [run.path for run in runs if run.outcome().valid is None]:
        raise InputError(
            f"{unvalidated[0]} has learnt from all its validation posts, as they were picked in `sarc label` or "
            "known to its start. Leave out --precision-target, and sort the posts by their probability."
        )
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
