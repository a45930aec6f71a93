"""Turn named cells into posts, whatever file they came from."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError, listing
from sarcasm_pipeline.core.posts import Picture, Post

COLUMNS = ("id", "text", "image", "label", "split", "image_tags", "ocr")
REQUIRED = ("id", "text", "label", "split")
MAX_CHARACTERS = 100_000

_LABELS = {
    **dict.fromkeys(("1", "true", "yes", "sarcastic"), 1),
    **dict.fromkeys(("0", "false", "no", "not_sarcastic", "non_sarcastic"), 0),
}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}

# Where a post stands in its file, and its cells by column.
Record = tuple[str, Mapping[str, Any]]


def plain_name(name: str) -> str:
    """`Image Tags ` and `image-tags` are both `image_tags`."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def to_posts(source: Path, records: Iterable[Record], image_dir: Path) -> list[Post]:
    """Every record as a post, or an error that lists the records at fault."""
    posts: list[Post] = []
    problems: list[str] = []
    seen: dict[str, str] = {}
    folder = str(image_dir.resolve())
    for where, cells in records:
        try:
            post = _to_post(cells, folder)
            if post.id in seen:
                raise ValueError(f"the id {post.id!r} is also at {seen[post.id]}; give each post its own")
        except ValueError as problem:
            problems.append(f"{where}: {problem}")
        else:
            seen[post.id] = where
            posts.append(post)
    if problems:
        raise InputError(f"Correct these in {source}:\n{listing(problems)}")
    if not posts:
        raise InputError(f"{source} holds no posts. Add a row for each, with: {', '.join(REQUIRED)}, image.")
    return posts


def _to_post(cells: Mapping[str, Any], folder: str) -> Post:
    if missing := [name for name in REQUIRED if name not in cells]:
        raise ValueError(f"no {missing[0]!r}; each post needs {', '.join(REQUIRED)}")
    id, label, split = (_text(cells, name).strip() for name in ("id", "label", "split"))
    if not id:
        raise ValueError("the id is empty; give each post its own")
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", id):
        raise ValueError(f"a spreadsheet rounded the id to {id}; export that column as text")
    label_name = re.sub(r"[.,]0+$", "", plain_name(label))
    if label_name not in _LABELS:
        raise ValueError(f"the label is {label!r}; write 1 for sarcastic or 0 for not")
    if plain_name(split) not in _SPLITS:
        raise ValueError(f"the split is {split!r}; write train, valid or test")
    text, tags, ocr = (_text(cells, name) for name in ("text", "image_tags", "ocr"))
    return Post(id, text, _LABELS[label_name], _SPLITS[plain_name(split)], _picture(cells, folder), tags, ocr)


def _picture(cells: Mapping[str, Any], folder: str) -> Picture | None:
    if isinstance(cells.get("image"), Picture):
        return cells["image"]
    name = _text(cells, "image").strip().replace("\\", "/")
    return Picture(os.path.normpath(Path(folder, name))) if name else None


def _text(cells: Mapping[str, Any], name: str) -> str:
    value = cells.get(name)
    if name == "image_tags" and isinstance(value, list):
        value = " ".join(map(str, value))
    if isinstance(value, list | dict):
        raise ValueError(f"{name!r} holds several values; give one")
    text = "" if value is None else str(value)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{name!r} is longer than the limit of {MAX_CHARACTERS:,} characters; shorten it")
    return text
