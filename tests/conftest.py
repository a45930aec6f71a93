import os
import shutil
import tempfile

import numpy as np
import pytest
import torch
from hypothesis import settings

from sarcasm_pipeline import train
from sarcasm_pipeline.core.progress import notes_to_standard_error
from sarcasm_pipeline.data.synthetic import write_posts
from sarcasm_pipeline.encoders.ocr import PictureReader
from sarcasm_pipeline.extraction.extract import Request, extract
from sarcasm_pipeline.store.index import read_cache
from tests import support, tiny
from tests.browser import open_browser
from tests.memes import WORDS, picture

_LONGEST = ("parity", "demo", "contract", "protocols", "on_ray", "faults", "experiments", "train", "robust")

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """All test processes share one new folder of compiled graphs."""
    notes_to_standard_error()
    if not hasattr(config, "workerinput"):
        os.environ["SARC_GRAPHS"] = folder = tempfile.mkdtemp()
        config.add_cleanup(lambda: shutil.rmtree(folder))


def pytest_collection_modifyitems(items):
    """The longest files start first, so that none is left running alone at the end."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in _LONGEST)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _work_in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return tiny.text_model(tmp_path_factory.mktemp("bert", numbered=False))


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    return tiny.image_model(tmp_path_factory.mktemp("resnet", numbered=False))


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return tiny.clip(tmp_path_factory.mktemp("clip", numbered=False))


@pytest.fixture
def rows(tmp_path):
    return support.make_posts(tmp_path)


@pytest.fixture
def posts(tmp_path, rows):
    return support.write_csv(tmp_path / "posts.csv", rows)


@pytest.fixture(scope="session")
def demo_cache(tmp_path_factory, clip, bert, resnet):
    """The demo's posts through tiny encoders, with tokens: four roles' worth. Tests only read it."""
    folder = tmp_path_factory.mktemp("demo")
    encoders = [str(bert), str(resnet), str(clip)]
    return extract(Request(encoders, write_posts(folder), cache_dir=folder / "cache", tokens=True)).caches[0]


@pytest.fixture(scope="session")
def _benchmark_caches(tmp_path_factory, clip, bert, resnet):
    folder = tmp_path_factory.mktemp("benchmarks")
    data = support.write_benchmarks(folder / "data")
    extract(Request([str(clip), str(bert), str(resnet)], data, cache_dir=folder / "cache", tokens=True))
    return folder


@pytest.fixture
def benchmarks(tmp_path, _benchmark_caches):
    """Small stand-ins for data/, cache/mmsd.h5 and cache/mmsd2.h5 in the working folder."""
    shutil.copytree(_benchmark_caches, tmp_path, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory, demo_cache):
    """MM-MoE, trained on `demo_cache`. Tests only read it."""
    settings = {"hidden": 32, "epochs": 20, "batch_size": 32, "learning_rate": 3e-3, "input_dropout": 0}
    return train(
        demo_cache,
        "mmmoe",
        runs_dir=tmp_path_factory.mktemp("runs"),
        settings=settings,
        roles={"text": "bert", "image": "resnet"},
    )


@pytest.fixture(scope="session")
def thread_run(tmp_path_factory, bert, resnet):
    """A run that reads a post's text, pictures and context. Tests only read it."""
    folder = tmp_path_factory.mktemp("threads")
    rows = [{**row, "context": ("lovely", "awful")[row["label"]]} for row in support.make_posts(folder)]
    posts = support.write_csv(folder / "posts.csv", rows)
    (cache,) = extract(Request([str(bert), str(resnet)], posts, cache_dir=folder)).caches
    settings = {"epochs": 2, "calibrate": False, "context": True}
    return train(cache, "concat-mlp", runs_dir=folder / "runs", settings=settings)


@pytest.fixture(scope="session")
def demo_posts(demo_cache):
    return [post for post in read_cache(demo_cache).dataset.posts if post.split == "test"]


@pytest.fixture
def tab():
    """A page in a real browser."""
    with open_browser() as browser:
        yield browser.new_page()


@pytest.fixture
def read(monkeypatch):
    """The pictures that have been read."""
    pictures = []

    def by_colour(self, picture):
        pictures.append(colour := picture.getpixel((0, 0)))
        return WORDS[colour[0]]

    monkeypatch.setattr(PictureReader, "read", by_colour)
    return pictures


@pytest.fixture
def memes():
    splits = ("train", "train", "valid", "test")
    return [
        {"id": n, "text": "such a walk", "image": picture(n % 2, n), "ocr": "", "label": n % 2, "split": split}
        for n, split in enumerate(np.repeat(splits, 4))
    ]
