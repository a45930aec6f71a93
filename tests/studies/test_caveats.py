"""Leaks under new ids, and caches that are older than their files."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from sarcasm_pipeline import evaluate, train
from sarcasm_pipeline.core.files import file_digest
from sarcasm_pipeline.core.posts import Picture, Post
from sarcasm_pipeline.runs.seen import content_marks, same_posts
from sarcasm_pipeline.store.index import read_cache, write_cache
from tests.support import ROOT, sarc, sarc_json, write_csv

A, B = (Picture("a.jpg"),), (Picture("b.jpg"),)


def renamed(path, to):
    """Its training posts as the test posts of another cache, under new ids."""
    cache, splits = read_cache(Path(path)), {"train": "test", "test": "train", "valid": "valid"}
    posts = [replace(post, id=f"new {post.id}", split=splits[post.split]) for post in cache.dataset.posts]
    write_cache(replace(cache, path=Path(to), dataset=replace(cache.dataset, name="new", posts=posts)))
    return cache.dataset.counts()["train"]["posts"]


@pytest.mark.parametrize(
    ("ours", "theirs", "same"),
    [
        (
            Post(text=" so  nice", pictures=B, picture_key="1" * 64),
            Post(text="so nice", pictures=A, picture_key="1" * 64),
            True,
        ),
        (
            Post(text="nice", pictures=A, picture_key="2" * 64),
            Post(text="nice", pictures=A, picture_key="1" * 64),
            False,
        ),
        (Post(text="nice", pictures=A), Post(text="nice", pictures=A, picture_key="1" * 64), True),
        (Post(text="nice", pictures=B), Post(text="nice", pictures=A, picture_key="1" * 64), False),
        (Post(text="nice", tags="dog"), Post(text="nice", tags="cat"), False),
        (Post(text="nice"), Post(text="nice", pictures=A, context="rain"), True),
        (Post(text="nice", context="sun"), Post(text="nice", context="rain"), False),
        (Post(picture_key="1" * 64), Post(picture_key="1" * 64), True),
        (Post(picture_key="1" * 64), Post(), False),
    ],
)
def test_posts_are_the_same_in_all_that_both_caches_know(ours, theirs, same):
    assert same_posts(content_marks([ours]), content_marks([theirs])).tolist() == [same]


def test_training_posts_under_new_ids_are_a_leak_and_repeated_texts_are_not(rows, bert):
    rows[6]["text"] = rows[0]["text"]
    sarc("extract", "--encoder", bert, "--data", write_csv(Path("posts.csv"), rows))
    run = train("cache/posts.h5", "text-only", settings={"epochs": 1})
    shown = sarc("eval", "--run", run, "--cache", "cache/posts.h5").stdout
    assert "Leak" not in shown and "1 posts repeat the text" in shown
    count = renamed("cache/posts.h5", "cache/new.h5")
    Path("cache/posts.h5").unlink()
    assert evaluate(run, "cache/new.h5")["seen_in_training"] == count == 12
    assert sarc_json("audit", "--run", run, "--cache", "cache/new.h5")["seen_in_training"] == 12


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_formats_run_is_checked_through_its_cache_or_says_that_it_cannot_be(version):
    shutil.unpack_archive(ROOT / "tests" / "stored" / f"format-{version}.zip")
    run, count = min(Path("runs").glob("*/run.json")).parent, renamed("cache/posts.h5", "cache/new.h5")
    found = evaluate(run, "cache/new.h5")
    assert found["seen_in_training"] == count and "not at hand" not in str(found["warnings"])
    Path("cache/posts.h5").unlink()
    assert "not at hand" in str(evaluate(run, "cache/new.h5")["warnings"])


def test_a_source_file_that_has_changed_is_named(posts, bert):
    sarc("extract", "--encoder", bert, "--data", posts)
    write_cache(replace(read_cache(Path("cache/posts.h5")), source_sha256=file_digest(posts)))
    flags = ("--cache", "cache/posts.h5", "--head", "text-only", "--epochs", 1)

    def warned():
        trained, scored = sarc("train", *flags, "--out", "run"), sarc_json("eval", *flags)
        again = evaluate("run", "cache/posts.h5")
        return ["posts.csv has changed since" in str(said) for said in (trained.stderr, scored, again)]

    assert warned() == [False] * 3
    posts.write_text(posts.read_text().replace(",0,", ",1,", 1))
    assert warned() == [True] * 3
    posts.unlink()
    assert warned() == [False] * 3
