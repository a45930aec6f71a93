"""Turn a row's cells, named by field, into a post. A faulty cell raises ValueError with the fix."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError, listing
from sarcasm_pipeline.core.posts import Picture, Post
from sarcasm_pipeline.data.columns import plain_name
from sarcasm_pipeline.data.rows import Embedded, Row

MAX_CHARACTERS = 100_000

_LABELS = {
    **dict.fromkeys(("1", "true", "yes", "sarcastic", "sarcasm"), 1),
    **dict.fromkeys(("0", "false", "no", "not_sarcastic", "non_sarcastic", "not_sarcasm"), 0),
}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
    "": "",
}
_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif")

Cells = Mapping[str, Any]


def to_posts(source: Path, rows: Iterable[Row], image_dir: Path) -> list[Post]:
    """Every row as a post, or an error that lists the rows at fault."""
    posts: list[Post] = []
    problems: list[str] = []
    seen: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        try:
            post = _to_post(row, number, image_dir)
            if post.id in seen:
                raise ValueError(f"the id {post.id!r} is also at {seen[post.id]}; give each post its own")
        except ValueError as problem:
            problems.append(f"{row.where}: {problem}")
        else:
            seen[post.id] = row.where
            posts.append(post)
    if any(post.split for post in posts):
        advice = "the split is empty; write train, valid or test, or leave it empty for all posts"
        problems += [f"{seen[post.id]}: {advice}" for post in posts if not post.split]
    if problems:
        raise InputError(f"Correct these in {source}:\n{listing(problems)}")
    if not posts:
        raise InputError(f"{source} holds no posts. Add a row for each, under the header.")
    return posts


def id_of(cells: Cells, number: int) -> str:
    """Without a column of ids, a post's id is its `number` among the posts."""
    if "id" not in cells:
        return str(number)
    if not (id := text_of(cells, "id").strip()):
        raise ValueError("the id is empty; give each post its own")
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", id):
        raise ValueError(f"a spreadsheet rounded the id to {id}; take the ids again, into a column formatted as text")
    return id


def text_of(cells: Cells, name: str) -> str:
    value = cells.get(name)
    if name == "image_tags" and isinstance(value, list):
        value = " ".join(map(str, value))
    if isinstance(value, list | dict | Embedded):
        raise ValueError(f"the {name} is not a single text or number; give one")
    if isinstance(value, float):  # A column of whole numbers turns into floats once it has an empty cell.
        whole = f"{value:.0f}" if abs(value) < 1e15 else f"{value:.14e}"
        value = None if math.isnan(value) else whole if value.is_integer() else value
    text = "" if value is None else str(value)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the {name} is longer than the limit of {MAX_CHARACTERS:,} characters; shorten it")
    return text


def picture_of(cells: Cells, image_dir: Path) -> Picture | Embedded | None:
    """A name without a suffix, such as an id, finds the file that has one."""
    if isinstance(cells.get("image"), Picture | Embedded):
        return cells["image"]
    if not (name := text_of(cells, "image").strip().replace("\\", "/")):
        return None
    if re.match(r"https?://", name, re.IGNORECASE):
        raise ValueError("the image is a web address, which sarc does not fetch; download it and give its path")
    candidates = [os.path.normpath(image_dir / name)]
    if not Path(name).suffix:
        candidates += [candidates[0] + suffix for suffix in _PICTURE_SUFFIXES]
    if re.match(r"[A-Za-z]:/", name):  # Written on another machine: look for the file itself.
        candidates.append(str(image_dir / Path(name).name))
    found = filter(os.path.isfile, candidates) if len(candidates) > 1 else iter(())
    return Picture(next(found, candidates[0]))


def _to_post(row: Row, number: int, image_dir: Path) -> Post:
    if row.problem:
        raise ValueError(row.problem)
    id, label, split = id_of(row.cells, number), text_of(row.cells, "label").strip(), text_of(row.cells, "split")
    label_name = re.sub(r"(?<=^[01])([.,]0+)?(e\+0+)?$", "", plain_name(label))  # As in 1.0 and 1.00E+00
    if label_name not in _LABELS:
        raise ValueError(f"the label is {label!r}; write 1 for sarcastic or 0 for not")
    if plain_name(split) not in _SPLITS:
        raise ValueError(f"the split is {split!r}; write train, valid or test")
    text, tags, ocr = (text_of(row.cells, name) for name in ("text", "image_tags", "ocr"))
    picture = picture_of(row.cells, image_dir)
    place = picture.place if isinstance(picture, Embedded) else picture
    return Post(id, text, _LABELS[label_name], _SPLITS[plain_name(split)], (place,) if place else (), tags, ocr)
