"""Files that earlier releases wrote still open, and give the scores that they gave then."""

import json
import shutil
from pathlib import Path

import pytest

from sarcasm_pipeline import Detector
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.store.index import read_cache
from tests.support import ROOT, sarc, sarc_json


@pytest.fixture(params=["format-1.zip"])
def scores(request):
    """Unpacks a cache with tokens, its encoder, and a run of each head. Gives each run's test probabilities."""
    shutil.unpack_archive(ROOT / "tests" / "stored" / request.param)
    return json.loads(Path("scores.json").read_text())


def test_stored_runs_score_cached_and_new_posts_as_they_did(scores):
    posts = [post for post in read_cache(Path("cache/posts.h5")).dataset.posts if post.split == "test"]
    assert len(scores) == 12
    for run, expected in scores.items():
        (result,) = sarc_json("eval", "--run", run, "--cache", "cache/posts.h5")["results"]
        cached = read_predictions(Path(result["runs"][0]["predictions"])).probabilities
        live = Detector.from_pretrained(run).predict_proba([p.text for p in posts], tags=[p.tags for p in posts])
        assert [*cached, *live] == pytest.approx(expected * 2, abs=5e-3), run


def test_a_stored_cache_is_reused_and_stored_results_make_a_report(scores):
    flags = ("--encoder", "encoder", "--data", "posts.csv", "--image-source", "tags", "--tokens")
    assert sarc_json("extract", *flags)["encoded"] == 0
    assert "Left out" not in Path(sarc_json("report")["report"]).read_text()
    assert "Following the latest run: multiview-clip" in sarc("eval", "--cache", "cache/posts.h5").stderr
