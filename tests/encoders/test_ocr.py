"""Pictures whose words are hard to get at: screenshots, tall ones and transparent ones."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from sarcasm_pipeline.data.pictures import decode_picture
from sarcasm_pipeline.encoders import ocr
from sarcasm_pipeline.encoders.ocr import without_interface
from sarcasm_pipeline.extraction.pictures import PictureWords

WORDS = ["What a treat, another", "meeting at 7:30 with @boss"]


def png(picture):
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("above", "below"),
    [
        (
            ["8:05", "LTE 41%", "Tweet", "Ann Lee", "@ann_lee"],
            ["3:15 PM · 12 Jun 2023 · 9.1K Views", "4 Retweets 7Likes"],
        ),
        (["Ann Lee @ann_lee · 2h"], ["12", "1.4K", "Show this thread"]),
        (["r/work", "u/ann-lee · 5 hr. ago"], ["31 upvotes · 2 comments", "Share"]),
    ],
)
def test_a_screenshot_keeps_only_what_was_written(above, below):
    assert without_interface([*above, *WORDS, *below]) == WORDS


@pytest.mark.parametrize("lines", [["Me at", "3:00 AM"], ["Today", "100%", "ready"], ["So fun", "@meme_page"], []])
def test_another_picture_keeps_every_line(lines):
    assert without_interface(lines) == lines


@pytest.mark.parametrize(("inks", "ground"), [(["black"], 255), (["white"], 0), (["white", "black"], 128), ([], 255)])
def test_a_transparent_picture_is_read_on_a_ground_that_shows_its_words(inks, ground):
    picture = Image.new("RGBA", (200, 100))
    for row, ink in enumerate(inks):
        ImageDraw.Draw(picture).text((10, 10 + 40 * row), "Lovely day", ink, font_size=30)
    assert decode_picture(png(picture), legible=True).getpixel((0, 0)) == (ground,) * 3
    assert decode_picture(png(picture)).getpixel((0, 0)) == (255,) * 3


def test_the_reader_is_given_the_legible_picture(monkeypatch):
    picture = Image.new("RGBA", (40, 40))
    ImageDraw.Draw(picture).text((5, 5), "Hi", "white")
    monkeypatch.setattr(ocr.PictureReader, "read", lambda _, seen: str(seen.getextrema()[0][0]))
    assert PictureWords().of_bytes(png(picture))[1] == "0"


def test_a_tall_picture_is_cut_between_its_lines_and_loses_none():
    page = Image.new("RGB", (600, 9000), "white")
    for top in range(10, 8950, 47):
        ImageDraw.Draw(page).text((10, top), "Oh good, yet another line", "black", font_size=30)
    pieces = [np.asarray(piece) for piece in ocr._pieces(page)]
    assert len(pieces) == 5 and (np.vstack(pieces) == np.asarray(page)).all()
    assert all((piece[[0, -1]] == 255).all() for piece in pieces)


def test_the_blank_pieces_of_a_tall_picture_are_not_read():
    page = Image.new("RGB", (100, 60_000), "white")
    page.putpixel((5, 31_000), (0, 0, 0))
    assert len(list(ocr._pieces(page))) == 1
