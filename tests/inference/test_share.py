import numpy as np
import pytest

from sarcasm_pipeline.inference.share import ScoreTally, Share, estimate_share
from tests.support import sarc, sarc_json, write_csv


def simulated(random, share, posts, validation, gap=1.5):
    """A model whose log-odds are normal in each class. A `gap` of 1.5 is an AUC of 86."""

    def scores(labels):
        return 1 / (1 + np.exp(-gap * (random.normal(size=len(labels)) + gap * (labels - 0.5))))

    labels, new = (random.random(validation) < 0.4).astype(int), scores(random.random(posts) < share)
    return estimate_share(ScoreTally(posts, new.sum()), labels, scores(labels))


@pytest.mark.parametrize(("share", "posts", "validation"), [(0.05, 2000, 200), (0.3, 50, 1000), (0.8, 300, 300)])
def test_the_interval_covers_the_true_share(share, posts, validation):
    random = np.random.default_rng(0)
    found = [simulated(random, share, posts, validation) for _ in range(400)]
    assert 0.92 <= np.mean([not one.reason and one.low <= share <= one.high for one in found]) <= 0.98
    assert np.median([one.estimate for one in found if not one.reason]) == pytest.approx(share, abs=0.02)


def test_after_several_corpora_the_interval_covers_the_share_of_a_new_one():
    """Each corpus shifts the model's log-odds, as a new topic or site does."""
    random, corpora, labels = np.random.default_rng(0), np.arange(2000) // 400, np.arange(2000) % 2

    def scores(labels, shifts):
        return 1 / (1 + np.exp(-(shifts + random.normal(size=len(labels)) + 2 * labels - 1)))

    covered = []
    for _ in range(300):
        shifts = random.normal(0, 0.3, size=6)
        valid, new = (
            scores(labels, shifts[corpora]),
            ScoreTally(1000, scores(random.random(1000) < 0.3, shifts[5]).sum()),
        )
        both = estimate_share(new, labels, valid, corpora), estimate_share(new, labels, valid)
        covered.append([not one.reason and one.low <= 0.3 <= one.high for one in both])
    by_corpus, poured = np.mean(covered, axis=0)
    assert 0.92 <= by_corpus <= 0.98 and poured < 0.5
    assert "of 5 corpora" in str(estimate_share(new, labels, valid, corpora))


def test_a_wide_interval_is_given_without_a_figure_to_quote():
    wide, narrow = (str(Share(350, 2000, 0.275, 0.0, high)) for high in (0.893, 0.4))
    assert "anything from 0.0% to 89.3%" in wide and "27.5" not in wide
    assert "about 27.5%" in narrow


def test_it_says_why_there_is_no_estimate():
    random = np.random.default_rng(0)
    assert "30 scored posts" in str(simulated(random, 0.3, 29, 500))
    assert "fewer than 20 validation posts" in str(simulated(random, 0.3, 500, 30))
    assert "hardly tells" in str(simulated(random, 0.3, 500, 200, gap=0.05))
    labels = np.arange(200) % 2
    assert "even lower" in str(estimate_share(ScoreTally(500, 5), labels, 0.3 + 0.4 * labels + random.random(200) / 10))


def test_predict_gives_the_share_of_a_file(demo_run, demo_posts, tmp_path):
    posts = [post for post in demo_posts if not post.label][:30] + [post for post in demo_posts if post.label][:10]
    rows = [{"text": post.text, "image": post.pictures[0].path} for post in posts] + [{"text": "", "image": ""}]
    predict = ("predict", "--run", demo_run, "--data", write_csv(tmp_path / "new.csv", rows))
    share = sarc_json(*predict)["share"]
    assert share["posts"] == 40
    assert share["low"] < 0.25 < share["high"] < 0.7
    assert f"about {share['estimate']:.1%}" in sarc(*predict, "--out", "out.csv").stderr
