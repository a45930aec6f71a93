"""Scores for probabilities against labels, and the calibration that turns logits into probabilities."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, precision_recall_curve

from sarcasm_pipeline.core.errors import InputError

THRESHOLD = 0.5
COMPARED = ("macro_f1", "f1")
RESAMPLES = 2000


def decide(probabilities: np.ndarray, threshold: float = THRESHOLD) -> np.ndarray:
    return probabilities >= threshold


def outcomes(labels: np.ndarray, probabilities: np.ndarray, threshold: float = THRESHOLD) -> np.ndarray:
    """[posts, 4]: whether each post is a true negative, false positive, false negative or true positive."""
    return np.eye(4)[2 * labels.astype(int) + decide(probabilities, threshold)]


def from_counts(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Every metric for sums of `outcomes`, [..., 4], so that a bootstrap scores all its samples at once.

    A ratio with nothing to divide by is 0, as in scikit-learn.
    """
    tn, fp, fn, tp = np.moveaxis(counts, -1, 0)

    def ratio(part: np.ndarray, rest: np.ndarray) -> np.ndarray:
        return part / np.maximum(part + rest, 1)

    f1 = ratio(2 * tp, fp + fn)
    return {
        "accuracy": ratio(tp + tn, fp + fn),
        "precision": ratio(tp, fp),
        "recall": ratio(tp, fn),
        "f1": f1,
        "macro_f1": (f1 + ratio(2 * tn, fp + fn)) / 2,
    }


def measure(labels: np.ndarray, probabilities: np.ndarray, threshold: float = THRESHOLD) -> dict[str, float]:
    """Precision, recall, F1 and average precision are the sarcastic class's."""
    scores = from_counts(outcomes(labels, probabilities, threshold).sum(0))
    average = average_precision_score(labels, probabilities) if labels.any() else 0
    return {name: float(value) for name, value in {**scores, "average_precision": average}.items()}


def bootstrap(first: np.ndarray, second: np.ndarray) -> dict[str, tuple[float, float]]:
    """95% intervals of first − second, as means over seeds, from `outcomes` of shape [posts, seeds, 4].

    Each resample draws the same posts for both.
    """
    posts = len(first)
    both = np.stack([first, second], axis=1)
    random = np.random.default_rng(0)
    drawn = (np.bincount(random.integers(posts, size=posts), minlength=posts) for _ in range(RESAMPLES))
    metrics = from_counts(np.stack([np.tensordot(times, both, 1) for times in drawn]))  # [resamples, 2, seeds]
    intervals = {}
    for metric in COMPARED:
        means = metrics[metric].mean(2)
        low, high = np.percentile(means[:, 0] - means[:, 1], [2.5, 97.5])
        intervals[metric] = float(low), float(high)
    return intervals


def threshold_for(precision: float, labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The threshold that finds the most sarcastic posts among those that reach `precision` on these posts."""
    precisions, recalls, thresholds = precision_recall_curve(labels, probabilities)
    reached = np.flatnonzero(precisions[:-1] >= precision)
    if not len(reached):
        raise InputError(
            f"No threshold reaches a precision of {precision:g} on the validation posts; the best is "
            f"{precisions[:-1].max():.3f}. Lower the target, or train on more posts."
        )
    best = reached[recalls[reached] == recalls[reached].max()][-1]
    # Half-way to the next score below, so that rounding cannot move a post across it.
    return float(thresholds[best] + (thresholds[best - 1] if best else 0)) / 2


def fit_calibration(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Platt's scale and bias. The slight penalty keeps them finite when the classes are separable."""
    spread = float(logits.std()) or 1.0
    fit = LogisticRegression(C=10).fit(logits[:, None].astype(np.float64) / spread, labels)
    return float(fit.coef_[0, 0]) / spread, float(fit.intercept_[0])


def calibration_bins(labels: np.ndarray, probabilities: np.ndarray) -> list[dict[str, float]]:
    """For each tenth of the scale that has posts, their mean probability and the share that is sarcastic."""
    tenths = (probabilities * 10).astype(int).clip(max=9)
    return [
        {
            "low": tenth / 10,
            "high": (tenth + 1) / 10,
            "posts": int((tenths == tenth).sum()),
            "probability": float(probabilities[tenths == tenth].mean()),
            "sarcastic": float(labels[tenths == tenth].mean()),
        }
        for tenth in np.unique(tenths).tolist()
    ]
