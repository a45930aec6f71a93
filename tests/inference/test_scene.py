"""A run with a scene run inside it, as the ready model is. The demo's MM-MoE stands in for the one that sees."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sarcasm_pipeline import Detector, train
from sarcasm_pipeline.inference.whole_posts import CLASH, clash_probability
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import read_predictions
from tests.support import sarc, sarc_json


@pytest.fixture
def run(demo_cache, demo_run):
    settings = {"epochs": 1, "calibrate": False}
    run = Run(train(demo_cache, "text-only", out="run", settings=settings, roles={"text": "bert"}).resolve())
    shutil.copytree(demo_run, run.path / "scene")
    record = run.record()
    outcome = replace(record.outcome, threshold=0.9)
    run.write_record(replace(record, whole_posts=True, has_scene=True, outcome=outcome))
    return run.path


def parts(posts):
    return [post.text for post in posts], [post.pictures[0].path for post in posts]


def test_a_clash_flags_a_post_and_any_other_picture_changes_nothing(run, demo_run, demo_posts):
    detector, (texts, pictures) = Detector.from_pretrained(run), parts(demo_posts[:40])
    clashes, alone = Detector.from_pretrained(demo_run).predict(texts, pictures) == 1, detector.predict_proba(texts)
    scored = detector.predict_details(texts, pictures)
    assert 5 < clashes.sum() < len(texts) - 5 and alone.max() < detector.threshold
    assert [one["label"] == 1 for one in scored] == [CLASH in one["notes"] for one in scored] == clashes.tolist()
    assert np.array([one["probability"] for one in scored])[~clashes] == pytest.approx(alone[~clashes])

    text, picture = texts[clashes.argmax()], pictures[clashes.argmax()]
    explained = detector.explain(text, picture)
    assert explained["sides"]["image"] > 0 and np.shape(explained["regions"]) == (1, 4, 4)
    assert CLASH in sarc("explain", "--run", run, "--text", text, "--image", picture).stdout


def test_words_that_are_sarcastic_alone_stay_so(run, demo_posts):
    texts, pictures = parts(demo_posts[:8])
    assert Detector.from_pretrained(run).predict([f"{text} /s" for text in texts], pictures).all()


def test_a_post_without_a_picture_opens_nothing_for_pictures(run):
    before = Detector.from_pretrained(run).predict_proba(["a lovely day"])
    shutil.rmtree(run / "scene")
    assert Detector.from_pretrained(run).predict_proba(["a lovely day"]) == before


def test_a_run_that_starts_from_it_and_its_pack_read_as_it_does_also_in_eval(run, demo_cache, demo_posts):
    adapted = train(demo_cache, start=run, out="adapted")
    shutil.rmtree(run)
    sarc("pack", "--run", adapted, "--out", "packed", "--no-onnx")
    assert "does not see the scene" not in Path("packed/README.md").read_text("utf-8")
    (result,) = sarc_json("eval", "--run", adapted, "--cache", demo_cache)["results"]
    evaluated = read_predictions(Path(result["runs"][0]["predictions"]))
    texts, pictures = parts([post for post in demo_posts if post.id in evaluated.ids][:30])
    encoders = [one.stream.source for one in Run(adapted).record().inputs]
    for folder in (adapted, "packed"):
        detector = Detector.from_pretrained(folder, encoders=encoders)
        scored = detector.predict_details(texts, pictures)
        assert any(CLASH in one["notes"] for one in scored)
        assert [one["probability"] for one in scored] == pytest.approx(evaluated.probabilities[:30], abs=1e-3)
    assert detector.predict_details([f"{texts[0]}, and so on and so on. " * 12])[0]["passage"]


def test_eval_of_an_average_with_another_run_is_as_predict(run, demo_run, demo_cache, demo_posts):
    (result,) = sarc_json("eval", "--run", run, "--run", demo_run, "--cache", demo_cache)["results"]
    evaluated = read_predictions(Path(result["runs"][0]["predictions"]))
    texts, pictures = parts([post for post in demo_posts if post.id in evaluated.ids][:30])
    scored = Detector.from_pretrained([run, demo_run]).predict_proba(texts, pictures)
    assert scored == pytest.approx(evaluated.probabilities[:30], abs=1e-3)


def test_a_clash_counts_from_its_own_threshold_and_grows_with_its_probability():
    low, at, high = (clash_probability(clash, 0.6, 0.3) for clash in (0.59, 0.6, 0.9))
    assert low == 0 and at == pytest.approx(0.3) and at < high < 1
