import numpy as np
import pytest

from sarcasm_pipeline.metrics import wilson_interval
from sarcasm_pipeline.metrics.intervals import Count, true_share


@pytest.mark.parametrize("random", [Count(45, 5), Count(45, 12), Count(0, 0)])
def test_with_one_post_unlabelled_the_share_is_known_to_one_post(random):
    value, low, high, _ = true_share(300, Count(299, 39), random)
    assert 39 / 300 <= low <= value <= high <= 40 / 300
    assert true_share(300, Count(300, 39), random) == (0.13, 0.13, 0.13, False)


def test_in_a_large_feed_picked_posts_do_not_sway_it():
    share = true_share(10**6, Count(500, 220), Count(100, 10))
    assert share.value == 0.1 and share[1:3] == pytest.approx(wilson_interval(10, 100), abs=0.01)
    assert true_share(10**6, Count(500, 220), Count(19, 2)) is None is true_share(0, Count(0, 0), Count(0, 0))


def test_a_sample_that_the_other_labels_refute_leaves_room_above_them():
    value, low, high, clipped = true_share(1000, Count(400, 150), Count(50, 1))
    assert value == low == 0.15 and 0.18 < high < 0.3 and clipped


@pytest.mark.parametrize(
    ("labelled", "random", "words"),
    [
        (Count(400, 150), Count(50, 1), "at least 15.0% (95% interval: 15.0% to "),
        (Count(400, 250), Count(50, 49), "at most 85.0% (95% interval: "),
        (Count(50, 0), Count(50, 0), "0.0% (95% interval: 0.0% to 4.6%)"),
        (Count(50, 50), Count(50, 50), "100.0% (95% interval: 95.4% to 100.0%)"),
    ],
)
def test_a_share_is_called_a_bound_only_if_it_was_clipped(labelled, random, words):
    assert true_share(1000, labelled, random).in_words().startswith(words)


@pytest.mark.parametrize("picked", [0, 60, 200])
def test_the_interval_holds_the_truth_however_many_likely_posts_are_picked(picked):
    rng, labels, held = np.random.default_rng(0), np.arange(300) < 39, []
    for _ in range(400):
        order = rng.permutation(300)
        random, rest = order[:50], order[60:]
        known = [*random, *rest[np.argsort(rng.normal(size=240) - 1.5 * labels[rest])[:picked]]]
        _, low, high, _ = true_share(300, Count(len(known), labels[known].sum()), Count(50, labels[random].sum()))
        held.append(low <= 0.13 <= high)
    assert np.mean(held) > 0.92
