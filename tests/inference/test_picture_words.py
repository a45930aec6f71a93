"""The real reader is slow, so most of these know a picture's words by its colour."""

import csv
import socket
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from sarcasm_pipeline import Detector, train
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders import ocr
from sarcasm_pipeline.encoders.ocr import PictureReader
from sarcasm_pipeline.runs.folder import Run
from tests.memes import WORDS, extract, picture
from tests.support import refusal, sarc, sarc_json, write_csv

CACHE = Path("cache/posts.h5")


def words_run(bert, memes, monkeypatch):
    """A run on texts, made to read the picture's words with them."""
    extract(bert, [row | {"text": WORDS[row["label"]]} for row in memes])
    run = Run(Path(train(CACHE, "text-only", settings={"epochs": 2, "calibrate": False})))
    inputs = [replace(one, stream=replace(one.stream, view=View.WORDS)) for one in run.record().inputs]
    record = replace(run.record(), inputs=inputs, language="en")
    monkeypatch.setattr(Run, "record", lambda run: record)
    return run.path


@pytest.mark.parametrize(("found", "words"), [(("A",), ""), (("84",), ""), (("LOL",), "LOL"), (("I", "am"), "I am")])
def test_a_stray_character_or_two_are_no_words(found, words, monkeypatch):
    monkeypatch.setattr(ocr, "_load", lambda: lambda picture: SimpleNamespace(txts=found))
    assert PictureReader().read(Image.new("RGB", (8, 8))) == words


def test_the_real_reader_is_silent_and_offline(capfd, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("It asked the network."))
    page, reader = Image.new("RGB", (320, 320), "white"), PictureReader()
    ImageDraw.Draw(page).text((20, 100), "What a lovely\nMonday", "black", font_size=36)
    assert reader.read(page) == "What a lovely Monday"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("size", [(1, 1), (4000, 3), (1, 60_000), (3000, 2000), (640, 480)])
def test_a_picture_of_any_shape_takes_bounded_memory(size):
    width, height = ocr._bounded(Image.new("RGB", size)).size
    assert width * height < 2_010_000
    assert max(width, height) < 4.01 * min(width, height)
    assert (width, height) == size or max(size) > 1000


def test_a_run_reads_a_new_posts_picture(bert, memes, read, monkeypatch):
    run = words_run(bert, memes, monkeypatch)
    predict, detector = ("predict", "--run", run), Detector.from_pretrained(run)
    alone, joined = detector.predict_proba([WORDS[1], f"such a walk | {WORDS[1]}"])
    assert detector.predict_proba([None, "such a walk"], [picture(1)] * 2) == pytest.approx([alone, joined])
    assert len(set(read)) == 1
    assert f"In the picture: {WORDS[1]}" in sarc(*predict, "--image", picture(1)).stdout
    assert "does not see the scene" in refusal(*predict, "--image", picture(2))

    memes[0]["ocr"], memes[2]["image"], memes[3]["image"] = "given", picture(2), "gone.png"
    memes[4] |= {"text": "Der Zug ist schon wieder zu spät", "image": ""}
    sarc(*predict, "--data", write_csv(Path("new.csv"), memes[:5]), "--out", "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["ocr"] for row in rows] == ["given", WORDS[1], "", "", ""]
    assert rows[1]["notes"] == "picture read for its words only"
    assert rows[2]["notes"] == "no words found in the picture"
    assert "gone.png cannot be read" in rows[3]["error"]
    assert "not in English" in rows[4]["notes"]

    explained = sarc_json("explain", "--run", run, "--text", "such a walk", "--image", picture(1), "--out", "map.png")
    odds = [
        np.log(p / (1 - p)) for p in (joined, alone, *detector.predict_proba(["such a walk", "such a walk | view"]))
    ]
    assert explained["sides"] == pytest.approx({"text": odds[0] - odds[1], "image": odds[0] - odds[2]}, abs=2e-3)
    assert [one["word"] for key in ("words", "ocr_words") for one in explained[key]] == [
        *["such", "a", "walk"],
        *WORDS[1].split(),
    ]
    assert explained["ocr_words"][0]["effect"] == pytest.approx(odds[0] - odds[3], abs=2e-3)


def test_a_run_on_tags_and_given_words_needs_no_picture_file(bert, memes, read):
    extract(bert, [row | {"image_tags": "walk"} for row in memes], "--read-pictures", "--image-source", "tags")
    detector = Detector.from_pretrained(train(CACHE, "concat-mlp", settings={"epochs": 2, "ocr": True}))
    found = detector.predict_proba(["day"] * 3, ["gone.png", picture(2), picture(1)], tags=["walk"] * 3)
    given = detector.predict_proba(["day"] * 3, tags=["walk"] * 3, ocr=[None, None, WORDS[1]])
    assert found == pytest.approx(given)
