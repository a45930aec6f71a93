"""The model that comes with the package."""

import html
import json
import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from sarcasm_pipeline import Detector
from sarcasm_pipeline.inference.whole_posts import CLASH
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.locate import READY
from tests.support import BENCHMARKS, sarc, sarc_json, write_csv

SARCASTIC, SINCERE = "Thanks for losing my bag. Great job", "Thanks so much for lending me the book"
# Written by a language model, and not among the training sentences.
STORED = {
    SARCASTIC: 0.774,
    SINCERE: 0.065,
    "I just love finding a parking ticket on my birthday": 0.887,
    "I found a parking ticket on my birthday and it upset me": 0.002,
    "Wow, what a surprise, the printer is jammed. Who could have guessed": 0.692,
    "The printer is jammed. Can someone help?": 0.010,
}
CAPTION = (
    "We left the house at six and took the early bus to the airport. The queue at the desk was short, and we had time "
    "for a coffee. The flight took about three hours, and the children slept for most of it. After landing we walked "
    "to the hall where the luggage comes in, and stood there for a while with the other passengers from our plane."
)


@pytest.fixture(scope="module")
def detector():
    return Detector.from_pretrained()


def test_it_is_small_whole_and_holds_no_post():
    assert sum(path.stat().st_size for path in READY.rglob("*")) <= 30e6
    assert not Run(READY).seen().train.size
    for run in (Run(READY), Run(READY).scene()):
        assert run.record().packed and run.record().cache is None
        assert not [name for name in run.weights() if "neighbours" in name]
        assert not re.search(r'"/|\\\\', (run.path / "run.json").read_text())


def test_its_card_gives_its_threshold():
    assert f"probability {Run(READY).outcome().threshold}" in (READY / "README.md").read_text("utf-8")


@pytest.mark.pretrained
def test_texts_have_their_stored_probabilities(detector):
    assert detector.predict_proba([*STORED]) == pytest.approx([*STORED.values()], abs=0.05)
    assert list(detector.predict([*STORED])) == [1, 0] * 3
    (printed,) = sarc_json("predict", "--text", SARCASTIC)["predictions"]
    assert printed["probability"] == pytest.approx(detector.predict_proba([SARCASTIC])[0], abs=1e-6)


@pytest.mark.pretrained
def test_what_a_platform_adds_changes_no_score(detector):
    post = 'Thanks for "finding" my bag & losing it again'
    wide = post.translate({letter: letter + 0xFEE0 for letter in range(ord("a"), ord("z") + 1)})
    dressed = [post, html.escape(post), f"RT @al: @bo {post} https://t.co/abc", f"<p>{post}</p>\u200b", wide]
    assert len(set(detector.predict_proba(dressed))) == 1


@pytest.mark.pretrained
def test_a_sentence_counts_after_a_long_caption_and_length_alone_does_not(detector):
    sentence = "I just love finding a parking ticket on my birthday"
    after, without = detector.predict_details([f"{CAPTION} {sentence}", f"{CAPTION} " * 10])
    assert (after["label"], after["passage"], without["label"]) == (1, sentence, 0)


@pytest.mark.pretrained
def test_another_language_gets_no_verdict_and_a_context_is_named_as_unread(detector):
    german = ["Der Zug ist schon wieder zu spät, und ich bin nicht froh"]
    assert np.isnan(detector.predict_proba(german)).all() and list(detector.predict(german)) == [-1]
    assert detector.predict_details([SINCERE], context=["Here is the book"])[0]["notes"] == ["context not read"]


@pytest.mark.pretrained
def test_an_authors_own_mark_counts(detector):
    marked = ["The update is really fast /s", "Great service 🙄", "Flight delayed 5 hours 👏👏👏"]
    assert detector.predict([*marked, "tHe CuStOmEr Is AlWaYs RiGhT"]).all()
    assert not detector.predict(["The update is really fast", "Great service", "Flight delayed 5 hours"]).any()


@pytest.mark.pretrained
def test_a_file_is_scored_with_the_words_in_its_pictures(tmp_path):
    meme = Image.new("RGB", (1000, 200), "white")
    ImageDraw.Draw(meme).text((20, 70), SARCASTIC, "black", ImageFont.load_default(48))
    meme.save(tmp_path / "meme.png")
    write_csv(tmp_path / "posts.csv", [{"text": SARCASTIC, "image": ""}, {"text": "", "image": "meme.png"}])
    sarc("predict", "--data", tmp_path / "posts.csv", "--out", tmp_path / "scored.jsonl")
    typed, pictured = map(json.loads, (tmp_path / "scored.jsonl").read_text("utf-8").splitlines())
    assert typed["label"] == 1 and not typed["notes"]
    assert "losing my bag" in pictured["ocr"] and pictured["label"] == 1


@pytest.mark.pretrained
@pytest.mark.skipif(not (BENCHMARKS / "scenes").is_dir(), reason="the scenes are absent; SARC_TEST_DATA names them")
def test_posts_with_pictures_have_their_stored_probabilities(detector):
    """It has learnt from neither photo."""
    storm, sky = (str(BENCHMARKS / "scenes/weather" / name) for name in ("bad/49.jpg", "good/48.jpg"))
    posts = [("lovely weather", picture) for picture in (storm, sky, None)]
    posts += [("Awful weather today, stay safe", storm), (SARCASTIC, sky)]
    scored = detector.predict_details(*map(list, zip(*posts, strict=True)))
    assert [one["probability"] for one in scored] == pytest.approx([0.883, 0.187, 0.187, 0.029, 0.774], abs=0.05)
    assert [one["label"] for one in scored] == [1, 0, 0, 0, 1]
    assert [CLASH in one["notes"] for one in scored] == [True, False, False, False, False]
