"""The views of a post: each is one input that the post offers to an encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Literal

from sarcasm_pipeline.core.conventions import to_convention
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
    **{
        f"as-{name}": _Row("text", "text", "text", _TEXT_COLUMN, extra=True, rewrite=partial(to_convention, to=name))
        for name in ("mmsd", "mmsd2")
    },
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

    def __init__(self, name: str) -> None:
        row = _ROWS[name]
        self.field, self.side, self.tower, self.extra = row.field, row.side, row.tower, row.extra
        self.noun, self.source, self.rewrite = row.noun, row.source, row.rewrite

    def under(self, convention: str) -> "View":
        """What a run that was trained on texts of this convention reads of other posts, in place of this view."""
        return View(f"as-{convention}") if self is View.TEXT and convention != "raw" else self
