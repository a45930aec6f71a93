"""What every head must do, on pooled and on token features."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sarcasm_pipeline import Detector
from sarcasm_pipeline.heads.inputs import Padded
from sarcasm_pipeline.heads.model import load_model
from sarcasm_pipeline.heads.registry import HEADS, find_head
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.store.index import read_cache
from sarcasm_pipeline.training.examples import load_examples, predict
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.train import Workspace, train_run

CPU = torch.device("cpu")
CUDA = torch.cuda.is_available()  # Then training ran in fp16, and these checks run in fp32.
VARIANTS = [(name, kind) for name, head in HEADS.items() for kind in head.reads]


@pytest.fixture(scope="module", params=VARIANTS, ids="-".join)
def trained(request, demo_cache, tmp_path_factory):
    """A run on the demo posts, its model as loaded from disk, and its validation and test posts."""
    name, kind = request.param
    settings = {"tokens": kind == "tokens", "epochs": 12, "patience": 12, "batch_size": 32, "learning_rate": 3e-3}
    small = {"hidden": 32} if hasattr(HEADS[name].settings_type, "hidden") else {}
    recipe = Recipe(
        find_head(name),
        overrides={**settings, **small, "input_dropout": 0},
        roles={"text": "bert"} if "text" in HEADS[name].roles else {},
    )
    cache = read_cache(demo_cache)
    run = train_run(recipe.plan(cache), 0, Workspace(tmp_path_factory.mktemp("runs"))).run
    return run, load_model(run, CPU), *load_examples(cache, run.record().inputs, ["valid", "test"], CPU)


@torch.no_grad()
def test_a_score_is_the_same_alone_in_a_batch_and_shuffled(trained):
    _, model, _, test = trained
    rows, shuffled = np.arange(24), np.random.default_rng(0).permutation(24)
    together = model(test.take(rows)).logits
    assert together.std() > 1e-3
    alone = torch.cat([model(test.take(rows[[row]])).logits for row in rows])
    torch.testing.assert_close(alone, together, rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(model(test.take(shuffled)).logits, together[shuffled], rtol=1e-4, atol=1e-5)


@torch.no_grad()
def test_a_score_ignores_how_much_padding_there_is_and_what_it_holds(trained):
    _, model, _, test = trained
    batch = model.batch(test.take(np.arange(8)))
    padded = dict(batch)
    for role, features in batch.items():
        if features.tokens is not None:
            mask = torch.nn.functional.pad(features.mask, (0, 5))
            tokens = torch.nn.functional.pad(features.tokens, (0, 0, 0, 5)).masked_fill(~mask[..., None], 7.0)
            padded[role] = replace(features, tokens=tokens, mask=mask)
    torch.testing.assert_close(model.head(padded).logits, model.head(batch).logits, rtol=1e-4, atol=1e-5)


def test_a_loaded_run_gives_the_scores_that_training_saved(trained):
    run, model, valid, _ = trained
    saved = read_predictions(next((run.path / "predictions").glob("*-valid-*.jsonl")))
    assert saved.ids == valid.ids
    np.testing.assert_allclose(predict(model, valid).probabilities, saved.probabilities, atol=1e-2 * CUDA)


def test_live_predictions_equal_cached_ones(trained, demo_cache):
    run, model, _, test = trained
    posts = [post for post in read_cache(demo_cache).dataset.posts if post.split == "test"][:12]
    live = Detector.from_pretrained(run.path).predict_proba(
        [p.text for p in posts], [p.pictures[0].path for p in posts]
    )
    np.testing.assert_allclose(live, predict(model, test).probabilities[:12], atol=1e-2 if CUDA else 1e-3)


def test_it_learns_the_demo_posts_exactly_if_it_can_relate_the_sides(trained):
    run, model, _, test = trained
    accuracy = ((predict(model, test).probabilities >= 0.5) == test.labels).mean()
    if len(model.head.roles) == 1:
        assert accuracy < 0.62
    elif run.record().head == "linear":  # A sum of the sides gets at most three of the four cases right.
        assert accuracy < 0.8
    else:
        assert accuracy >= 0.9


def test_no_parameter_is_unused_and_one_post_without_sides_trains(trained):
    _, model, _, test = trained
    rows = np.arange(8)
    model.zero_grad()
    model.loss(test.take(rows), test.targets(rows, CPU)).backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []
    nothing = [Padded(one.values, one.mask & False) for one in test.take(rows[:1])]
    model.loss(nothing, test.targets(rows[:1], CPU)).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
