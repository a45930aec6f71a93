"""Clean posts pass, and each planted leak or shortcut is found."""

import json
from pathlib import Path
from random import Random

import pytest

from sarcasm_pipeline.audit import duplicates, shortcuts
from sarcasm_pipeline.core.duplicates import Duplicates
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.data.sources import read_datasets
from tests import tiny
from tests.support import BENCHMARKS, needs_benchmarks, refusal, sarc, sarc_json, write_csv

WORDS = sorted({word for line in tiny.CORPUS[:-1] for word in line.split() if word.isalpha()})


@pytest.fixture
def clean():
    """600 posts of random words and labels, with hashtags that tell nothing."""
    random = Random(0)
    return [
        {
            "id": f"post-{id}",
            "text": " ".join(random.choices(WORDS, k=random.randint(8, 14))) + " #view" * (random.random() < 0.3),
            "image_tags": " ".join(random.choices(WORDS, k=4)),
            "label": random.randrange(2),
            "split": ("train", "valid", "train", "test")[number % 4],
        }
        for number, id in enumerate(random.sample(range(10**6), 600))
    ]


@pytest.fixture
def audit(bert, monkeypatch):
    monkeypatch.setattr("sarcasm_pipeline.training.recipe._MOST_EPOCHS", 10)

    def audit(rows):
        sarc("extract", "--encoder", bert, "--data", write_csv(Path("posts.csv"), rows), "--image-source", "tags")
        return sarc_json("audit", "--cache", "cache/posts.h5")

    return audit


def checks(audited):
    assert all(finding["next_step"] and finding["ids"] for finding in audited["findings"])
    return {finding["check"] for finding in audited["findings"]}


def sarcastic(rows):
    return [row for row in rows if row["label"]]


def test_clean_posts_pass(audit, clean):
    audited = audit(clean)
    assert audited["passed"] and audited["findings"] == [] and audited["wrong_labels"]["count"] == 0
    assert audited["splits"]["train"] == {"posts": 300, "sarcastic": len(sarcastic(clean[::2]))}


def test_a_sorted_file_is_found(audit, clean):
    assert checks(audit(sorted(clean, key=lambda row: row["label"]))) == {"file order"}


@pytest.mark.parametrize(
    ("plant", "found"),
    [
        (lambda row: {"id": f"post-{10**7 + int(row['id'][5:])}"}, {"id range"}),
        (lambda row: {"text": row["text"].replace(" ", "  ", 1)}, {"stray whitespace"}),
        (lambda row: {"image_tags": ""}, {"missing tags"}),
        (lambda row: {"text": f"{row['text']} #Not"}, {"hashtags", "strongest token", "surface cues"}),
        (lambda row: {"text": f"{row['text']} 🙃"}, {"emoji", "strongest token", "surface cues"}),
    ],
)
def test_a_planted_shortcut_is_found_and_nothing_else(audit, clean, plant, found):
    for row in sarcastic(clean)[30:]:
        row.update(plant(row))
    assert checks(audit(clean)) == found


def test_planted_copies_are_found(audit, clean):
    train, test = ([row for row in clean if row["split"] == split] for split in ("train", "test"))
    for number, (copy, original) in enumerate(zip(test[:33], train, strict=False)):
        original["text"] = " ".join(Random(number).choices(WORDS, k=60))
        copy.update(text=original["text"] + " view" * (number >= 13), label=original["label"])
    test[0].update(image_tags=train[0]["image_tags"], label=1 - train[0]["label"])
    audited = audit(clean)
    counts = {
        (one["what"], one["near"]): (one["posts"], one["other_label"], one["found"])
        for one in audited["duplicates"]
        if (one["split"], one["also_in"]) == ("test", "train")
    }
    assert counts.pop(("family", False)) == (13, 1, True)
    assert counts == {("post", False): (1, 1, True), ("text", False): (13, 1, True), ("text", True): (20, 0, True)}
    assert checks(audited) == {"duplicates", "near duplicates", "conflicting labels"}
    assert audited["conflicts"][0]["examples"] == [[train[0]["id"], test[0]["id"]]]
    ids = {finding["check"]: finding["ids"] for finding in audited["findings"]}
    assert ids["near duplicates"] == [row["id"] for row in test[13:33]]
    assert ids["conflicting labels"] == [train[0]["id"], test[0]["id"]]


@pytest.mark.parametrize(
    "relate",
    [
        lambda one: {"text": f"RT @x: {one['text']} https://t.co/a", "image_tags": one["image_tags"]},
        lambda one: {"text": f"{one['text']}!"},
        lambda one: {"group": one["group"]},
    ],
)
def test_one_family_in_two_splits_does_not_pass(audit, clean, relate):
    rows = [{**row, "group": row["id"]} for row in clean[:80]]
    rows[3] |= relate(rows[0]) | {"label": rows[0]["label"]}
    audited = audit(rows)
    assert not audited["passed"] and [finding["ids"] for finding in audited["findings"]] == [[rows[3]["id"]]]


def test_flipped_labels_and_telling_tokens_are_listed_and_join_the_report(audit, clean):
    for row in clean:
        row["text"] = f"{('#awful', '<script>')[row['label']]} " * 8 + row["text"]
    for row in clean[:6]:
        row["label"] = 1 - row["label"]
    audited = audit(clean)
    listed = {post["id"] for post in audited["wrong_labels"]["posts"]}
    assert len(listed) >= 5 and listed <= {row["id"] for row in clean[:6]}
    leading = {token["kind"]: token for token in reversed(audited["tokens"])}
    assert (leading["word"]["token"], leading["hashtag"]["token"]) == ("<script>", "#awful")
    assert leading["word"]["z"] > 4 and leading["hashtag"]["z"] < -4
    shown, first = sarc("audit", "--cache", "cache/posts.h5").stdout, audited["findings"][0]
    assert all(text in shown for text in (audited["verdict"], first["next_step"], ", ".join(first["ids"][:3])))
    assert len(list(Path("runs/audits").iterdir())) == 1
    page = Path(sarc_json("report")["report"]).read_text()
    assert ">Audits</h2>" in page and "&lt;script&gt;" in page and "<script>" not in page


def test_a_dataset_of_one_label_is_refused(clean, bert):
    Path("posts.jsonl").write_text("\n".join(map(json.dumps, sarcastic(clean)[:9])))
    sarc("extract", "--encoder", bert, "--data", "posts.jsonl")
    assert "sarcastic and other posts" in refusal("audit", "--cache", "cache/posts.h5")


@needs_benchmarks
def test_the_benchmarks_known_leaks_are_found():
    found, repeated = {}, {}
    for dataset in read_datasets(BENCHMARKS):
        found[dataset.name] = {one.name: one for one in shortcuts.find_shortcuts(dataset.posts, None)}
        repeats, _ = duplicates.find_duplicates(dataset.posts, Duplicates(dataset.posts))
        (repeated[dataset.name],) = (
            r.posts for r in repeats if (r.what, r.split, r.also_in) == ("text", "test", "train")
        )
    mmsd, mmsd2 = found["mmsd"], found["mmsd2"]
    assert repeated == {"mmsd": 61, "mmsd2": 90}
    assert [round(value, 4) for value in mmsd["stray whitespace"].accuracy.values()] == [0.9968, 0.9614, 0.9398]
    assert [round(of["file order"].accuracy["test"], 4) for of in (mmsd, mmsd2)] == [0.9996, 0.9672]
    assert [round(of["id range"].accuracy["test"], 3) for of in (mmsd, mmsd2)] == [0.922, 0.895]
    assert mmsd["hashtags"].rates + mmsd2["hashtags"].rates == pytest.approx([0.33, 0.66, 0.095, 0.11], abs=0.005)
    names = ("stray whitespace", "file order", "id range", "hashtags")
    assert [[of[name].found for name in names] for of in (mmsd, mmsd2)] == [[True] * 4, [False, True, True, False]]


def test_the_same_reply_in_another_thread_is_no_copy():
    def found(*contexts):
        posts = [Post(str(n), "oh great", n, split, context=contexts[n]) for n, split in enumerate(["train", "test"])]
        repeats, conflicts = duplicates.find_duplicates(posts, Duplicates(posts))
        return {one.what for one in [*repeats, *conflicts] if one.posts}

    assert found("rain", "rain") == {"post", "text", "family"} and found("rain", "sun") == {"text", "family"}


def test_a_repost_has_the_same_text_and_is_not_counted_again_as_nearly_the_same(audit, clean):
    clean[0]["text"] = " ".join(Random(0).choices(WORDS, k=60))
    clean[3]["text"] = f"{clean[0]['text'].upper()} @x"
    of_texts = (one for one in audit(clean[:80])["duplicates"] if one["what"] == "text")
    assert [(one["near"], one["posts"]) for one in of_texts if one["posts"]] == [(False, 1)]
