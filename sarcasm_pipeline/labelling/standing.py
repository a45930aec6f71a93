"""How far the labelling has come, and how good the model is."""

from typing import Any

import numpy as np
from scipy.special import expit

from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.labelling.learner import Opinion
from sarcasm_pipeline.labelling.ledger import Ledger
from sarcasm_pipeline.metrics import decide, measure_verdicts, wilson_interval
from sarcasm_pipeline.metrics.intervals import FEWEST_OF_A_CLASS, intervals
from sarcasm_pipeline.store.answers import CHOSEN, RANDOM

FEWEST_FOR_SCORES = 5  # Of each class
FEWEST_FOR_A_SHARE = 20


def label_counts(ledger: Ledger) -> dict[str, Any]:
    def counted(labels: np.ndarray) -> dict[str, int]:
        return {"posts": len(labels), "sarcastic": int(labels.sum())}

    labels = ledger.labels
    return {
        "labelled": counted(labels[labels != NO_LABEL]),
        "chosen": counted(labels[ledger.drawn(CHOSEN)]),
        "random": counted(labels[ledger.drawn(RANDOM)]),
        "skipped": sum(post.label == NO_LABEL for post in ledger.answered.posts.values()),
        "left": sum(map(len, ledger.waiting())),
    }


def estimate(ledger: Ledger, opinion: Opinion) -> dict[str, Any]:
    """From the posts that were drawn at random, which the model never learns from. None where they are too few."""
    rows, left = ledger.random_tests(), len(ledger.waiting()[0])
    labels, others = ledger.labels[rows], ledger.labels[ledger.labelled_out_of_turn()]
    figures = estimate_from(labels, opinion.logits[rows].astype(np.float64), opinion.threshold)
    if figures["share"] and len(others):  # Someone may have picked the sarcastic ones out of those set aside.
        rest = len(rows) + left
        share = float(labels.mean() * rest + others.sum()) / (rest + len(others))
        figures["share"] = _figure(share, wilson_interval(share * len(rows), len(rows)))
        figures["note"] += " The share also counts the posts that were labelled in other ways, and the scores do not."
    if not left:
        figures["note"] += " No post is left to draw at random, so more labels will not narrow this."
    return figures


def estimate_from(labels: np.ndarray, logits: np.ndarray, threshold: float) -> dict[str, Any]:
    sarcastic, figures = int(labels.sum()), dict.fromkeys(("share", "auc", "precision", "recall"))
    if len(labels) >= FEWEST_FOR_A_SHARE:
        figures["share"] = _figure(sarcastic / len(labels), wilson_interval(sarcastic, len(labels)))
    if (rarer := min(sarcastic, len(labels) - sarcastic)) >= FEWEST_FOR_SCORES:
        flagged = decide(expit(logits), threshold)
        scores, bounds = measure_verdicts(labels, flagged, logits), intervals(labels, flagged, logits)
        figures |= {name: _figure(scores[name], bounds[name]) for name in ("auc", "precision", "recall")}
    rests_on = f"{len(labels):,} post{'s' * (len(labels) != 1)} drawn at random, {sarcastic:,} of them sarcastic"
    if rarer < FEWEST_FOR_SCORES:
        caveat = f"Too few to score the model: {rests_on}. That takes {FEWEST_FOR_SCORES} of each class."
    else:
        caveat = f"From {rests_on}.{' That is few, so go by the intervals.' * (rarer < FEWEST_OF_A_CLASS)}"
    return {"posts": len(labels), "sarcastic": sarcastic, **figures, "note": caveat}


def _figure(value: float, interval: tuple[float, float] | None) -> dict[str, float] | None:
    return interval and {"value": value, "low": interval[0], "high": interval[1]}
