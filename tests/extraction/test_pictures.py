"""The words in pictures, through a stand-in reader that goes by a picture's colour."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.ocr import PictureReader
from sarcasm_pipeline.extraction.extract import add_streams
from sarcasm_pipeline.store.index import read_cache
from tests.memes import WORDS, extract, picture
from tests.support import features, sarc

CACHE = Path("cache/posts.h5")


def words_in(path=CACHE):
    return [post.ocr for post in read_cache(path).dataset.posts]


def test_each_picture_is_read_once_and_its_words_stay(bert, memes, read):
    memes[0]["ocr"], memes[1]["image"] = "given", picture(2)
    memes[2]["image"], memes[3]["image"] = "0-2.png;1-3.png", "1-3.png;0-2.png;1-3.png"
    extract(bert, memes, "--read-pictures")
    given, empty, both, reverse, *rest = words_in()
    assert (given, empty, rest) == ("given", "", [*WORDS[:2]] * 6)
    assert both == reverse and sorted(both.split()) == ["awful", "day", "lovely", "view"]
    assert len(read) == 15

    before = words_in()
    extract(bert, [*memes, memes[5] | {"id": "new", "image": picture(1, 99)}])  # Without the flag
    assert (words_in(), len(read), len(features(CACHE)["bert:ocr"])) == ([*before, WORDS[1]], 16, 16)

    damaged = min(Path("cache/readings").glob("*/*.json"), key=lambda path: path.stat().st_size)
    damaged.write_text(damaged.read_text().replace("lovely", "lonely"))
    assert damaged.name in sarc("cache", "verify", "--json", status=1).stdout
    extract(bert, [*memes, memes[5] | {"id": "new", "image": picture(1, 99)}])
    assert (words_in()[-1], len(read)) == (WORDS[1], 17)


def test_an_interruption_loses_no_reading(bert, memes, read, monkeypatch):
    by_colour = PictureReader.read
    with monkeypatch.context() as patch:
        patch.setattr(
            PictureReader, "read", lambda *given: by_colour(*given) if given[1].getpixel((0, 0))[0] < 1 else 1 / 0
        )
        extract(bert, memes, "--read-pictures", status=1)
    extract(bert, memes, "--read-pictures")
    assert (words_in(), len(read)) == ([*WORDS[:2]] * 8, 16)


def test_pictures_without_words_and_bad_ones(bert, memes, read):
    rows = [row | {"image": picture(2, row["id"])} for row in memes]
    Path(rows[0]["image"]).write_text("no picture")
    assert "--skip-bad-images" in extract(bert, rows, "--read-pictures", status=2).stderr
    assert not read
    assert "of 0 of 15 posts" in extract(bert, rows, "--read-pictures", "--skip-bad-images").stderr
    assert list(features(CACHE)) == ["bert:text"]


def test_a_cache_gets_its_readings_afterwards(bert, memes, read):
    memes[0]["ocr"] = "walk"
    extract(bert, memes)
    cache = read_cache(CACHE)
    cache = add_streams(cache, [replace(next(iter(cache.streams)), view=View.WORDS)])
    assert not read
    Path("1-1.png").rename("away.png")
    with pytest.raises(InputError, match="no such file"):
        add_streams(cache, [], read_pictures=True)
    Path("away.png").rename("1-1.png")
    assert add_streams(cache, [], read_pictures=True).dataset == read_cache(CACHE).dataset
    extract(bert, memes, "--read-pictures", "--cache-dir", "other")
    assert words_in() == words_in(Path("other/posts.h5"))
    ours = features(CACHE)
    np.testing.assert_allclose(ours["bert:ocr"], features("other/posts.h5")["bert:ocr"], atol=2e-3)
    assert not np.allclose(ours["bert:words"][1], ours["bert:words"][2])


def test_an_ocr_file_need_not_be_repeated(bert, memes, read):
    Path("ocr.txt").write_text("0 from the file\n")
    extract(bert, memes, "--read-pictures", "--ocr", "ocr.txt")
    for _ in range(2):
        extract(bert, memes)
        assert words_in()[:2] == ["from the file", WORDS[1]]
    Path(picture(0, 99)).replace(memes[1]["image"])
    extract(bert, memes)
    assert words_in()[:2] == ["from the file", WORDS[0]]


def test_a_stream_that_reads_the_words_in_pictures_has_them_read_first(bert, memes, read):
    extract(bert, memes)
    cache = read_cache(CACHE)
    cache = add_streams(cache, [replace(next(iter(cache.streams)), view=View.WORDS)])
    assert cache.source.read_pictures and words_in() == [*WORDS[:2]] * 8
    assert not np.allclose(*features(CACHE)["bert:words"][:2])
