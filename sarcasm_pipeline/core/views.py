"""The views of a post: each is one input that the post offers to an encoder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Literal

from sarcasm_pipeline.core.benchmarks import to_convention
from sarcasm_pipeline.core.cues import without_cues

Side = Literal["text", "image"]


@dataclass(frozen=True)
class _Row:
    field: str  # The attribute of a `Post` that it is made from
    side: Side  # The half of the post that it tells about
    noun: str  # Its name in messages
    source: str  # What a user does to give posts this view
    tower: Side = "text"  # The kind of encoder that reads it
    extra: bool = False  # It only adds to its side, and cannot stand for it.
    rewrite: Callable[[str], str] = str  # Applied to the clean text
    joins_ocr: bool = False  # The words in the picture follow, so that an encoder reads both together.
    whole: bool = False  # It stands for all of a post, and only a finished run can read it.


_TEXT_COLUMN = "Fill in the `text` column"
_TAGS_COLUMN = (
    "Add an `image_tags` column or, for the benchmarks, put MMSD's repository under --data: "
    "its extract/extract_all has them"
)
_ROWS = {
    "text": _Row("text", "text", "text", _TEXT_COLUMN),
    "pixels": _Row(
        "pictures", "image", "picture", "Add an `image` column, or use --image-source tags or none", tower="image"
    ),
    "tags": _Row("tags", "image", "image tags", _TAGS_COLUMN),
    "ocr": _Row("ocr", "image", "text in the picture", "Check --ocr, or choose one --dataset", extra=True),
    "context": _Row("context", "text", "context", "Fill in the `context` column", extra=True),
    "cue-free": _Row("text", "text", "text besides its emoji", _TEXT_COLUMN, extra=True, rewrite=without_cues),
    "words": _Row("text", "text", "text", _TEXT_COLUMN, extra=True, joins_ocr=True),
    "post": _Row("text", "text", "content", _TEXT_COLUMN, extra=True, whole=True),
}
_ROWS |= {
    f"{start}as-{name}": replace(_ROWS[view], extra=True, rewrite=partial(to_convention, to=name))
    for view, start in (("text", ""), ("words", "words-"))
    for name in ("mmsd", "mmsd2", "clean")
}


class View(StrEnum):
    """Its value is the name under which it is stored."""

    TEXT = "text"
    PIXELS = "pixels"
    TAGS = "tags"
    OCR = "ocr"
    CONTEXT = "context"
    CUE_FREE = "cue-free"
    AS_MMSD = "as-mmsd"
    AS_MMSD2 = "as-mmsd2"
    AS_CLEAN = "as-clean"
    WORDS = "words"
    WORDS_AS_MMSD = "words-as-mmsd"
    WORDS_AS_MMSD2 = "words-as-mmsd2"
    WORDS_AS_CLEAN = "words-as-clean"
    POST = "post"

    def __init__(self, name: str) -> None:
        row = _ROWS[name]
        self.field, self.side, self.tower, self.extra = row.field, row.side, row.tower, row.extra
        self.noun, self.source, self.rewrite = row.noun, row.source, row.rewrite
        self.joins_ocr, self.reads_ocr = row.joins_ocr, row.joins_ocr or row.whole or row.field == "ocr"

    def under(self, convention: str) -> "View":
        """What a run that was trained on texts of this convention reads of other posts, in place of this view."""
        if convention == "raw" or self not in (View.TEXT, View.WORDS):
            return self
        return View(f"{'words-' * self.joins_ocr}as-{convention}")
