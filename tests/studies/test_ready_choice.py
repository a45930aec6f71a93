"""Without a head, `train` compares the ready model as it is, that model adapted, and heads of their own."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sarcasm_pipeline import extract, train
from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.posts import Dataset, Picture, Post
from sarcasm_pipeline.metrics import auc
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.locate import READY
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training import choosing
from sarcasm_pipeline.training.choosing import ChosenHead, why_not_ready
from sarcasm_pipeline.training.corpora import Corpora
from sarcasm_pipeline.training.recipe import Choices
from sarcasm_pipeline.training.start import Start
from tests.support import sarc, sarc_json

LABELS = np.arange(400) % 2
SPLITS = ("train", "train", "valid", "test")


def rows(first, count):
    return [
        {"text": f"{('lovely', 'awful')[n % 2]} day {' '.join(str(n))}", "label": n % 2, "split": SPLITS[n // 2 % 4]}
        for n in range(first, first + count)
    ]


@pytest.fixture(scope="module")
def small_model(tmp_path_factory, bert):
    folder = tmp_path_factory.mktemp("ready")
    (corpus,) = extract(rows(100, 40), bert, name="corpus", cache_dir=folder)
    run = train(corpus, "text-only", runs_dir=folder, settings={"epochs": 3})
    sarc("pack", "--run", run, "--out", folder / "packed")
    return folder / "packed"


@pytest.fixture
def cache(small_model, bert, monkeypatch):
    """It has the features that the stand-in for the ready model reads."""
    for module in ("runs.locate", "training.start", "training.train", "training.choosing"):
        monkeypatch.setattr(f"sarcasm_pipeline.{module}.READY", small_model)
    monkeypatch.setattr("sarcasm_pipeline.training.recipe._MOST_EPOCHS", 1)
    return extract(rows(500, 64), bert)[0]


def test_all_three_are_compared_and_the_test_posts_have_no_say(cache, bert, capsys):
    choice = sarc_json("train", "--cache", cache)["choice"]
    scores = {one["head"]: one["auc"] for one in choice["candidates"]}
    assert list(scores) == ["ready", "adapted", "text-only"] and choice["posts"] == 48
    assert {rival: lead[0] for rival, lead in choice["leads"].items()} == {
        rival: scores[choice["head"]] - scores[rival] for rival in scores if rival != choice["head"]
    }
    flipped = [{**row, "label": row["label"] ^ (row["split"] == "test")} for row in rows(500, 64)]
    train(extract(flipped, bert, name="flipped"))
    assert str(ChosenHead(**choice)) in capsys.readouterr().err


@pytest.mark.parametrize(("kept", "starts"), [("ready", False), ("adapted", True), ("text-only", False)])
def test_what_is_chosen_is_kept_and_found_again(cache, small_model, monkeypatch, kept, starts):
    monkeypatch.setattr(choosing, "_cross_validate", lambda *_: ChosenHead(kept, "it is the best"))
    first, again = (sarc_json("train", "--cache", cache, "--out", "mine") for _ in range(2))
    assert (first["reused"], again["reused"], bool(first["start"])) == (False, True, starts)
    assert (Run(Path("mine")).outcome() == Run(small_model).outcome()) == (kept == "ready")
    assert {path.name for path in Path("mine").iterdir()} >= {"model.safetensors", "seen.safetensors", "history.json"}
    (result,) = sarc_json("eval", "--cache", cache)["results"]
    assert Path(result["runs"][0]["run"]).resolve() == Path("mine").resolve()


def test_labels_of_one_class_can_only_adapt(cache, bert):
    (few,) = extract([{**row, "label": 0} for row in rows(500, 16)], bert, name="few")
    assert "Kept the adapted ready model, since it needs the fewest labels" in sarc("train", "--cache", few).stdout


def test_without_a_network_the_heads_are_still_compared(cache, monkeypatch):
    def offline(cache, recipes, device):
        if recipes[0].builds_on:
            raise SarcError("Could not get it from Hugging Face.")
        return cache

    monkeypatch.setattr(choosing, "with_features", offline)
    done = sarc("train", "--cache", cache)
    assert "The head is text-only" in done.stdout and "was not tried" in done.stdout and "Could not get" in done.stderr


def test_the_ready_model_is_not_downloaded_for_posts_that_it_does_not_suit(small_model):
    local = Run(small_model).record().inputs[0].stream
    public = replace(local, fingerprint=replace(local.fingerprint, checkpoint="owner/model"))
    english, ready = Post(text="What a lovely day for a walk"), Start.at(READY)

    def why(posts=(english,), stream=public, choices=Choices(), kind=Cache, name="posts"):  # noqa: B008
        return why_not_ready(ready, choices, kind(Path("a.h5"), Dataset(name, posts), {stream: None}))

    pictured = replace(english, pictures=(Picture("a.jpg"),))
    assert why() == why([pictured], ready.record.served_inputs[0].stream) == why([replace(pictured, ocr="a")]) == ""
    assert "your own" in why(stream=local) and "words in all the pictures" in why([pictured])
    assert "not in English" in why([Post(text="Qué día tan maravilloso para perder el tren otra vez")])
    assert "no words" in why([replace(pictured, text="")]) and "20,001 posts" in why([english] * 20_001)
    assert "one cache" in why(kind=Corpora) and "settings" in why(choices=Choices("paper"))
    assert "benchmark" in why([Post(text="what a lovely day .")], name="mmsd2")


@pytest.mark.parametrize(
    ("signals", "picked", "kept"),
    [
        ((0.5, 1.5, 1.0), 0, "adapted"),
        ((0.5, 1.0, 1.05), 0, "adapted"),
        ((0.5, 1.0, 1.25), 0, "text-only"),
        ((0.5, 1.0, 1.25), 300, "adapted"),
        ((0.5, 1.0, 2.0), 300, "text-only"),
        ((2.5, 1.0, 2.0), 0, "ready"),
    ],
)
def test_the_adapted_model_gives_way_only_to_a_clear_lead(signals, picked, kept):
    noise = np.random.default_rng(0).normal(size=200)  # The same for both classes
    orders = (np.random.default_rng(n).permutation(200) for n in range(6))
    ranks = {}
    for name, signal in zip(("ready", "adapted", "text-only"), signals, strict=True):
        ranks[name] = np.stack([noise[next(orders)], noise[next(orders)] + signal], axis=1).ravel()
    choice = choosing._best(ranks, LABELS, picked)
    rival = "ready" if kept != "ready" else "adapted"
    assert choice.head == kept
    assert f"{100 * (auc(LABELS, ranks[kept]) - auc(LABELS, ranks[rival])):+.1f} against the" in str(choice)
