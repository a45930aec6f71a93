"""Each fault, in real processes, ends in the right result or in one message, with finished work kept."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import h5py
import numpy as np
import pytest

from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.store.index import read_cache
from tests.process import Sarc
from tests.support import features, sarc, sarc_json, write_csv

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")

CACHE = Path("cache/posts.h5")
SHARD = "shards/*/*.h5"
TRAIN = ("train", "--head", "mmmoe", "--cache", CACHE, "--epochs", 3, "--set", "hidden=8", "--out")


@pytest.fixture
def extract(posts, clip):
    """24 pictures, then 24 texts, in four shards."""
    return "extract", "--encoder", clip, "--data", posts


@pytest.fixture
def cached(extract):
    assert Sarc(*extract).finish() == 0


def assert_whole(extract):
    assert sarc_json("cache", "verify")["ok"]
    sarc(*extract, "--cache-dir", "unbroken")
    found = features(CACHE)
    for name, values in features("unbroken/posts.h5").items():
        np.testing.assert_allclose(found[name], values, rtol=2e-3, atol=1e-3)


def assert_trains_as_if_unharmed(run):
    assert Sarc(*TRAIN, "unharmed").finish() == 0
    assert Run(Path(run)).outcome() == Run(Path("unharmed")).outcome()


@pytest.mark.parametrize(("file", "number", "kept"), [(SHARD, 1, 0), (SHARD, 4, 36), ("posts.h5", 1, 48)])
def test_kill_9_during_extraction(extract, file, number, kept):
    assert Sarc(*extract, pause=(file, number)).finish(signal.SIGKILL) == -signal.SIGKILL
    (leftover,) = Path("cache").rglob("*.tmp")
    os.truncate(leftover, leftover.stat().st_size // 2)
    assert sarc_json(*extract)["reused"] == kept
    assert sarc_json("cache", "prune", "--yes")["removed"] == [str(leftover)]
    assert not list(Path("cache").glob("*.lease"))
    assert_whole(extract)


def test_kill_9_during_an_index_update_leaves_the_old_index(extract, cached, bert, posts):
    before, more = CACHE.read_bytes(), ("extract", "--encoder", bert, "--data", posts)
    Sarc(*more, pause=("posts.h5", 1)).finish(signal.SIGKILL)
    assert CACHE.read_bytes() == before
    assert sarc_json(*more)["encoded"] == 0 and len(features(CACHE)) == 3


@pytest.mark.parametrize(
    ("file", "number", "sent"),
    [
        ("checkpoint.safetensors", 2, signal.SIGKILL),
        ("history.json", 2, signal.SIGKILL),
        ("run.json", 2, signal.SIGKILL),
        ("checkpoint.safetensors", 2, signal.SIGINT),
    ],
)
def test_kill_9_or_ctrl_c_during_a_checkpoint(cached, file, number, sent):
    assert Sarc(*TRAIN, "run", pause=(file, number)).finish(sent) == {signal.SIGKILL: -9, signal.SIGINT: 1}[sent]
    first_epoch = Run(Path("run")).history()[0]
    assert (again := Sarc(*TRAIN, "run")).finish() == 0 and "Resuming" in again.errors
    assert Run(Path("run")).history()[0] == first_epoch and not list(Path("run").glob("*.tmp"))
    assert_trains_as_if_unharmed("run")


def test_ctrl_c_during_extraction(extract):
    assert (stopped := Sarc(*extract, pause=(SHARD, 2))).finish(signal.SIGINT) == 1
    assert "Interrupted. Finished features and runs are kept" in stopped.errors and not list(
        Path("cache").rglob("*.tmp")
    )
    assert sarc_json(*extract)["reused"] == 12
    assert_whole(extract)


@pytest.mark.parametrize(("room", "kept"), [(3000, 0), (12000, 48)], ids=["at a shard", "at the index"])
def test_a_full_disk_during_extraction(extract, room, kept):
    assert (full := Sarc(*extract, largest_file=room)).finish() == 1
    assert "Finished work is kept" in full.errors and not list(Path("cache").rglob("*.tmp"))
    assert sarc_json(*extract)["reused"] == kept
    assert_whole(extract)


def test_a_full_disk_during_training(cached):
    assert (full := Sarc(*TRAIN, "run", largest_file=20000)).finish() == 1 and "Finished work is kept" in full.errors
    assert Sarc(*TRAIN, "run").finish() == 0
    assert_trains_as_if_unharmed("run")


def test_a_read_only_cache_still_trains(extract, cached):
    for path in (Path("cache"), *Path("cache").rglob("*")):
        path.chmod(0o555)
    assert (refused := Sarc(*extract, unprivileged=True)).finish() == 1 and "Permission denied" in refused.errors
    assert Sarc(*TRAIN, "run", unprivileged=True).finish() == 0
    assert Sarc("cache", "verify", unprivileged=True).finish() == 0
    assert_trains_as_if_unharmed("run")


def test_a_read_only_run_is_scored(cached):
    assert Sarc(*TRAIN, "runs/run").finish() == 0
    for path in (Path("runs"), *Path("runs").rglob("*")):
        path.chmod(0o555)
    command = ("eval", "--run", "runs/run", "--cache", CACHE)
    for runs, stored in (("runs", False), ("others", True)):
        done = Sarc(*command, "--runs-dir", runs, "--json", unprivileged=True)
        assert done.finish() == 0 and "read-only" in done.errors and Path(runs, "results").exists() == stored
    assert sarc_json("report", "--runs-dir", "others")["tables"]
    assert done.document["results"][0]["auc"] == sarc_json(*command)["results"][0]["auc"]


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_full_disk_under_standard_output(cached, flags):
    command = [sys.executable, "-m", "sarcasm_pipeline", "info", CACHE, *flags]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr and len(done.stderr.splitlines()) == 1


def test_an_error_cannot_steer_the_terminal():
    errors = sarc("info", "a\x1b]0;b\x07\r.h5", status=2).stderr
    assert "a\ufffd]0;b\ufffd\ufffd.h5" in errors


@pytest.mark.parametrize("command", [(*TRAIN, "run"), ("eval", *TRAIN[1:-1], "--seeds", 2)], ids=["train", "eval"])
def test_pruning_beside_a_training_whose_index_is_replaced(extract, cached, rows, posts, command):
    training = Sarc(*command, "--memory", 0, pause=("checkpoint.safetensors", 1))
    write_csv(posts, [{**row, "text": f"new {row['text']}"} for row in rows])
    sarc(*extract)
    assert not sarc_json("cache", "prune", "--yes")["removed"] and training.finish() == 0
    assert len(sarc_json("cache", "prune", "--yes")["removed"]) == 2 and not list(Path("cache").glob("*.lease"))


def test_two_extractions_into_one_cache_at_once(extract, posts, bert):
    first = Sarc(*extract, pause=(SHARD, 2))
    second = Sarc(*extract, "--encoder", bert, pause=(SHARD, 3))
    assert (second.finish(), first.finish()) == (0, 0)
    assert sorted(features(CACHE)) == ["bert:text", "clip:pixels", "clip:text"]
    assert_whole((*extract, "--encoder", bert))


def test_an_extraction_of_texts_keeps_the_pictures_that_another_has_just_added(posts, bert, resnet):
    texts = Sarc("extract", "--encoder", bert, "--data", posts, pause=(SHARD, 2))
    assert Sarc("extract", "--encoder", resnet, "--data", posts).finish() == texts.finish() == 0
    assert sorted(features(CACHE)) == ["bert:text", "resnet:pixels"]
    assert all(post.picture_key for post in read_cache(CACHE).dataset.posts)


def test_training_while_another_process_extracts(cached, rows, posts, bert):
    assert Sarc(*TRAIN, "before").finish() == 0
    training = Sarc(*TRAIN, "run", "--memory", 0, pause=("checkpoint.safetensors", 1))
    write_csv(posts, [{**row, "text": f"new {row['text']}"} for row in rows])
    extraction = Sarc("extract", "--encoder", bert, "--data", posts, pause=(SHARD, 2))
    assert (extraction.finish(), training.finish()) == (0, 0)
    assert Run(Path("run")).outcome() == Run(Path("before")).outcome()


def test_pruning_beside_a_running_extraction(extract, posts, bert):
    Sarc("extract", "--encoder", bert, "--data", posts, pause=(SHARD, 2)).finish(signal.SIGKILL)
    abandoned = [str(path) for path in sorted(Path("cache").glob("shards/*/*"))]
    running = Sarc(*extract, pause=("posts.h5", 1))
    pruned = sarc_json("cache", "prune", "--yes")
    assert pruned["extraction_running"] and pruned["removed"] == abandoned and len(abandoned) == 2
    assert running.finish() == 0
    assert_whole(extract)


@pytest.mark.parametrize("harm", ["deleted", "truncated", "flipped"])
def test_a_harmed_shard(extract, cached, harm):
    shard = min(Path("cache").glob(SHARD))
    data = bytearray(shard.read_bytes())
    data[-1] ^= 1
    shard.unlink() if harm == "deleted" else shard.write_bytes(data[:900] if harm == "truncated" else data)
    assert (refused := Sarc(*TRAIN, "run")).finish() == 1
    assert shard.name in refused.errors and "sarc extract" in refused.errors
    assert sarc_json(*extract)["encoded"] == 12 and Sarc(*TRAIN, "run").finish() == 0
    assert_whole(extract)


def test_a_moved_cache_folder(extract, cached):
    shutil.copytree("cache", "far/away")
    shutil.move("cache", "gone")
    assert Sarc(*("far/away/posts.h5" if word == CACHE else word for word in TRAIN), "run").finish() == 0
    assert sarc_json(*extract, "--cache-dir", "far/away")["encoded"] == 0
    shutil.move("gone", "cache")
    assert_trains_as_if_unharmed("run")


def test_a_newer_format_is_refused_and_left_as_it_is(extract, cached):
    assert Sarc(*TRAIN, "run").finish() == 0
    record = Path("run/run.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 99}))
    assert (refused := Sarc(*TRAIN, "run")).finish() == 2 and "Upgrade sarc" in refused.errors
    with h5py.File(CACHE, "r+") as file:
        file.attrs["version"] = 99
    before = {path: path.read_bytes() for path in (record, *Path("cache").rglob("*.h5"))}
    for command in (extract, (*TRAIN, "other"), ("cache", "prune", "--yes")):
        assert (refused := Sarc(*command)).finish() == 2 and "Upgrade sarc" in refused.errors
    assert {path: path.read_bytes() for path in before} == before


def test_a_loss_that_turns_nan_keeps_the_runs_before_it(cached):
    sweep = ("sweep", "--head", "mmmoe", "--cache", CACHE, "--epochs", 3, "--vary")
    assert (failed := Sarc(*sweep, "lr=0.001,1e30")).finish() == 1 and "--set learning_rate=" in failed.errors
    assert (again := Sarc(*sweep, "lr=0.001")).finish() == 0 and "Training" not in again.errors


def test_a_model_that_cannot_be_downloaded(cached, posts):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        do_HEAD = do_GET

    before = CACHE.read_bytes()
    with HTTPServer(("127.0.0.1", 0), Refusing) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        elsewhere = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": "hub", "HF_HUB_OFFLINE": "0"}
        command = [sys.executable, "-m", "sarcasm_pipeline", "extract", "--encoder", "minilm", "--data", posts]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | elsewhere)
        hub.shutdown()
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "Could not get sentence-transformers/all-MiniLM-L6-v2 from Hugging Face (403" in done.stderr
    assert CACHE.read_bytes() == before
