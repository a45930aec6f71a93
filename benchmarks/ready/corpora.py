"""The posts that the ready model learns from, is calibrated on, and is tested on."""

import csv
import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import regex

from sarcasm_pipeline.core.cleaning import clean
from sarcasm_pipeline.core.duplicates import letters_of, plain_text
from sarcasm_pipeline.core.posts import Post, content_key
from sarcasm_pipeline.data.sources import read_datasets, read_ocr
from sarcasm_pipeline.inference.whole_posts import STATED_MARK, mocking_words

HERE = Path(__file__).parent
POOLS = [f"pool_{name}" for name in ("airline", "goemotions", "tweeteval", "alexa_reviews", "stackoverflow")]
_NOISY = ["sarc_kaggle", "sarc_main", "sarc_politics", "bamman_smith", "ghosh2016", "ptacek", "ucc"]
_NOISY += ["mmsd3_amazon", "csc"]
# How often the one epoch shows a corpus's sincere and sarcastic posts, where that is not once
_REPEATS = {"isarcasm": (2, 3), "tweeteval": (2, 2), "marks": (2, 2)} | dict.fromkeys(POOLS, (1, 2))
_NAMES = ("Alex", "Jordan", "Maria", "Trump", "James", "Sarah", "Kevin", "Obama", "Chris", "Emma")
# What a test must not see: the hashtags by which corpora were collected, and the emoji that stand for a tone.
_HINTS = regex.compile(r"#\s?(?:not|iron(?:y|ic)\w*|sarcas\w*)\b|🙄|(?:👏\p{Emoji_Modifier}?){2,}", regex.IGNORECASE)


def read_corpora(data: Path) -> dict[str, list[Post]]:
    """No post has its author's own mark, and no held-out text is trained on. `feed` is the natural feed."""
    corpora, grades = data / "corpora", {row["id"]: row for row in _table(HERE / "grades.csv")}
    graded = {name: _more(data, name) for name in POOLS + _NOISY}
    graded |= {"figlang": _figlang(corpora / "figlang"), "mmsd2": _mmsd2(data)}
    read = {name: _by_grade(posts, grades) for name, posts in graded.items()} | {
        "isarcasm": _isarcasm(corpora / "isarcasmeval"),
        "isarcasm-pairs": _pairs(corpora / "isarcasmeval"),
        "tweeteval": _tweeteval(corpora / "tweeteval-irony"),
        "multipico": _multipico(corpora / "multipico"),
        "wallace": (replace(post, split="test") for post in _more(data, "wallace")),
        **{name: _written(name) for name in ("sentences", "pairs", "marks")},
    }
    posts = {name: [one for post in of if (one := _prepared(post, name)).text] for name, of in read.items()}
    held_out = {_letters(post) for of in posts.values() for post in of if post.split != "train"}
    posts = {
        name: [post for post in of if post.split != "train" or _letters(post) not in held_out]
        for name, of in posts.items()
    }
    feed = [post for name in POOLS for post in posts[name] if grades[post.id]["split"] == "feed"]
    return posts | {"feed": feed}


def training_posts(corpora: dict[str, list[Post]]) -> list[Post]:
    """One epoch's. Only the pools validate, so that the probabilities are calibrated for an ordinary feed."""
    return [post for name in POOLS for post in corpora[name] if post.split == "valid"] + [
        replace(post, id=f"{post.id}/{turn}")
        for name, posts in corpora.items()
        for post in posts
        for turn in range(_REPEATS.get(name, (1, 1))[post.label] * (post.split == "train"))
    ]


def _by_grade(posts: Iterator[Post], grades: dict[str, dict[str, str]]) -> Iterator[Post]:
    """A language model graded these from 0, sincere, to 4, surely sarcastic.

    A pool's post has no label but its grade. A corpus's post is trained on only where its grade bears its label out.
    """
    for post in posts:
        if post.split in ("valid", "test"):
            yield post
        elif (row := grades.get(post.id)) and row["split"]:
            grade, split = int(row["grade"]), row["split"].replace("feed", "test")
            if post.label < 0:
                yield replace(post, label=int(grade >= 3), split=split)
            elif post.label == (grade >= 2):
                yield replace(post, split=split)


def _prepared(post: Post, corpus: str) -> Post:
    """Only the pairs that were written to teach emoji keep those that count as marks."""
    return post if corpus == "marks" else replace(post, text=without_marks(clean(post.text)))


def without_marks(text: str) -> str:
    for words in mocking_words(text):
        text = text.replace(words, words.lower())
    return " ".join(_HINTS.sub(" ", STATED_MARK.sub(" ", text)).split())


def _letters(post: Post) -> str:
    return letters_of(plain_text(post.text))


def _more(data: Path, name: str) -> Iterator[Post]:
    """GoEmotions hides names as `[NAME]`, which would tell the model that a post is of a pool."""
    with gzip.open(data / "more" / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            text = row["text"].replace("[NAME]", _NAMES[int(_draw(row["text"]) * len(_NAMES))])
            yield Post(row["id"], text, int(row["label"] or -1), "")


def _isarcasm(folder: Path) -> Iterator[Post]:
    for number, row in enumerate(_table(folder / "train.En.csv")):
        split = "valid" if _draw(row["tweet"]) < 0.15 else "train"
        yield Post(f"isarcasm-{number}", row["tweet"], int(row["sarcastic"]), split)
        yield Post(f"isarcasm-{number}-rephrased", row["rephrase"], 0, split)
    for number, row in enumerate(_table(folder / "task_A_En_test.csv")):
        yield Post(f"isarcasm-test-{number}", row["text"], int(row["sarcastic"]), "test")


def _pairs(folder: Path) -> Iterator[Post]:
    for number, row in enumerate(_table(folder / "task_C_En_test.csv")):
        for side in "01":
            yield Post(f"{number}-{side}", row[f"text_{side}"], int(row["sarcastic_id"] == side), "test")


def _tweeteval(folder: Path) -> Iterator[Post]:
    for split, name in {"train": "train", "valid": "val", "test": "test"}.items():
        texts, labels = (_lines(folder / f"{name}_{part}.txt") for part in ("text", "labels"))
        for number, (text, label) in enumerate(zip(texts, labels, strict=True)):
            yield Post(f"tweeteval-{name}-{number}", text, int(label), split)


def _figlang(folder: Path) -> Iterator[Post]:
    """Only its training files are public, so some replies of those are held out. The threads are not read."""
    for site in ("reddit", "twitter"):
        rows = map(json.loads, _lines(folder / f"sarcasm_detection_shared_task_{site}_training.jsonl"))
        posts = [
            Post(f"figlang-{site}-{number}", _as_typed(row["response"]), int(row["label"] == "SARCASM"))
            for number, row in enumerate(rows)
        ]
        for number, post in enumerate(sorted(posts, key=lambda post: _draw(post.words().casefold()))):
            yield replace(post, split="test" if number < 300 else "valid" if number < 550 else "")


def _as_typed(tokenised: str) -> str:
    text = re.sub(r"(@USER\s*)+", "@user ", tokenised).replace("<URL>", "")
    return re.sub(r" ([’']) (?=(s|t|m|d|re|ve|ll)\b)", r"\1", re.sub(r" (?=[.,!?:;%)]+(\s|$))", "", text))


def _mmsd2(data: Path) -> Iterator[Post]:
    (dataset,), words = read_datasets(data, "mmsd2"), read_ocr(data / "ocr" / "clean_image_text.txt", "utf-8")
    for post in dataset.posts:
        split = "test" if post.split == "test" else ""
        yield Post(f"mmsd2-{post.id}", post.text, post.label, split, ocr=words.get(post.id, ""))


def _multipico(folder: Path) -> Iterator[Post]:
    """Its English replies, by majority vote."""
    for id, row in json.loads((folder / "MP_dev.json").read_bytes()).items():
        if row["lang"] == "en":
            yield Post(id, row["text"]["reply"], int(row["soft_label"]["1.0"] > 0.5), "test")


def _written(name: str) -> Iterator[Post]:
    """Written, and so labelled, by a language model: on each line a sarcastic post, and sincere ones like it."""
    header, *lines = (line.split("\t") for line in _lines(HERE / f"{name}.tsv"))
    for number, cells in enumerate(lines):
        split = "valid" if _draw("\t".join(cells)) < 0.08 else "train"
        for column, text in zip(header, cells, strict=True):
            if column != "style":
                yield Post(f"{name}-{number}-{column}", text, int(column == "sarcastic"), split)


def _draw(text: str) -> float:
    return int(content_key(text.encode())[:8], 16) / 16**8


def _table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8").removesuffix("\n").split("\n")
