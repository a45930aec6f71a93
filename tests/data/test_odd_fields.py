"""Fields that look like a post's, and are not."""

import pytest

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.tables import read_table


def post(reading=None, **cells):
    return read_table([{"text": "so good", **cells}], reading or ReadingOptions()).posts[0]


def test_a_label_for_each_kind_is_not_taken_for_votes():
    labels = {"sarcastic": 1, "humor": 0, "hate": 0}
    with pytest.raises(InputError, match=r"label=COLUMN\.sarcastic"):
        post(labels=labels)
    assert post(ReadingOptions({"label": "labels.sarcastic"}), labels=labels).label == 1


def test_an_outvoted_sarcastic_label_is_a_warning(capsys):
    assert post(ReadingOptions(positive=["sarcasm"]), label=["sarcasm", "humor", "offensive"]).label == 0
    assert "Warning: 1 posts have several labels" in capsys.readouterr().err


def test_a_context_that_is_no_text_is_left_out_with_a_note(capsys):
    assert post(label=1, context={"lang": "en"}).context == "" and "not read as the context" in capsys.readouterr().err


def test_tags_that_are_a_text_stay_as_they_are():
    assert [post(image_tags=tags).tags for tags in ("['a', 'b']", ["a", "b"])] == ["['a', 'b']", "a b"]
