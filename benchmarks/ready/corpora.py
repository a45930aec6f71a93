"""The public corpora as the ready model learns from them and is tested on them."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from sarcasm_pipeline.core.posts import Dataset, Post, content_key
from sarcasm_pipeline.data.ocr import read_ocr
from sarcasm_pipeline.data.sources import read_datasets

# So many training posts are taken of the largest corpora, which would otherwise cost most of the time.
_MMSD = {"train": 7000, "valid": 600, "test": None}
_FIGLANG = {"reddit": 3400, "twitter": 2000}
_LABEL_TAGS = re.compile(r"#(not|iron(y|ic)\w*|sarcas(m|tic)\w*)\b", re.IGNORECASE)


def read_corpora(data: Path) -> tuple[list[Dataset], list[Dataset]]:
    """Those that it learns from, and those that it is only tested on. No test text is trained or validated on."""
    corpora = data / "corpora"
    learnt = {
        "isarcasm": _isarcasm(corpora / "isarcasmeval"),
        "tweeteval": _tweeteval(corpora / "tweeteval-irony"),
        "figlang": _figlang(corpora / "figlang"),
        "mmsd2": _mmsd2(data),
        "sentences": _sentences(),
    }
    unseen = {"isarcasm-pairs": _pairs(corpora / "isarcasmeval"), "multipico": _multipico(corpora / "multipico")}
    posts = {name: [post for post in of if post.words()] for name, of in (learnt | unseen).items()}
    tested = {post.words().casefold() for of in posts.values() for post in of if post.split == "test"}
    datasets = {
        name: Dataset(name, [post for post in of if post.split == "test" or post.words().casefold() not in tested])
        for name, of in posts.items()
    }
    return [datasets[name] for name in learnt], [datasets[name] for name in unseen]


def _isarcasm(folder: Path) -> Iterator[Post]:
    for number, row in enumerate(_table(folder / "train.En.csv")):
        split, group = "valid" if _draw(row["tweet"]) < 0.15 else "train", str(number)
        yield Post(group, row["tweet"], int(row["sarcastic"]), split, group=group)
        yield Post(f"{group}-rephrased", row["rephrase"], 0, split, group=group)
    for number, row in enumerate(_table(folder / "task_A_En_test.csv")):
        yield Post(f"test-{number}", row["text"], int(row["sarcastic"]), "test")


def _pairs(folder: Path) -> Iterator[Post]:
    for number, row in enumerate(_table(folder / "task_C_En_test.csv")):
        for side in "01":
            yield Post(
                f"{number}-{side}", row[f"text_{side}"], int(row["sarcastic_id"] == side), "test", group=str(number)
            )


def _tweeteval(folder: Path) -> Iterator[Post]:
    """Its test tweets have the hashtags by which they were collected, which give the label away."""
    for split, name in {"train": "train", "valid": "val", "test": "test"}.items():
        texts, labels = (_lines(folder / f"{name}_{part}.txt") for part in ("text", "labels"))
        for number, (text, label) in enumerate(zip(texts, labels, strict=True)):
            yield Post(f"{name}-{number}", _LABEL_TAGS.sub(" ", text), int(label), split)


def _figlang(folder: Path) -> Iterator[Post]:
    """Only its training files are public, so some replies of those are held out. The threads are not read."""
    for site, most in _FIGLANG.items():
        rows = map(json.loads, _lines(folder / f"sarcasm_detection_shared_task_{site}_training.jsonl"))
        posts = (
            Post(f"{site}-{number}", _as_typed(row["response"]), int(row["label"] == "SARCASM"))
            for number, row in enumerate(rows)
        )
        for number, post in enumerate(_some(posts, most)):
            yield replace(post, split="test" if number < 300 else "valid" if number < 550 else "train")


def _as_typed(tokenised: str) -> str:
    text = re.sub(r"(@USER\s*)+", "@user ", tokenised).replace("<URL>", "")
    return re.sub(r" ([’']) (?=(s|t|m|d|re|ve|ll)\b)", r"\1", re.sub(r" (?=[.,!?:;%)]+(\s|$))", "", text))


def _mmsd2(data: Path) -> Iterator[Post]:
    (dataset,), words = read_datasets(data, "mmsd2"), read_ocr(data / "ocr" / "clean_image_text.txt", "utf-8")
    for split, most in _MMSD.items():
        for post in _some((post for post in dataset.posts if post.split == split), most):
            yield Post(post.id, post.text, post.label, split, ocr=words.get(post.id, ""))


def _sentences() -> Iterator[Post]:
    """Written, and so labelled, by a language model: a sarcastic post, and two sincere ones on its topic."""
    for number, line in enumerate(_lines(Path(__file__).with_name("sentences.tsv"))[1:]):
        split = "valid" if _draw(line) < 0.1 else "train"
        for kind, text in enumerate(line.split("\t")):
            yield Post(f"{number}-{kind}", text, int(kind == 0), split, group=str(number))


def _multipico(folder: Path) -> Iterator[Post]:
    """Its English replies, by majority vote."""
    for id, row in json.loads((folder / "MP_dev.json").read_bytes()).items():
        if row["lang"] == "en":
            yield Post(id, row["text"]["reply"], int(row["soft_label"]["1.0"] > 0.5), "test")


def _some(posts: Iterable[Post], most: int | None) -> list[Post]:
    """In an order that looks random, and in which copies of a text follow each other."""
    return sorted(posts, key=lambda post: _draw(post.words().casefold()))[:most]


def _draw(text: str) -> float:
    return int(content_key(text.encode())[:8], 16) / 16**8


def _table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8").removesuffix("\n").split("\n")
