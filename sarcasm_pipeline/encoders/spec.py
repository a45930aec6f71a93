"""An encoder as data, and the fingerprint that is derived from it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.streams import (
    BELOW_BLOCKS,
    IMPORTED,
    LOCAL,
    PATCH_GRID,
    PRECISIONS,
    TOKEN_STATES,
    Fingerprint,
)

# These words are part of every stored key, so they never change. A new rule gets a clause of its own.
_PICTURES = "upright RGB on white, the checkpoint's PIL processor"
_CLAUSES = {
    "lower_case": ", lower case",
    "spell_emoji": ", unknown emoji spelled out",
    "plain_specials": ", special tokens split",
}
_TEXTS = re.compile(r"whitespace collapsed, cut at ([1-9]\d*) tokens(?:, after '(.*)')?.*")


@dataclass(frozen=True)
class TextRules:
    """How a clean text becomes tokens."""

    limit: int = 77
    prefix: str = ""
    lower_case: bool = False
    spell_emoji: bool = False  # Those that the vocabulary lacks
    plain_specials: bool = False  # For vocabularies in which a typed `</s>` is also an ordinary entry

    @property
    def words(self) -> str:
        prefix = f", after '{self.prefix}'" if self.prefix else ""
        clauses = "".join(clause for name, clause in _CLAUSES.items() if getattr(self, name))
        return f"whitespace collapsed, cut at {self.limit} tokens{prefix}{clauses}"

    @classmethod
    def from_words(cls, words: str) -> Self | None:
        if not (found := _TEXTS.fullmatch(words)):
            return None
        return cls(int(found[1]), found[2] or "", **{name: clause in words for name, clause in _CLAUSES.items()})


@dataclass(frozen=True)
class Spec:
    """One tower of one checkpoint, with everything that decides its features."""

    source: str  # The hub id, or the folder
    local: bool
    revision: str
    text: TextRules | None  # None for the image tower
    pooling: str
    precision: str = "fp32"
    engine: str = ""  # Only where the engine changes the numbers
    blocks: int = 0  # How many of the last blocks are to be tuned, or have been
    tuned: str = ""  # The SHA-256 of `tuning`
    tuning: Path | None = field(default=None, compare=False)  # The file of changed weights, in a run's folder

    @property
    def cut(self) -> bool:
        return self.pooling == BELOW_BLOCKS

    @property
    def tower(self) -> str:
        return "text" if self.text else "image"

    @property
    def tokens_pooling(self) -> str:
        return TOKEN_STATES if self.text else PATCH_GRID

    @property
    def fingerprint(self) -> Fingerprint:
        checkpoint, preprocessing = LOCAL if self.local else self.source, self.text.words if self.text else _PICTURES
        rest = self.pooling, self.precision, self.engine, self.blocks, self.tuned
        return Fingerprint(checkpoint, self.revision, self.tower, preprocessing, *rest)

    @classmethod
    def stored(cls, source: str, stored: Fingerprint, tunings: Mapping[str, Path] | None = None) -> Self:
        """The spec that a cache or a run has kept. One that this release cannot follow to the letter is refused."""
        if stored.checkpoint == IMPORTED:
            raise InputError(
                f"The features of {source} were imported, so sarc cannot compute them for other texts or pictures. "
                "Put those posts into a cache, add their features with `sarc cache import`, and use `sarc eval --run`."
            )
        if not (tuning := (tunings or {}).get(stored.tuned)) and stored.tuned:
            raise InputError(f"These features are of {source} as a run has tuned it. Only that run can make more.")
        text, local = TextRules.from_words(stored.preprocessing), stored.local
        rest = stored.pooling, stored.precision, stored.engine, stored.blocks, stored.tuned, tuning
        spec = cls(source, local, stored.revision, text, *rest)
        if spec.fingerprint != stored or spec.precision not in PRECISIONS or spec.engine not in ("", "onnx"):
            raise InputError(
                f"This release cannot encode with {source} as it was stored ({stored.preprocessing}; "
                f"{stored.precision}). Upgrade sarc, or extract and train again."
            )
        return spec
