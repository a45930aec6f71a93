"""Scores for probabilities against labels, and the calibration that turns logits into probabilities."""

from typing import Any

import numpy as np

from sarcasm_pipeline.core.errors import InputError

THRESHOLD = 0.5
Z = 1.96  # The half-width of a 95% interval, in standard errors
_ROUNDING = 1e-6  # Scores nearer than this, in log-odds, are the same score.
_LEAST_SCALE = 0.01  # In log-odds for each standard deviation of the logits

# Fractions. `auc` is None for posts of one class.
Metrics = dict[str, Any]


def decide(probabilities: np.ndarray, threshold: float | np.ndarray = THRESHOLD) -> np.ndarray:
    return probabilities >= threshold


def log_odds(probabilities: np.ndarray | float) -> np.ndarray:
    """Finite, also for 0 and 1."""
    inside = np.clip(probabilities, 1e-15, 1 - 1e-15)
    return np.log(inside) - np.log1p(-inside)


def outcomes(labels: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    """[posts, 4]: whether each post is a true negative, false positive, false negative or true positive."""
    return np.eye(4)[2 * labels.astype(int) + flagged]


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


def measure(labels: np.ndarray, probabilities: np.ndarray, threshold: float = THRESHOLD) -> Metrics:
    """Precision, recall, F1 and average precision are the sarcastic class's."""
    return measure_verdicts(labels, decide(probabilities, threshold), probabilities)


def measure_verdicts(labels: np.ndarray, flagged: np.ndarray, scores: np.ndarray) -> Metrics:
    """For verdicts that no one threshold gives. Average precision and AUC go by `scores`."""
    _, reached, found = ranking(labels, scores)
    average = np.diff(found, prepend=0) @ (found / reached) / max(found[-1], 1)
    fractions = {**from_counts(outcomes(labels, flagged).sum(0)), "average_precision": average}
    return {**{name: float(value) for name, value in fractions.items()}, "auc": auc(labels, scores)}


def share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `scores`, the share of `others` that it beats, a tie counting half."""
    others = np.sort(others)
    return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))


def ranks_within(parts: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each score as its place, from 0 to 1, among those of the same part."""
    ranks = np.empty(len(scores))
    for part in np.unique(parts):
        ranks[parts == part] = share_below(scores[parts == part], scores[parts == part])
    return ranks


def auc(labels: np.ndarray, scores: np.ndarray) -> float | None:
    """How often a sarcastic post outscores another post, a tie counting half. None unless there are both."""
    _, flagged, found = ranking(labels, scores)
    false = flagged - found
    pairs = found[-1] * false[-1]
    return float(np.trapezoid(np.append(0, found), np.append(0, false)) / pairs) if pairs else None


def ranking(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score, the highest first, with how many posts reach it, and how many of those are sarcastic."""
    distinct, place = np.unique(scores, return_inverse=True)
    return distinct[::-1], np.bincount(place)[::-1].cumsum(), np.bincount(place, labels)[::-1].cumsum()


def threshold_for(precision: float, labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The threshold that finds the most sarcastic posts among those that reach `precision` on these posts."""
    scores, flagged, found = ranking(labels, probabilities)
    if not len(reached := np.flatnonzero(found / flagged >= precision)):
        raise InputError(
            f"No threshold reaches a precision of {precision:g} on the validation posts; the best is "
            f"{(found / flagged).max():.3f}. Lower the target, or train on more posts."
        )
    best = reached[found[reached].argmax()]
    # Half-way to the next score below, so that rounding cannot move a post across it.
    return float(scores[best] + np.append(scores, 0)[best + 1]) / 2


def matching_threshold(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The threshold that flags as many of these posts as are sarcastic, or as near to that as ties allow.

    Unlike the threshold of the best F1, it does not chase the few posts of a rare class. It lies half-way
    between two scores, and is 0.5 if all posts have the same.
    """
    scores, flagged, found = ranking(labels, probabilities)
    above, below = scores[:-1], scores[1:]
    if not len(gaps := np.flatnonzero(above - below > _ROUNDING * above * (1 - below))):
        return THRESHOLD
    best = gaps[np.abs(flagged[gaps] - found[-1]).argmin()]
    return float(above[best] + below[best]) / 2


def wilson_interval(hits: float, trials: float) -> tuple[float, float]:
    """The 95% interval of a share. Unlike the normal one, it stays wide when a few trials all hit."""
    centre, half = hits + Z**2 / 2, Z * (hits * (trials - hits) / trials + Z**2 / 4) ** 0.5
    return max(0.0, (centre - half) / (trials + Z**2)), min(1.0, (centre + half) / (trials + Z**2))


def fit_calibration(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Platt's scale and bias. The slight penalty keeps them finite when the classes are separable.

    The scale is never negative: a few posts that a model ranks backwards are chance, and new posts would not follow
    them. Logits that show no signal here give nearly equal probabilities, still in their own order.
    """
    from sklearn.linear_model import LogisticRegression  # Scoring new posts must not wait for this import.

    spread = float(logits.std()) or 1.0
    fit = LogisticRegression(C=10).fit(logits[:, None].astype(np.float64) / spread, labels)
    if fit.coef_[0, 0] < _LEAST_SCALE:
        scale, share = _LEAST_SCALE / spread, labels.mean()
        return scale, float(np.log(share / (1 - share)) - scale * float(logits.mean()))
    return float(fit.coef_[0, 0]) / spread, float(fit.intercept_[0])


def tenth_of(probabilities: np.ndarray) -> np.ndarray:
    return (probabilities * 10).astype(int).clip(max=9)


def calibration_bins(labels: np.ndarray, probabilities: np.ndarray) -> list[dict[str, float]]:
    """For each tenth of the scale that has posts, their mean probability and the share that is sarcastic."""
    tenths = tenth_of(probabilities)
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
