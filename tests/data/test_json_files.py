import json

import pytest

from sarcasm_pipeline import InputError
from sarcasm_pipeline.data import text_files
from tests.data.reading import parts, posts

A, B = {"text": "a &amp; b", "label": 1}, {"text": "c", "label": 0}
WITH_IDS = [{"id": "p1", **A}, {"id": "p2", **B}]
SHAPES = {
    "keyed by id": {"p1": A, "p2": B},
    "under data": {"data": WITH_IDS, "fields": ["text", "label"], "meta": {"content": "two posts"}},
    "keyed under data": {"version": 2, "data": {"p1": A, "p2": B}},
    "each under data": [{"id": "p1", "data": A}, {"id": "p2", "data": B}],
    "pandas columns": {name: {"0": WITH_IDS[0][name], "1": WITH_IDS[1][name]} for name in WITH_IDS[0]},
    "lists": {name: [post[name] for post in WITH_IDS] for name in WITH_IDS[0]},
    "pandas split": {"columns": list(WITH_IDS[0]), "index": [0, 1], "data": [list(p.values()) for p in WITH_IDS]},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_posts(shape):
    assert parts(posts(SHAPES[shape], "a.json"), "id", "text", "label") == [("p1", "a &amp; b", 1), ("p2", "c", 0)]


def test_what_looks_like_a_post_beside_the_list_is_pointed_out(notes):
    assert len(posts(SHAPES["under data"], "a.json")) == 2
    assert notes == ["a.json: reading the posts under 'data', and not 'meta'."]


ID = 1000000000000000001
TWEET = {"id": str(ID), "text": "rain &amp; &lt;3 &amp;lt; &copy;"}
PAGE = {"data": [TWEET], "includes": {"tweets": [{"id": "2", "text": "quoted"}]}, "meta": {"result_count": 1}}
FROM_X = {
    "tweets.js": "window.YTD.tweets.part0 = " + json.dumps([{"tweet": {"id": str(ID), "full_text": TWEET["text"]}}]),
    "page.json": PAGE,
    "errors.json": {"data": [TWEET], "errors": [{"detail": "x", "message": "gone"}]},
    "pages.json": [PAGE, {"meta": {"result_count": 0}}],
    "pages.jsonl": json.dumps(PAGE) + '\n{"meta": {"result_count": 0}}',
    "one.json": {"data": TWEET | {"edit_history_tweet_ids": [str(ID)]}},
    "v1.jsonl": TWEET | {"id": 1e18, "id_str": str(ID)},
}


@pytest.mark.parametrize("name", FROM_X)
def test_posts_from_x_have_exact_ids_and_their_own_characters(name):
    assert parts(posts(FROM_X[name], name), "id", "text") == [(str(ID), "rain & <3 &lt; &copy;")]


def test_dots_lead_into_nested_fields():
    entry = {"Talk": {"reply": "yes", "before": [{"body": "first"}, {"body": "second"}]}, "votes": {"1.0": [0, 1]}}
    columns = {"text": "talk.reply", "context": "talk.before.body", "label": "votes.1.0.1"}
    assert parts(posts({"7": entry}, "a.json", columns=columns), "id", "text", "context", "label") == [
        ("7", "yes", "second\nfirst", 1)
    ]
    with pytest.raises(InputError, match=r"Unknown column for the text: 'talk.replies'"):
        posts([entry], "a.json", columns={"text": "talk.replies"})
    with pytest.raises(InputError, match=r"has the fields 'reply', 'before'.* the 1 other rows"):
        posts([entry, entry], "a.json", columns={"text": "talk"})


@pytest.mark.parametrize(
    ("cell", "context"),
    [
        ("one\npost", "one post"),
        (["old\r\nest", "", None, "near"], "near\nold est"),
        ([{"text": "old"}, {"text": "near"}], "near\nold"),
        ('["old", "near"]', "near\nold"),
        ("['old', \"it's near\"]", "it's near\nold"),
        ("['old'\n 'near']", "near\nold"),
        ("[deleted]", "[deleted]"),
        ('["so" he said]', '["so" he said]'),
        ("[]", ""),
    ],
)
def test_a_thread_is_kept_a_line_each_with_the_nearest_first(cell, context):
    assert parts(posts({"text": "a", "context": cell}, "a.jsonl"), "context") == [context]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"p": {"text": "a"}, "p": {"text": "b"}}', "the key 'p' twice"),
        ("a.jsonl", '{"text": "a", "text": "b"}', "line 1: the key 'text' is given twice"),
        ("a.json", {"data": [A], "test": [B]}, "has posts under 'data', 'test'"),
        ("a.json", {"p1": A, "p2": 5}, "post 'p2': write one post"),
        ("a.json", {"data": [{"review": "a"}], "errors": []}, "there are: 'review'"),
        ("a.json", "\n", "a.json is empty"),
        ("a.js", "alert(1)", "tweets.js"),
        ("a.json", "[" * 5000 + "]" * 5000, "nested deeper"),
        *(
            (
                "a.jsonl",
                '{"text": "a"}\n{"text": "b", "x": ' + "[" * depth + "]" * depth + "}",
                "line 2: .*nested deeper",
            )
            for depth in (100, 5000)
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_would_lose_a_post_or_a_value_is_refused(name, content, message):
    with pytest.raises(InputError, match=message):
        posts(content, name)


def test_a_huge_value_is_refused_unparsed_and_a_long_document_is_not(monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LINE", 100)
    assert len(posts([{"text": "a"}] * 100, "a.json")) == 100
    with pytest.raises(InputError, match="a value longer than the limit"):
        posts([{"text": "a" * 200}], "a.json")
