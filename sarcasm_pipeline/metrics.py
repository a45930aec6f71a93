"""Scores for probabilities against labels, and the calibration that turns logits into probabilities."""

import numpy as np
from sklearn.linear_model import LogisticRegression

# `precision`, `recall` and `f1` are the sarcastic class's.
METRICS = ("accuracy", "precision", "recall", "f1", "macro_f1")
THRESHOLD = 0.5


def decide(probabilities: np.ndarray) -> np.ndarray:
    return probabilities >= THRESHOLD


def outcomes(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """[posts, 4]: whether each post is a true negative, false positive, false negative or true positive."""
    return np.eye(4)[2 * labels.astype(int) + decide(probabilities)]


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


def measure(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    return {name: float(value) for name, value in from_counts(outcomes(labels, probabilities).sum(0)).items()}


def fit_calibration(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Platt's scale and bias. The slight penalty keeps them finite when the classes are separable."""
    spread = float(logits.std()) or 1.0
    fit = LogisticRegression(C=10).fit(logits[:, None].astype(np.float64) / spread, labels)
    return float(fit.coef_[0, 0]) / spread, float(fit.intercept_[0])
