"""The model that comes with the package."""

import json
import re

import pytest
from PIL import Image, ImageDraw, ImageFont

from sarcasm_pipeline import Detector
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.locate import READY
from tests.support import sarc, write_csv

# Written by a language model, and not among the training sentences: a sarcastic post, and a sincere one on its topic.
PAIRS = [
    ("Oh good, the train is late again", "The train is late again, so I will miss the start"),
    ("I just love finding a parking ticket on my birthday", "I found a parking ticket on my birthday and it upset me"),
    ("Wow, what a surprise, the printer is jammed. Who could have guessed", "The printer is jammed. Can someone help?"),
    ("Thanks so much for spoiling the ending, really appreciate it", "Thanks so much for lending me the book"),
]


def test_it_is_small_whole_and_holds_no_post():
    run = Run(READY)
    assert sum(path.stat().st_size for path in READY.iterdir()) <= 30e6
    assert run.record().packed and run.record().cache is None
    assert not run.seen().train.size
    assert not [name for name in run.weights() if "neighbours" in name]
    assert not re.search(r'"/|\\\\', (READY / "run.json").read_text())


def test_its_card_gives_its_threshold():
    assert f"probability {Run(READY).outcome().threshold}" in (READY / "README.md").read_text("utf-8")


@pytest.mark.pretrained
def test_it_scores_texts_pictures_and_files_without_a_run(tmp_path):
    detector = Detector.from_pretrained()
    sarcastic, sincere = (detector.predict_proba(list(texts)) for texts in zip(*PAIRS, strict=True))
    assert all(sarcastic > detector.threshold) and all(sincere < detector.threshold)

    meme = Image.new("RGB", (900, 200), "white")
    ImageDraw.Draw(meme).text((20, 70), PAIRS[0][0], "black", ImageFont.load_default(48))
    meme.save(tmp_path / "meme.png")
    rows = [(PAIRS[0][0], ""), ("", "meme.png"), ("Der Zug ist schon wieder zu spät, und ich bin nicht froh", "")]
    write_csv(tmp_path / "posts.csv", [{"text": text, "image": image} for text, image in rows])
    sarc("predict", "--data", tmp_path / "posts.csv", "--out", tmp_path / "scored.jsonl")
    typed, pictured, german = map(json.loads, (tmp_path / "scored.jsonl").read_text("utf-8").splitlines())
    assert typed["probability"] == pytest.approx(sarcastic[0], abs=2e-3) and not typed["notes"]
    assert "train is late" in pictured["ocr"] and pictured["label"] == 1
    assert "English" in " ".join(german["notes"])
