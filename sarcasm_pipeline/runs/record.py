"""What `run.json` says about a run."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from sarcasm_pipeline.core.benchmarks import BENCHMARKS
from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.streams import Stream, image_source

# While these are off they are left out of a run's identity, so that a new option leaves the stored runs reusable.
OPTIONAL_SETTINGS = {
    **dict.fromkeys(("ocr", "rare_class", "context"), False),
    **dict.fromkeys(("cue_free_share", "neighbour_vote", "tune_learning_rate"), 0.0),
    **dict.fromkeys(("tune_blocks", "tune_rank"), 0),
}


@dataclass(frozen=True)
class Input:
    """A stream that a run reads, and the role that it fills."""

    role: str
    stream: Stream
    width: int


@dataclass(frozen=True)
class Outcome:
    best_epoch: int
    valid: dict[str, Any] | None  # None if it has no validation post that it was not fitted on
    parameters: int
    weights_sha256: str
    threshold: float  # A post is called sarcastic from this probability.
    seen_sha256: str


@dataclass(frozen=True)
class StartRecord:
    """The model that a run was started from. The run holds its weights, and its first inputs are that model's."""

    name: str
    weights_sha256: str
    head: str
    settings: dict[str, Any]
    inputs: int
    start: "StartRecord | None"
    packed: bool = False  # Whether it, or a model that it started from, had forgotten its posts

    @classmethod
    def from_json(cls, body: dict[str, Any] | None) -> Self | None:
        return cls(**{**body, "start": cls.from_json(body["start"])}) if body else None


@dataclass(frozen=True)
class RunRecord:
    head: str
    head_code: str | None
    preset: str
    overrides: dict[str, Any]
    settings: dict[str, Any]
    seed: int
    inputs: list[Input]
    dataset: str
    text_convention: str  # "raw", or the benchmark to whose pre-tokenised form new texts are brought
    posts_digest: str  # Of the training and validation posts: labels, splits and contents, in order.
    counts: dict[str, dict[str, int]]
    limit: int | None
    skipped: int
    provenance: dict[str, str]
    outcome: Outcome | None = None  # None until training has finished.
    cache: str | None = None  # Where it was trained, as seen from the run's folder.
    language: str | None = None  # Of its training posts, as a two-letter code, where `sarc pack` was told
    packed: bool = False  # Whether `sarc pack` has taken out all that tells of its posts
    tuned_inputs: list[Input] | None = None  # Once blocks are tuned: `inputs` as they come out of those
    start: StartRecord | None = None
    chosen: int = 0  # How many of its validation posts were picked in `sarc label`, and so are no sample of a feed
    whole_posts: bool = False  # Whether it reads a long text in passages and heeds authors' marks, as the ready model
    has_scene: bool = False  # Whether its folder holds a second run, as the ready model's does

    @property
    def served_inputs(self) -> list[Input]:
        """What the head reads, and so what encoders make of a new post."""
        return self.tuned_inputs or self.inputs

    @property
    def from_scratch(self) -> bool:
        """Whether its own posts taught it all that it knows, and its validation posts chose its epoch."""
        return self.start is None

    @property
    def corrects_passages(self) -> bool:
        """Whether it corrects what another model makes of a post's passages."""
        return self.whole_posts and not self.from_scratch

    @property
    def calibrated(self) -> bool:
        """Whether its probabilities were fitted to labels."""
        return bool(self.start or self.settings["calibrate"])

    @property
    def forgot_posts(self) -> bool:
        """Whether it has learnt from posts that it cannot recognise."""
        return self.packed or bool(self.start and self.start.packed)

    @property
    def threshold_from_feed(self) -> bool:
        """Whether its threshold was set on all posts of its cache, and not on its validation posts."""
        return bool(self.start or self.chosen)

    @property
    def reads_ocr(self) -> bool:
        return any(one.stream.view.reads_ocr for one in self.inputs)

    @property
    def title(self) -> str:
        return f"{self.head} ({self.preset}) on {self.dataset}, seed {self.seed}"

    @property
    def identity(self) -> str:
        """Equal for runs that would give the same model, however they were asked for."""
        inputs = [(one.role, one.stream.view, one.stream.fingerprint.portable().digest) for one in self.inputs]
        data = [self.dataset, self.posts_digest, self.limit, self.skipped]
        if self.dataset in BENCHMARKS and self.text_convention != self.dataset:  # A user's file of that name
            data.append(self.text_convention)
        if self.start:
            data.append(self.start.weights_sha256)
        settings = {name: value for name, value in self.settings.items() if value or name not in OPTIONAL_SETTINGS}
        return json_digest([self.head, self.head_code, settings, self.seed, data, inputs])

    @property
    def image_source(self) -> str:
        return image_source(one.stream for one in self.inputs)

    @property
    def encoders(self) -> dict[str, str]:
        return {one.role: one.stream.encoder for one in self.inputs}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        inputs = {
            name: [Input(one["role"], Stream.from_json(one["stream"]), one["width"]) for one in body[name]]
            for name in ("inputs", "tuned_inputs")
            if body.get(name)
        }
        outcome = body["outcome"] and Outcome(**body["outcome"])
        return cls(**{**body, **inputs, "outcome": outcome, "start": StartRecord.from_json(body["start"])})
