from pathlib import Path

import pytest

from sarcasm_pipeline import InputError
from sarcasm_pipeline.core.posts import Dataset, Post
from sarcasm_pipeline.data.sources import read_ocr, with_ocr
from sarcasm_pipeline.data.text_files import UTF8

TEXTS = {"860251483069140993": "stop, now", "b": ""}


def read(name, content):
    Path(name).write_text(content, newline="")
    return read_ocr(Path(name), UTF8)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ocr.txt", "860251483069140993 stop, now\nb"),
        ("ocr.TXT", "\ufeff860251483069140993\tstop,  now \r\n\r\nb \r\nb\r\n"),
        ("ocr.csv", "Read from pictures\n\nID;Text;OCR\n860251483069140993;a post;stop, now\nb;another;\n"),
        ("ocr.jsonl", '{"image_id": 860251483069140993, "text": "stop, now"}\n{"image_id": "b", "text": null}'),
        ("ocr.json", '{"image_id": 860251483069140993, "text": "stop, now"}\n{"image_id": "b", "text": null}'),
    ],
)
def test_every_form_gives_the_same_texts(name, content):
    assert read(name, content) == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("ocr.txt", "a one\na two", "line 2: the id 'a' already has"), ("ocr.csv", "ocr\nstop", "columns id and ocr")],
)
def test_an_ambiguous_file_is_refused(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_ids_of_no_post_are_counted(notes):
    dataset = Dataset("d", [Post("b", "", 0, "train", ocr="old"), Post("c", "", 0, "train", ocr="kept")])
    (changed,) = with_ocr([dataset], {"a": "one", "b": "new"}, Path("ocr.txt"))
    assert [post.ocr for post in changed.posts] == ["new", "kept"] and "1 of the 2 ids" in notes[0]
    with pytest.raises(InputError, match="No id"):
        with_ocr([dataset], {"a,one": ""}, Path("ocr.txt"))
