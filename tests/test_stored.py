"""Files that earlier releases wrote still open, and give the scores that they gave then."""

import json
import shutil
from pathlib import Path

import pytest

from sarcasm_pipeline import Detector, train
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.store.answers import AnswerLog
from sarcasm_pipeline.store.index import read_cache
from tests.support import ROOT, sarc, sarc_json


def unpack(version):
    """A cache with its encoder, and runs. Gives each run's test probabilities."""
    shutil.unpack_archive(ROOT / "tests" / "stored" / f"format-{version}.zip")
    return json.loads(Path("scores.json").read_text())


@pytest.mark.parametrize(("version", "runs"), [(1, 12), (2, 3), (3, 2), (4, 3)])
def test_stored_runs_score_cached_and_new_posts_as_they_did(version, runs):
    scores = unpack(version)
    posts = [post for post in read_cache(Path("cache/posts.h5")).dataset.posts if post.split == "test"]
    texts = [post.text for post in posts]
    images = [[picture.path for picture in post.pictures] for post in posts] if version >= 3 else None
    more = {name: [getattr(post, name) for post in posts] for name in ("tags", "ocr", "context")}
    assert len(scores) == runs
    for run, expected in scores.items():
        (result,) = sarc_json("eval", "--run", run, "--cache", "cache/posts.h5")["results"]
        cached = read_predictions(Path(result["runs"][0]["predictions"]))
        by_id = dict(zip((post.id for post in posts), expected, strict=True))
        assert len(cached.ids) + sum(result["left_out"].values()) == len(posts) and len(cached.ids) >= 3
        assert list(cached.probabilities) == pytest.approx([by_id[id] for id in cached.ids], abs=5e-3), run
        live = Detector.from_pretrained(run).predict_proba(texts, images, **more)
        assert list(live) == pytest.approx(expected, abs=5e-3), run


@pytest.mark.parametrize(("version", "section"), [(1, "Results"), (2, "Audits"), (3, "Audits"), (4, "Audits")])
def test_stored_features_and_runs_are_reused_and_stored_results_make_a_report(version, section):
    unpack(version)
    flags = ("--encoder", "encoder", "--data", "posts.csv", "--image-source", "tags", "--tokens")
    assert sarc_json("cache", "verify")["ok"] and sarc_json("extract", *flags)["encoded"] == 0
    page = Path(sarc_json("report")["report"]).read_text()
    assert ">Left out</h2>" not in page and f">{section}</h2>" in page
    notes = sarc("eval", "--cache", "cache/posts.h5").stderr
    leaked = version == 3  # That sample's validation posts show pictures of its training posts.
    assert "Following the latest run" in notes
    anew = leaked or version == 2  # That one's run was calibrated in reverse.
    assert ("Reusing" in notes, "Training" in notes) == (not anew, anew)
    assert ("posts of their families are trained on" in notes) == leaked


@pytest.mark.parametrize("version", [1, 3])
def test_a_stored_run_knows_reposts_of_its_posts_and_so_does_one_that_starts_from_it(version):
    run = min(name for name in unpack(version) if "linear" in name)
    learnt = [post for post in read_cache(Path("cache/posts.h5")).dataset.posts if post.split == "train"]
    reposts = [Post(text=f"RT @x: {post.text}!!") for post in learnt]
    started = Run(train("cache/posts.h5", start=run, out="started"))
    Path("cache/posts.h5").rename("elsewhere.h5")
    assert not len(started.seen().incomplete)
    assert Run(Path(run)).seen(read_cache(Path("elsewhere.h5"))).overlap(reposts).relatives.all()
    assert not Run(Path(run)).seen().overlap(reposts).relatives.any()


def test_a_stored_run_that_was_calibrated_in_reverse_is_trained_anew_beside_it():
    unpack(2)
    stored = Path("runs/concat-mlp-robust-ocr")

    def evaluated():
        return Path(sarc_json("eval", "--cache", "cache/posts.h5")["results"][0]["runs"][0]["run"])

    shutil.rmtree(place := evaluated())
    stored.rename(place)  # Where the earlier release would have put it
    anew = evaluated()
    assert Run(place).weights()["calibration"][0] < 0 < Run(anew).weights()["calibration"][0]
    assert anew.name == f"{place.name}-2" and evaluated() == anew


def test_a_stored_correction_of_passages_scores_as_it_did_and_its_starts_output_is_reused():
    for sample in ("4", "4-passages"):
        shutil.unpack_archive(ROOT / "tests" / "stored" / f"format-{sample}.zip")
    scores = json.loads(Path("long/scores.json").read_text())
    assert Detector.from_pretrained("long/adapted").predict_proba([*scores]) == pytest.approx(
        [*scores.values()], abs=5e-3
    )
    notes = sarc("train", "--cache", "long/long.h5", "--from", "long/start", "--out", "long/adapted").stderr
    assert "Reusing" in notes and "lacks" not in notes


def test_a_stored_cache_comes_to_know_its_pictures_by_their_looks():
    unpack(3)
    before = read_cache(Path("cache/posts.h5"))
    assert "Extraction adds that first" in sarc("eval", "--run", "runs/linear-pictures", "--cache", before.path).stderr
    after = read_cache(before.path)
    assert not any(post.picture_hashes for post in before.dataset.posts) and [*after.streams] == [*before.streams]
    assert all(len(post.picture_hashes) == len(post.pictures) for post in after.dataset.posts)


def test_a_stored_label_log_keeps_its_answers_and_how_their_posts_were_drawn():
    unpack(4)
    assert (log := AnswerLog(Path("cache/feed.h5"))).read()
    assert [(one.label, one.drawn) for one in log.answers.values()] == [(1, "random"), (0, "chosen")]
