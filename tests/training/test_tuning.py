"""Tuning an encoder's last blocks from the cache."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from sarcasm_pipeline import Detector, evaluate, extract, train
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import read_predictions
from tests.support import features, make_posts, refusal, sarc, sarc_json, write_csv

QUICK = {"tune_blocks": 2, "epochs": 2, "batch_size": 8, "calibrate": False, "tune_learning_rate": 3e-3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tuning")


@pytest.fixture(scope="module")
def posts(folder):
    """Some have two pictures, and some lack a side."""
    rows = make_posts(folder, 32)
    for number, row in enumerate(rows):
        pictures = [number, *[(number + 8) % 32] * (number % 3 == 0)] * (number % 7 > 0)
        row["image"] = ";".join(str(folder / f"{one}.jpg") for one in pictures)
        row["text"] *= number % 7 != 1
    return rows


@pytest.fixture(scope="module")
def cache(folder, posts, clip):
    return extract(write_csv(folder / "posts.csv", posts), clip, cache_dir=folder / "cache", tune_blocks=2)[0]


def test_the_states_come_from_the_pass_that_gives_the_features(bert, resnet, tmp_path):
    data = write_csv(tmp_path / "posts.csv", make_posts(tmp_path))
    command = ("extract", "--data", data, "--encoder", bert, "--encoder", resnet, "--engine", "torch")
    done = sarc(*command, "--tune-blocks", 1)
    assert done.stderr.index("The states for tuning will take about") < done.stderr.index("Running")
    assert "resnet has no blocks of its own" in done.stderr and "Encoded 48 " in done.stdout
    sarc(*command, "--cache-dir", "plain")
    both, plain = features("cache/posts.h5"), features("plain/posts.h5")
    assert both.keys() - plain.keys() == {"bert:text:below-1"} and np.array_equal(both["bert:text"], plain["bert:text"])
    assert "has only 3 blocks" in refusal(*command, "--tune-blocks", 4)
    lacking = refusal("train", "--head", "linear", "--cache", "cache/posts.h5", "--set", "tune_blocks=2")
    assert "--tune-blocks 2" in lacking
    assert not Run(train("cache/posts.h5", "linear", settings={"epochs": 1})).tunings()


@pytest.mark.parametrize(("head", "more"), [("concat-mlp", {}), ("mmmoe", {"tokens": True, "tune_rank": 2})])
def test_a_tuned_run_scores_new_posts_as_it_scores_cached_ones(cache, posts, head, more):
    run = train(cache, head, settings=QUICK | more, out="run")
    stored = [load_file(path) for path in Run(run).tunings().values()]
    assert len(stored) == 2 and {name.split(".")[0] for of in stored for name in of} == {"-1", "-2"}
    assert all(values.any() for of in stored for name, values in of.items() if name.endswith(".up"))
    cached = read_predictions(Path(evaluate(run, cache)["runs"][0]["predictions"]))
    shutil.move(run, "elsewhere")
    tested = [post for post in posts if post["split"] == "test"]
    detector = Detector.from_pretrained("elsewhere", engine="torch" if more else None)
    assert cached.probabilities.std() > 0.01
    assert np.allclose(detector.predict_proba(tested), cached.probabilities, atol=2e-3)


def test_tuned_blocks_learn_what_the_frozen_ones_do_not_tell(cache):
    settings = {**QUICK, "epochs": 12, "patience": 12, "learning_rate": 1e-9, "input_dropout": 0}
    losses = [epoch["loss"] for epoch in Run(train(cache, "linear", settings=settings)).history()]
    assert losses[-1] < losses[0] / 2


def test_each_seed_tunes_its_own_blocks_and_their_file_is_checked(cache):
    flags = ("--head", "text-only@robust", "--set", "tune_blocks=2", "--epochs", 1, "--seeds", 2)
    flags += ("--set", "batch_size=8")
    (result,) = sarc_json("eval", "--cache", cache, *flags)["results"]
    first, second = (Run(Path(seed["run"])) for seed in result["runs"])
    assert first.tunings().keys() != second.tunings().keys()
    (file,) = first.tunings().values()
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    assert "missing or damaged" in refusal("predict", "--run", first.path, "--text", "a view", status=1)
