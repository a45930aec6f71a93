"""What a stream of features is, and what decides its numbers."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.views import View

LOCAL = "local folder"  # Stands for the checkpoint's id: a folder is known by its files, wherever it lies.
IMPORTED = "imported"  # Stands there for features that another program made.
TUNED = "-tuned-"  # In the name of an encoder whose blocks a run has tuned
PRECISIONS = ("fp32", "fp16", "bf16", "int8")
THIRDS = "masked means at 1/3, 2/3 and all of the depth"
TOKEN_STATES = "last-layer token states"
BELOW_BLOCKS = "states below the last blocks"
TWO_MEANS = "masked means below the tuned blocks and above them"
GRID = 4
PATCH_GRID = f"last-layer patch states, averaged to {GRID}x{GRID}"
LOG_ODDS = "log-odds"  # In place of a pooling, for the output of a finished run
PICTURES = "upright RGB on white, the checkpoint's PIL processor"

# These words go into every digest, so they never change. A new rule gets a clause of its own.
CLAUSES = {
    "lower_case": ", lower case",
    "spell_emoji": ", unknown emoji spelled out",
    "plain_specials": ", special tokens split",
    "clean": ", cleaned",
}


@dataclass(frozen=True)
class TextRules:
    """How a text becomes tokens."""

    limit: int = 77
    prefix: str = ""
    lower_case: bool = False
    spell_emoji: bool = False  # Those that the vocabulary lacks
    plain_specials: bool = False  # For vocabularies in which a typed `</s>` is also an ordinary entry
    clean: bool = False  # Whether what platforms put on a text is taken off first

    def __str__(self) -> str:
        prefix = f", after '{self.prefix}'" if self.prefix else ""
        clauses = "".join(clause for name, clause in CLAUSES.items() if getattr(self, name))
        return f"whitespace collapsed, cut at {self.limit} tokens{prefix}{clauses}"


@dataclass(frozen=True)
class Spec:
    """Everything besides the content that changes a feature. Encoders follow it, and it is a stream's fingerprint."""

    checkpoint: str
    revision: str
    tower: str
    preprocessing: TextRules | str  # Of texts; or else `PICTURES`, or a name for what another program did
    pooling: str
    precision: str
    engine: str = ""  # Only where the engine changes the numbers
    blocks: int = 0  # How many of the last blocks are to be tuned, or have been
    tuned: str = ""  # The SHA-256 of the weights that a run has learnt: of those blocks or, for its output, of all

    @property
    def digest(self) -> str:
        """It names a folder of shards. The optional fields count only where they are set."""
        optional, fields = ("engine", "blocks", "tuned"), self._in_words()
        return json_digest({name: of for name, of in fields.items() if of or name not in optional})[:16]

    @property
    def text(self) -> TextRules | None:
        return self.preprocessing if isinstance(self.preprocessing, TextRules) else None

    @property
    def tokens_pooling(self) -> str:
        return TOKEN_STATES if self.tower == "text" else PATCH_GRID

    @property
    def tokens(self) -> bool:
        """Whether a feature is many vectors."""
        return self.pooling in (TOKEN_STATES, PATCH_GRID, BELOW_BLOCKS)

    @property
    def plainly_pooled(self) -> bool:
        """Whether it is one vector that any run can read. A tuned one is of use only beside the weights of its run."""
        return not (self.tokens or self.tuned)

    @property
    def cut(self) -> bool:
        """Whether it has yet to pass the encoder's last blocks."""
        return self.pooling == BELOW_BLOCKS

    def cut_below(self, blocks: int) -> Self:
        return replace(self, pooling=BELOW_BLOCKS, blocks=blocks)

    @property
    def local(self) -> bool:
        return self.checkpoint == LOCAL

    @property
    def imported(self) -> bool:
        return self.checkpoint == IMPORTED

    @property
    def suffix(self) -> str:
        """In int8 or bf16 an encoder has other features, and so this is added to its name."""
        return f"-{self.precision}" if self.precision in ("int8", "bf16") else ""

    def prepared_as(self, other: Self) -> Self:
        """The same model, with the preprocessing and the engine of `other`."""
        return replace(self, preprocessing=other.preprocessing, engine=other.engine)

    @property
    def layers(self) -> int:
        """How many equally wide vectors a feature joins, the deepest last."""
        return {THIRDS: 3, TWO_MEANS: 2}.get(self.pooling, 1)

    def portable(self) -> Self:
        """The same for fp16 and fp32: people train on a GPU and predict on a CPU."""
        return replace(self, precision="fp32") if self.precision == "fp16" else self

    def differences(self, other: Self) -> list[str]:
        ours, theirs = self.portable()._in_words(), other.portable()._in_words()
        return [f"{key} is {theirs[key]!r}, not {ours[key]!r}" for key in ours if ours[key] != theirs[key]]

    def _in_words(self) -> dict[str, Any]:
        return asdict(self) | {"preprocessing": str(self.preprocessing)}


@dataclass(frozen=True)
class Stream:
    """One view of every post, through one tower of one encoder."""

    encoder: str
    source: str  # The hub id, or the folder, to load it from.
    view: View
    fingerprint: Spec

    @property
    def name(self) -> str:
        kind = f":below-{self.fingerprint.blocks}" if self.fingerprint.cut else ":tokens" * self.fingerprint.tokens
        return f"{self.encoder}:{self.view}{kind}"

    @property
    def side(self) -> str | None:
        """The side that it can stand for on its own."""
        return None if self.view.extra else self.view.side

    def interchangeable(self, other: Self) -> bool:
        return self.view == other.view and self.fingerprint.portable() == other.fingerprint.portable()

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """The inverse of `asdict`."""
        spec = dict(record["fingerprint"])
        if isinstance(spec["preprocessing"], dict):
            spec["preprocessing"] = TextRules(**spec["preprocessing"])
        return cls(record["encoder"], record["source"], View(record["view"]), Spec(**spec))


def shared_passes(specs: Iterable[Spec]) -> dict[Spec, Spec]:
    """Each one → that whose pass through the encoder gives it. A pass gives a pooled feature and one kind of states."""

    def encoder(one: Spec) -> Spec:
        return replace(one, pooling="", blocks=0 if one.cut else one.blocks)

    ordered = sorted(dict.fromkeys(specs), key=lambda one: not one.tokens)
    first = {encoder(one): one for one in reversed(ordered)}
    return {one: one if one.tokens else first[encoder(one)] for one in ordered}


def image_source(streams: Iterable[Stream]) -> str:
    """What stands for the picture in `streams`: pixels, tags, both or none."""
    return "+".join(sorted({stream.view for stream in streams if stream.side == "image"})) or "none"
