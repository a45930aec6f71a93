import shutil
from pathlib import Path

import pytest

from sarcasm_pipeline import extract, train
from tests.labelling.feeds import KNOWN, NEW, texts, truth
from tests.support import write_csv


@pytest.fixture(scope="session")
def start(tmp_path_factory, bert):
    folder = tmp_path_factory.mktemp("start")
    rows = [{"text": text, "label": truth(text)} for text in texts(60, [KNOWN], every=2, first=1000)]
    (cache,) = extract(rows, bert, cache_dir=folder)
    settings = {"epochs": 6, "batch_size": 16, "hidden": 8}
    return train(cache, "text-only", out=folder / "start", runs_dir=folder, settings=settings)


@pytest.fixture(scope="session")
def _feed(tmp_path_factory, bert):
    folder = tmp_path_factory.mktemp("feed")
    posts = write_csv(folder / "posts.csv", [{"text": text} for text in texts(600, [KNOWN, NEW], every=10)])
    extract(posts, bert, cache_dir=folder / "cache")
    return folder


@pytest.fixture
def feed(_feed, tmp_path):
    """600 unlabelled posts, a tenth of them sarcastic, as posts.csv and cache/posts.h5 in the working folder"""
    shutil.copytree(_feed, tmp_path, dirs_exist_ok=True)
    return Path("posts.csv")


@pytest.fixture
def cache_of(bert, feed):
    """Gives the cache other posts. Its features are mostly there already."""

    def make(rows, *more):
        extract(write_csv(feed, rows), [bert, *more])

    return make
