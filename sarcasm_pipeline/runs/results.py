"""Stored results, from which every table and plot is derived."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from sarcasm_pipeline.core.files import json_digest, list_digest, read_document, relative_path, write_document
from sarcasm_pipeline.core.posts import NO_LABEL, Post
from sarcasm_pipeline.core.streams import TUNED
from sarcasm_pipeline.metrics.comparison import Difference
from sarcasm_pipeline.runs.predictions import Predictions, labels_digest, read_predictions
from sarcasm_pipeline.runs.upgrades import upgraded_results

VERSION = 3
_TUNED_NAME = re.compile(rf"{TUNED}[0-9a-f]{{6}}\b")
_POST_PARTS = ("picture_key", "tags", "ocr", "context", "group")

Digests = dict[str, str]  # Of each part of a cache's posts, or of a run's weights
Snapshot = dict[str, Digests]  # What a result or an audit rests on, by path. It shows when that is out of date.


@dataclass(frozen=True)
class SeedResult:
    seed: int
    run: str  # Empty under cross-validation, which keeps no models
    predictions: str  # Empty if the run is read-only, so that they could not be stored
    metrics: dict[str, Any]  # `auc` is None for posts of one class.
    threshold: float = 0.5
    flagged: int | None = None  # How many posts it calls sarcastic
    intervals: dict[str, Any] = field(default_factory=dict)  # Each metric's 95% interval, or None


@dataclass(frozen=True)
class Result:
    """One recipe on one split under one protocol, for one or more seeds."""

    protocol: str
    head: str
    preset: str
    overrides: dict[str, Any]
    label: str  # The row's name in a table
    split: str
    cache: str
    data_digest: str  # Equal for results on the same posts, whatever their heads
    recipe_digest: str  # Equal for results that differ only in their seeds or the posts scored
    posts: int  # That were scored
    seen_in_training: int  # Posts of the split that the run knows. Unless they are `left_out`, they were scored.
    skipped: int  # Posts of this split that were left out for their pictures
    skipped_in_training: int
    sample: bool
    image_source: str
    encoders: dict[str, str]
    features: str  # "pooled" or "tokens"
    parameters: int
    runs: list[SeedResult]
    threshold: float = 0.5  # The mean of the seeds' own
    against: str | None = None  # The label of the reference for `differences`
    differences: dict[str, Difference] = field(default_factory=dict)
    repeated_texts: int = 0  # Further test posts that have the text of such a post, and are not that post
    threshold_support: dict[str, Any] | None = None  # Of a precision target
    warnings: list[str] = field(default_factory=list)
    sarcastic: int = 0  # How many of the posts are
    left_out: dict[str, int] = field(default_factory=dict)  # Posts that were not scored, as "seen" or "picked"
    reads_ocr: bool = False  # The words in pictures, on their own or as part of the text
    folds: int = 0  # Of a cross-validation
    made: str = ""  # When its study was stored

    @property
    def tuned(self) -> bool:
        """Whether it has tuned an encoder's blocks, or reads an encoder that another run has tuned."""
        return bool(self.overrides.get("tune_blocks")) or any(map(_TUNED_NAME.search, self.encoders.values()))

    def has(self, metric: str) -> bool:
        return all(run.metrics[metric] is not None for run in self.runs)

    def mean(self, metric: str) -> float:
        return float(np.mean([run.metrics[metric] for run in self.runs]))

    def deviation(self, metric: str) -> float | None:
        if len(self.runs) < 2 or not self.has(metric):
            return None
        return float(np.std([run.metrics[metric] for run in self.runs], ddof=1))

    def interval(self, metric: str) -> tuple[float, float] | None:
        """How far other posts could move a seed's score: the mean of the seeds' 95% intervals."""
        if not all(seeds := [run.intervals.get(metric) for run in self.runs]):
            return None
        low, high = np.mean(np.array(seeds), axis=0).tolist()
        return low, high

    def to_json(self) -> dict[str, Any]:
        metrics = self.runs[0].metrics
        deviations = {metric: self.deviation(metric) for metric in metrics} if len(self.runs) > 1 else None
        means = {metric: self.mean(metric) if self.has(metric) else None for metric in metrics}
        intervals = {metric: self.interval(metric) for metric in metrics}
        fields = {name: value for name, value in asdict(self).items() if name != "made"}
        fields["differences"] = {metric: one.to_json() for metric, one in self.differences.items()}
        return {**fields, **means, "seeds": len(self.runs), "std": deviations, "intervals": intervals}

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        runs = [SeedResult(**run) for run in body["runs"]]
        differences = {metric: Difference(**one) for metric, one in body["differences"].items()}
        return cls(**{**body, "runs": runs, "differences": differences})


@dataclass(frozen=True)
class Study:
    """What one command measured."""

    kind: str  # "comparison", "ablation" or "sweep"
    results: list[Result]
    varied: list[str] = field(default_factory=list)  # A sweep's settings
    chosen: str | None = None  # The label that won a sweep on validation
    made: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    snapshot: Snapshot = field(default_factory=dict)


def read_seeds(result: Result) -> list[Predictions]:
    return [read_predictions(Path(run.predictions), run.threshold) for run in result.runs if run.predictions]


def posts_digests(posts: Sequence[Post]) -> Digests:
    labelled = [post for post in posts if post.label != NO_LABEL]
    digests = {"posts": list_digest((post.id, post.split, post.label, post.words()) for post in labelled)}
    for split in ("valid", "test"):
        digests |= labels_digest(split, ((post.id, post.label) for post in labelled if post.split == split))
    parts = {part: [getattr(post, part) for post in labelled] for part in _POST_PARTS}
    return digests | {part: list_digest(values) for part, values in parts.items() if any(values)}


def run_digests(weights_sha256: str) -> Digests:
    return {"weights": weights_sha256}


def has_changed(then: Digests, now: Digests) -> bool:
    """A part that was added since, such as pictures beside image tags, leaves what was measured as it was."""
    return any(now.get(part, digest) != digest for part, digest in then.items())


def stored_path(path: str, runs: Path) -> str:
    """As seen from the runs folder, so that a project can move as a whole."""
    return path and relative_path(Path(path).resolve(), runs)


def loaded_path(path: str, runs: Path) -> str:
    return path and os.path.normpath(runs.resolve() / path)


def save_study(runs: Path, study: Study) -> None:
    """Paths are stored relative to the runs folder. The same study of the same runs replaces itself."""
    stored = _with_paths(study, lambda path: stored_path(path, runs))
    digest = json_digest(
        [[run.predictions or [run.run, result.data_digest] for run in result.runs] for result in stored.results]
    )
    write_document(runs / "results" / f"{study.kind}-{digest[:12]}.json", "results", VERSION, asdict(stored))


def load_studies(runs: Path) -> list[Study]:
    """Oldest first."""
    studies = []
    for path in (runs / "results").glob("*.json"):
        body = upgraded_results(read_document(path, "results", VERSION), runs)
        results = [Result.from_json({**result, "made": body["made"]}) for result in body.pop("results")]
        studies.append(_with_paths(Study(**body, results=results), lambda path: loaded_path(path, runs)))
    return sorted(studies, key=lambda study: study.made)


def _with_paths(study: Study, change: Callable[[str], str]) -> Study:
    results = [
        replace(
            result,
            cache=change(result.cache),
            runs=[replace(run, run=change(run.run), predictions=change(run.predictions)) for run in result.runs],
        )
        for result in study.results
    ]
    return replace(study, results=results, snapshot={change(path): of for path, of in study.snapshot.items()})
