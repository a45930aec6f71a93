import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics as reference

from sarcasm_pipeline import InputError
from sarcasm_pipeline.metrics import fit_calibration, measure, threshold_for


@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from([0, 0.2, 0.4999, 0.5, 0.9])), min_size=1, max_size=40))
def test_metrics_are_scikit_learns(pairs):
    labels, probabilities = map(np.array, zip(*pairs, strict=True))
    said = (probabilities >= 0.5).astype(int)
    precision, recall, f1, _ = reference.precision_recall_fscore_support(labels, said, labels=[0, 1], zero_division=0)
    expected = {"precision": precision[1], "recall": recall[1], "f1": f1[1], "macro_f1": f1.mean()}
    expected["average_precision"] = reference.average_precision_score(labels, probabilities) if labels.any() else 0
    expected["auc"] = reference.roc_auc_score(labels, probabilities) if len(set(labels)) > 1 else None
    assert measure(labels, probabilities) == pytest.approx({"accuracy": (labels == said).mean(), **expected})


def test_calibration_recovers_a_known_scale_and_bias():
    random = np.random.default_rng(0)
    logits = random.normal(-2, 3, 20_000)
    labels = random.random(20_000) < expit(0.5 * logits + 1.2)
    assert fit_calibration(logits, labels) == pytest.approx((0.5, 1.2), abs=0.05)


def test_calibration_stays_finite_on_separable_and_constant_logits():
    labels = np.array([0, 0, 0, 1])
    scale, bias = fit_calibration(np.array([-9.0, -8, -7, -3]), labels)
    assert 0.5 < expit(-3 * scale + bias) < 0.999 and expit(-7 * scale + bias) < 0.5
    assert expit(fit_calibration(np.zeros(4), labels)[1]) == pytest.approx(0.25, abs=1e-3)


def test_a_precision_target_takes_the_threshold_that_finds_the_most():
    labels, scores = np.array([0, 1, 1, 0, 1, 0, 0]), np.array([0.9, 0.8, 0.7, 0.6, 0.4, 0.2, 0.1])
    assert [threshold_for(target, labels, scores) for target in (0.65, 0.6, 0.1)] == pytest.approx([0.65, 0.3, 0.3])
    with pytest.raises(InputError, match=r"the best is 0\.667"):
        threshold_for(0.9, labels, scores)
