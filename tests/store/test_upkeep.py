import json
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.support import features, refusal, sarc, sarc_json, write_csv


@pytest.fixture
def extract(posts, bert):
    command = ("extract", "--encoder", bert, "--data", posts, "--image-source", "tags", "--tokens")
    sarc(*command)
    return command


def shards():
    return sorted(map(str, Path("cache").glob("shards/*/*.h5")))


def test_the_lines_that_verify_gives_repair_the_cache(extract):
    assert sarc_json("cache", "verify") == {"ok": True, "indexes": 1, "shards": 2, "problems": []}
    gone, flipped = map(Path, shards())
    gone.unlink()
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\x7f")
    problems = json.loads(sarc("cache", "verify", "--json", status=1).stdout)["problems"]
    assert [(one["path"], one["state"]) for one in problems] == [(str(gone), "missing"), (str(flipped), "damaged")]
    assert problems[0]["fix"] in sarc("cache", "verify", status=1).stdout
    sarc(*shlex.split(problems[0]["fix"])[1:])
    assert sarc_json("cache", "verify")["ok"]


def test_prune_lists_first_and_removes_only_what_no_index_uses(extract, rows, posts):
    old = shards()
    sarc(*extract, "--data", write_csv(Path("other.csv"), rows))
    write_csv(posts, [{**row, "text": f"new {row['text']}", "image_tags": "view"} for row in rows])
    sarc(*extract)
    assert sarc_json("cache", "prune")["unused"] == []
    Path("cache/other.h5").unlink()
    (mine := Path(old[0]).with_name("notes.txt")).touch()
    before, listed = features("cache/posts.h5"), sarc("cache", "prune")
    assert all(path in listed.stderr and Path(path).exists() for path in old) and "--yes" in listed.stdout
    assert sarc_json("cache", "prune", "--yes")["removed"] == old
    assert len(shards()) == 2 and mine.exists()
    np.testing.assert_equal(features("cache/posts.h5"), before)


def test_nothing_is_pruned_while_an_index_is_damaged(extract):
    Path("cache/posts.h5").write_bytes(Path("cache/posts.h5").read_bytes()[:600])
    assert "Nothing is pruned" in refusal("cache", "prune", "--yes", status=1) and len(shards()) == 2
    assert "damaged: cache/posts.h5" in sarc("cache", "verify", status=1).stdout
    assert "--cache-dir" in refusal("cache", "verify", "--cache-dir", "nowhere")


@pytest.mark.parametrize("stream", ["bert:text", "bert:text:tokens"])
def test_an_export_has_an_id_for_each_row(extract, rows, posts, stream):
    rows[3]["text"] = ""
    write_csv(posts, rows)
    sarc(*extract)
    command = ("cache", "export", "--cache", "cache/posts.h5", "--out", "out/x.npy", "--stream")
    assert sarc_json(*command, stream)["posts_without"] == 1
    np.testing.assert_equal(np.load("out/x.npy"), features("cache/posts.h5")[stream])
    counts = {row["id"]: len(row["text"].split()) + 2 if "tokens" in stream else 1 for row in rows if row["text"]}
    assert np.load("out/x.ids.npy").tolist() == [id for id, count in counts.items() for _ in range(count)]
    assert "bert:tags" in refusal(*command, "tags")


def test_another_programs_file_does_not_stop_verify(extract):
    h5py.File("cache/foreign.h5", "w").close()
    done = json.loads(sarc("cache", "verify", "--json", status=1).stdout)
    assert done["shards"] == 2 and [problem["state"] for problem in done["problems"]] == ["unreadable"]
