"""Posts, and the content keys under which their features are stored."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from sarcasm_pipeline.core.views import View

SPLITS = ("train", "valid", "test")
CLASSES = ("not sarcastic", "sarcastic")  # By label
# The label and the split of a post that nobody has labelled. It is encoded, and is in none of `SPLITS`.
NO_LABEL, UNLABELLED = -1, "unlabelled"
RANDOM, CHOSEN = "random", "chosen"  # How a post came to be labelled: drawn from its feed, or picked

_HALF_EMOJI = re.compile("[\ud800-\udfff]")


def clean_text(text: str) -> str:
    """The form in which a text is hashed and encoded.

    In MMSD stray spaces alone give the label away, so whitespace is collapsed. Tokenizers refuse
    lone surrogates, which cutting a post in the middle of an emoji leaves behind.
    """
    return " ".join(_HALF_EMOJI.sub("\ufffd", text).split())


def content_key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def pictures_key(keys: Iterable[str]) -> str:
    """The content key of a post's pictures, from each one's. Their order and repeats make no difference."""
    distinct = sorted(set(keys))
    return content_key(" ".join(distinct).encode()) if len(distinct) > 1 else "".join(distinct)


@dataclass(frozen=True, slots=True, order=True)
class Picture:
    """A file, a row of a Parquet file that embeds it, or the picture's own bytes."""

    path: str  # With `data`, where the bytes came from, for messages
    row: int = -1
    data: bytes = field(default=b"", repr=False)

    def __str__(self) -> str:
        return self.path if self.row < 0 else f"{self.path}, row {self.row + 1}"


@dataclass(frozen=True, slots=True)
class Post:
    id: str = ""
    text: str = ""
    label: int = NO_LABEL
    split: str = UNLABELLED  # Empty for a labelled post that is yet to get one
    pictures: tuple[Picture, ...] = ()
    tags: str = ""
    ocr: str = ""
    picture_key: str = ""  # The `pictures_key`. Empty until the pictures have been read.
    context: str = ""  # The posts that it replies to, a line each and the nearest first: encoders read the start.
    group: str = ""  # Shared by related posts, such as a tweet and its rephrasing, which stay in one split
    drawn: str = ""  # `RANDOM` or `CHOSEN`, where that is known
    picture_hashes: tuple[int, ...] = ()  # For each of `pictures`, once read: alike for pictures that look alike

    @property
    def picked(self) -> bool:
        """Whether a model or a person chose it for labelling, so that it is no sample of its feed."""
        return self.drawn == CHOSEN

    def words(self, view: View = View.TEXT) -> str:
        """What a text encoder is given for `view`."""
        words = view.rewrite(clean_text(getattr(self, view.field)))
        return " | ".join(filter(None, (words, clean_text(self.ocr)))) if view.joins_ocr else words

    def content(self, view: View) -> str | tuple[Picture, ...]:
        """What an encoder is given for `view`. It is empty if the post lacks that."""
        return self.pictures if view.tower == "image" else self.words(view)

    def has(self, view: View) -> bool:
        return bool(self.picture_key if view.tower == "image" else self.words(view))

    def key(self, view: View = View.TEXT) -> str:
        """The content key of `view`, or an empty string if the post lacks it."""
        if view.tower == "image":
            return self.picture_key
        if view == View.POST:
            parts = self.text, self.context, self.tags, self.ocr, self.picture_key or self.file_names_key()
            return content_key(ascii(parts).encode())
        words = self.words(view)
        return content_key(words.encode()) if words else ""

    def file_names_key(self) -> str:
        """Of its pictures' names, which are known before the pictures are read, and outlast a move of their folder."""
        names = sorted({f"{PurePath(picture.path).name!a} {picture.row}" for picture in self.pictures})
        return content_key(" ".join(names).encode()) if names else ""

    def mark(self) -> int:
        """63 bits that tell this post, by its id and text, from others."""
        return int(content_key(f"{self.id!a} {self.key()}".encode())[:16], 16) >> 1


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
