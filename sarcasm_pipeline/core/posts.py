"""Posts, and the content keys under which their features are stored."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sarcasm_pipeline.core.cues import without_cues

SPLITS = ("train", "valid", "test")
CLASSES = ("not sarcastic", "sarcastic")  # By label

# A view is one input that a post offers to an encoder. Each stands for the text or the image side.
VIEW_SIDES = {"text": "text", "pixels": "image", "tags": "image", "cue-free": "text", "ocr": "image"}
# These only add to a side: the text without its hashtags and emoji, and the text inside the picture.
EXTRA_VIEWS = ("cue-free", "ocr")

_HALF_EMOJI = re.compile("[\ud800-\udfff]")


def clean_text(text: str) -> str:
    """The form in which a text is hashed and encoded.

    In MMSD stray spaces alone give the label away, so whitespace is collapsed. Tokenizers refuse
    lone surrogates, which cutting a post in the middle of an emoji leaves behind.
    """
    return " ".join(_HALF_EMOJI.sub("\ufffd", text).split())


def content_key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True, slots=True, order=True)
class Picture:
    """Where a picture is: a file, or a row of a Parquet file that embeds it."""

    path: str
    row: int = -1

    def __str__(self) -> str:
        return self.path if self.row < 0 else f"{self.path}, row {self.row + 1}"


@dataclass(frozen=True, slots=True)
class Post:
    id: str
    text: str
    label: int
    split: str
    picture: Picture | None = None
    tags: str = ""
    ocr: str = ""
    picture_key: str = ""  # Empty until the picture has been read.

    def words(self, view: str) -> str:
        """What a text encoder is given for `view`."""
        if view == "cue-free":
            return without_cues(clean_text(self.text))
        return clean_text({"text": self.text, "tags": self.tags, "ocr": self.ocr}[view])

    def has(self, view: str) -> bool:
        return bool(self.picture_key if view == "pixels" else self.words(view))

    def key(self, view: str) -> str:
        """The content key of `view`, or an empty string if the post lacks it."""
        if view == "pixels":
            return self.picture_key
        words = self.words(view)
        return content_key(words.encode()) if words else ""

    def mark(self) -> int:
        """63 bits that tell this post, by its id and text, from others."""
        return int(content_key(f"{self.id!a} {self.key('text')}".encode())[:16], 16) >> 1


@dataclass(frozen=True, slots=True)
class Skipped:
    """A post that was left out because its picture could not be read."""

    id: str
    split: str
    reason: str


@dataclass(frozen=True)
class Dataset:
    name: str
    posts: Sequence[Post]
    limit: int | None = None  # Posts a split, if this is a sample.
    skipped: Sequence[Skipped] = field(default_factory=list)

    def rows(self, split: str) -> list[int]:
        return [row for row, post in enumerate(self.posts) if post.split == split]

    def skipped_in(self, *splits: str) -> int:
        return sum(post.split in splits for post in self.skipped)

    def counts(self) -> dict[str, dict[str, int]]:
        labels = {split: [self.posts[row].label for row in self.rows(split)] for split in SPLITS}
        return {split: {"posts": len(of), "sarcastic": sum(of)} for split, of in labels.items()}
