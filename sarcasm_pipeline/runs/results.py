"""Stored results, from which every table and plot is derived."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from sarcasm_pipeline.core.files import json_digest, read_document, write_document
from sarcasm_pipeline.runs.basis import Basis, loaded_path, stored_path

VERSION = 2
SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class SeedResult:
    seed: int
    run: str  # Empty under cross-validation, which keeps no models
    predictions: str  # Empty if the run is read-only, so that they could not be stored
    metrics: dict[str, Any]  # `auc` is None for posts of one class, and version 1 lacks it.
    threshold: float = 0.5
    flagged: int | None = None  # How many posts it calls sarcastic. Version 1 does not say.
    intervals: dict[str, Any] = field(default_factory=dict)  # Each metric's 95% interval, or None


@dataclass(frozen=True)
class Difference:
    """One metric of a result, minus that of its reference."""

    mean: float
    low: float  # The 95% interval over posts, paired
    high: float
    p: float | None  # A two-tailed paired t-test over seeds, if there are several
    p_holm: float | None = None

    @property
    def holds(self) -> bool:
        """Whether other posts, and other seeds as far as they were tried, would leave its sign as it is."""
        p = self.p if self.p_holm is None else self.p_holm
        return (self.low > 0 or self.high < 0) and (p is None or p < SIGNIFICANCE)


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
    posts: int
    seen_in_training: int  # Test posts that the run was trained or validated on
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
    sarcastic: int | None = None  # How many of the posts are. Version 1 does not say.
    folds: int = 0  # Of a cross-validation
    made: str = ""  # When its study was stored

    def has(self, metric: str) -> bool:
        return all(run.metrics.get(metric) is not None for run in self.runs)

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
    basis: Basis = field(default_factory=dict)  # Earlier releases do not say.


def describe_support(threshold: float, support: dict[str, Any]) -> str:
    return (
        f"Sarcastic from probability {threshold:.3g}, which {support['posts']:,} of the validation posts reach. "
        f"Their precision is {support['precision']:.1%} (95% interval: {support['low']:.1%} to {support['high']:.1%})."
    )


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
        body = read_document(path, "results", VERSION)
        results = [Result.from_json({**result, "made": body["made"]}) for result in body["results"]]
        study = Study(**{**body, "results": results})
        studies.append(_with_paths(study, lambda path: loaded_path(path, runs)))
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
    return replace(study, results=results, basis={change(path): state for path, state in study.basis.items()})
