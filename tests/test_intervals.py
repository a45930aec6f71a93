"""Intervals cover the true figure about as often as they claim. `python -m tests.test_intervals` tries more cases."""

from itertools import product

import numpy as np
import pytest

from sarcasm_pipeline.metrics import measure
from sarcasm_pipeline.metrics.intervals import few_posts_warnings, intervals

# How far a model's scores of sarcastic posts lie above the others'. The last finds half of them, and misses the rest.
MODELS = {"weak": (0.6, 0.6), "good": (1.5, 1.5), "strong": (2.5, 2.5), "uneven": (0, 3)}


def coverage(model, posts, share, trials, seed=0):
    random = np.random.default_rng(seed)

    def sample(count):
        labels = (random.random(count) < share).astype(int)
        return labels, random.normal(size=count) + labels * random.choice(MODELS[model], count)

    labels, scores = sample(300_000)
    threshold = np.quantile(scores, 1 - share)
    truth, covered = measure(labels, scores, threshold), {}
    for labels, scores in (sample(posts) for _ in range(trials)):
        for metric, interval in intervals(labels, scores >= threshold, scores).items():
            if interval:
                covered.setdefault(metric, []).append(interval[0] <= truth[metric] <= interval[1])
    return {metric: round(100 * float(np.mean(covered[metric])), 1) for metric in truth}


@pytest.mark.parametrize(("model", "posts", "share"), [("good", 30, 0.5), ("good", 200, 0.05)])
def test_intervals_cover_the_true_figure_with_few_posts_and_a_rare_class(model, posts, share):
    covered = coverage(model, posts, share, trials=600)
    assert all(90 <= percent <= 98 for percent in covered.values()), covered


def test_a_perfect_score_on_few_posts_has_wide_intervals_and_a_warning():
    labels = np.array([1] * 3 + [0] * 9)
    spans = intervals(labels, labels == 1, labels + np.arange(12) / 100)
    assert all(low < 0.8 and high == pytest.approx(1) for low, high in spans.values())
    assert "only 3 sarcastic and 9 other" in few_posts_warnings(3, 12, "test")[0]
    assert few_posts_warnings(30, 60, "test") == []


def test_posts_of_one_class_say_nothing_about_the_other():
    spans = intervals(np.zeros(5, dtype=int), np.zeros(5, dtype=bool), np.arange(5.0))
    assert [metric for metric, interval in spans.items() if interval] == ["accuracy"]


if __name__ == "__main__":
    for case in product(MODELS, [(20, 0.5), (60, 0.1), (200, 0.05), (1000, 0.05), (1000, 0.4)]):
        print(case, coverage(case[0], *case[1], trials=2000, seed=2), flush=True)
