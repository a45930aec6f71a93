import pytest
from PIL import Image
from scipy.special import logit

from sarcasm_pipeline import Detector
from tests.support import assert_explains_the_demo, sarc, sarc_json


def test_the_mood_word_ranks_first_and_the_scene_above_the_background(demo_run, demo_cache):
    assert_explains_the_demo(demo_run, demo_cache.parent.parent, posts=24)


def test_an_effect_is_what_the_score_loses_without_that_part(demo_run, demo_posts):
    picture = demo_posts[0].pictures[0].path
    explained = sarc_json("explain", "--run", demo_run, "--text", "such a lovely view", "--image", picture)
    texts = ["such a lovely view", "such a view", None, "such a lovely view"]
    whole, *without = logit(Detector.from_pretrained(demo_run).predict_proba(texts, [picture] * 3 + [None]))
    effects = [explained["words"][2]["effect"], explained["sides"]["text"], explained["sides"]["image"]]
    assert effects == pytest.approx([whole - one for one in without], abs=0.02)
    assert list(explained["gates"]) == ["text_self", "image_self", "text_guided", "image_guided"]
    assert sum(explained["gates"].values()) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("size", [None, (1, 1), (1500, 900)])
def test_it_prints_and_draws_any_post(demo_run, size):
    if size:
        Image.new("RGB", size, "teal").save("post.png")
    flags = ("--text", "[bold]lovely $\\x$ \x1b[2J", *(("--image", "post.png") if size else ()), "--out", "why.png")
    shown = sarc("explain", "--run", demo_run, *flags).stdout
    assert "[bold]lovely" in shown and "\x1b" not in shown and ("Picture regions" in shown) == bool(size)
    assert Image.open("why.png").width == (1300 if size else 650)
