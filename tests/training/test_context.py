"""The post that a post replies to reaches every head that reads text; unlabelled posts reach none."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from sarcasm_pipeline.core.posts import NO_LABEL, UNLABELLED
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.extraction.extract import Request, add_streams, extract
from sarcasm_pipeline.heads.model import Model
from sarcasm_pipeline.heads.registry import HEADS, find_head
from sarcasm_pipeline.report.cards import confident_mistakes
from sarcasm_pipeline.runs.predictions import Predictions
from sarcasm_pipeline.store.index import read_cache, write_cache
from sarcasm_pipeline.training.examples import load_examples
from sarcasm_pipeline.training.recipe import Recipe
from tests.support import make_posts, refusal, sarc, sarc_json, write_csv

READERS = [(name, kind) for name, head in HEADS.items() if "text" in head.roles for kind in head.reads]


def rewritten(cache, name, change):
    dataset = replace(cache.dataset, name=name, posts=[change(n, post) for n, post in enumerate(cache.dataset.posts)])
    write_cache(changed := replace(cache, path=cache.path.with_name(f"{name}.h5"), dataset=dataset))
    return read_cache(changed.path)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, bert, resnet, clip):
    folder = tmp_path_factory.mktemp("context")
    posts = write_csv(folder / "posts.csv", make_posts(folder, 48))
    request = Request([str(clip), str(bert), str(resnet)], posts, cache_dir=folder / "cache", tokens=True)
    return read_cache(extract(request).caches[0])


@pytest.fixture(scope="module")
def threads(plain):
    """The context tells the label, and the first post has none."""
    words = ("awful day", "such a lovely view")
    cache = rewritten(plain, "threads", lambda n, post: replace(post, context=words[post.label] * bool(n)))
    return add_streams(cache, [replace(one, view=View.CONTEXT) for one in cache.streams if one.view == View.TEXT])


def model_and_batch(cache, head, kind):
    plan = Recipe(find_head(head), overrides={"tokens": kind == "tokens", "context": True}).plan(cache)
    (examples,) = load_examples(cache, plan.record.inputs, ["train"], torch.device("cpu"))
    torch.manual_seed(0)
    return Model(HEADS[head], plan.record.inputs, plan.settings).eval(), plan.record.inputs, examples


@pytest.mark.parametrize(("head", "kind"), READERS)
def test_context_moves_the_score_of_its_own_post_alone(threads, head, kind):
    model, inputs, examples = model_and_batch(threads, head, kind)
    stored = examples.take(np.arange(6))
    without = [
        replace(one, mask=one.mask & False) if of.role == "context" else one
        for one, of in zip(stored, inputs, strict=True)
    ]
    logits = model.score(stored).logits
    assert ((logits - model.score(without).logits).abs() > 1e-6).tolist() == [False, *[True] * 5]
    alone = torch.cat([model.score(examples.take(np.array([row]))).logits for row in range(6)])
    torch.testing.assert_close(alone, logits, atol=1e-5, rtol=1e-4)


def test_context_lengthens_the_pooled_text_and_follows_its_tokens(threads):
    model, _, examples = model_and_batch(threads, "textcnn", "tokens")
    pooled, tokens, context_pooled, context_tokens = stored = examples.take(np.arange(6))
    text = model.batch(stored)["text"]
    assert torch.equal(text.pooled[1:], torch.cat([pooled.values, context_pooled.values], 2)[1:, 0].float())
    assert not text.pooled[0, pooled.values.shape[2] :].any()
    for post in range(6):
        real = torch.cat([one.values[post][one.mask[post]] for one in (tokens, context_tokens)]).float()
        assert torch.equal(text.tokens[post, : len(real)], real) and not text.tokens[post, len(real) :].any()
        assert text.mask[post].tolist() == [place < len(real) for place in range(text.mask.shape[1])]


def test_context_is_read_on_request_and_is_learnt(threads, plain):
    flags = ("--cache", threads.path, "--head", "linear", "--epochs", 30, "--set", "lr=0.01")
    (result,) = sarc_json("eval", *flags, "--set", "context=true")["results"]
    assert result["encoders"]["context"] == "clip" and result["auc"] == 1
    without = sarc("train", *flags, "--out", "run")
    assert "only with --set context=true" in without.stderr and "context" not in sarc_json("info", "run")["encoders"]
    assert "reads no text" in refusal("train", "--head", "image-only", "--cache", threads.path, "--set", "context=true")
    assert "leave out --set context" in refusal(
        "train", "--head", "linear", "--cache", plain.path, "--set", "context=true"
    )


def test_a_reports_card_has_the_context_and_every_picture(threads):
    first, second = threads.dataset.posts[:2]
    post = replace(second, pictures=first.pictures + second.pictures)
    wrong = Predictions([post.id], np.array([1]), np.array([0.1]), {}, np.zeros((1, 1)))
    (card,) = confident_mistakes("", [wrong], [post]).posts
    assert card.context == "such a lovely view" and len(set(card.picture_urls)) == 2


def test_unlabelled_posts_are_counted_and_left_out(plain):
    def unlabelled(post):
        return replace(post, label=NO_LABEL, split=UNLABELLED)

    some = rewritten(plain, "some", lambda n, post: unlabelled(post) if n < 8 else post).path
    assert sarc_json("info", some)["unlabelled"] == 8 and "unlabelled" in sarc("info", some).stdout
    assert (
        "the 8 unlabelled posts"
        in sarc("train", "--head", "linear", "--cache", some, "--epochs", 1, "--out", "run").stderr
    )
    assert sarc_json("info", "run")["counts"]["train"] == {"posts": 20, "sarcastic": 10}
    audit = sarc_json("audit", "--cache", some)
    assert (audit["posts"], audit["unlabelled"]) == (40, 8) and audit["wrong_labels"]
    none = rewritten(plain, "none", lambda n, post: unlabelled(post)).path
    for command in (
        ("train", "--head", "linear"),
        ("eval", "--head", "linear"),
        ("eval", "--run", Path("run")),
        ("audit",),
    ):
        assert "None of the 48 posts" in refusal(*command, "--cache", none)
