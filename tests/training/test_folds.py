from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from sarcasm_pipeline import InputError
from sarcasm_pipeline.core.posts import CHOSEN, Dataset, Post
from sarcasm_pipeline.store.index import Cache, read_cache
from sarcasm_pipeline.training.examples import feed_rows
from sarcasm_pipeline.training.folds import make_folds, out_of_fold
from sarcasm_pipeline.training.recipe import Choices


def cache_of(texts, labels):
    posts = [Post(str(n), text, label, "train") for n, (text, label) in enumerate(zip(texts, labels, strict=True))]
    return Cache(Path("posts.h5"), Dataset("posts", posts), {})


def test_the_test_posts_are_no_part_of_a_folds_feed():
    cache = cache_of([f"post {number}" for number in range(60)], [0, 1] * 30)
    posts = [replace(post, split="test") if int(post.id) >= 48 else post for post in cache.dataset.posts]
    cache, planner = replace(cache, dataset=Dataset("posts", posts)), SimpleNamespace(plan=feed_rows)
    assert all(fold.plan(planner, cache).max() < 48 for fold in make_folds(cache, 3, np.arange(48)))


def test_each_labelled_post_is_tested_once_and_copies_stay_together():
    texts = [f"post {number % 150}" for number in range(200)] + ["no label"]
    labels = np.array([int(number % 10 == 0) for number in range(200)] + [-1])
    folds = make_folds(cache_of(texts, labels.tolist()), 5)
    assert sorted(row for fold in folds for row in fold.test) == list(range(200))
    for fold in folds:
        train, valid, test = ({texts[row] for row in rows} for rows in vars(fold).values())
        assert len(train) + len(valid) + len(test) == len(train | valid | test) == 150
        assert (len(fold.test), labels[fold.test].sum()) == (40, 4) and 20 <= len(fold.valid) <= 26


@pytest.mark.parametrize("originals", [60, 900])
def test_reposts_stay_in_one_fold_and_the_posts_that_stand_for_the_feed_reach_every_fold(originals):
    texts = [
        form.format(n)
        for form in ("a post {}", "RT @x: a post {}", "a post {} http://t.co/b")
        for n in range(originals)
    ]
    cache = cache_of(texts, [number % 2 for number in range(len(texts))])
    posts = [replace(post, drawn=CHOSEN * (row % originals >= 10)) for row, post in enumerate(cache.dataset.posts)]
    for fold in make_folds(replace(cache, dataset=Dataset("posts", posts)), 5):
        assert sum(len(set(rows % originals)) for rows in vars(fold).values()) == originals
        assert sorted(posts[row].label for row in fold.test if not posts[row].picked) == [0, 0, 0, 1, 1, 1]


def test_three_posts_of_a_class_make_three_folds_and_no_more():
    cache = cache_of(map(str, range(20)), [1] * 3 + [0] * 17)
    assert len(make_folds(cache, 3)) == 3
    with pytest.raises(InputError, match="3 sarcastic and 17 other posts"):
        make_folds(cache, 4)


def test_a_folds_labels_have_no_say_in_its_scores_or_threshold(demo_cache):
    cache, recipe = read_cache(demo_cache), Choices().recipe("linear@epochs=3,rare_class=true")
    first = make_folds(cache, 3, np.arange(150))[:1]
    held = set(first[0].test)
    posts = [replace(p, label=1 - p.label) if row in held else p for row, p in enumerate(cache.dataset.posts)]
    flipped = replace(cache, dataset=replace(cache.dataset, posts=posts))
    ours, theirs = (out_of_fold(recipe, one, first, torch.device("cpu")) for one in (cache, flipped))
    assert (ours.probabilities == theirs.probabilities).all() and ours.thresholds[0] == theirs.thresholds[0] != 0.5
    assert ours.measure()["auc"] == pytest.approx(1 - theirs.measure()["auc"])
