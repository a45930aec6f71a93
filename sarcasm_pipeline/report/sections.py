"""Arrange stored studies into the report's sections."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.protocols import protocol_title
from sarcasm_pipeline.report import plots
from sarcasm_pipeline.report.audits import titled_tables
from sarcasm_pipeline.report.mistakes import Mistakes, confident_mistakes
from sarcasm_pipeline.report.published import SOURCES, ablation_beside_published, beside_published
from sarcasm_pipeline.report.selection import current_studies, distinct_studies, main_results
from sarcasm_pipeline.report.tables import (
    Table,
    by_protocol,
    differences_table,
    overview_table,
    results_table,
    sweep_tables,
)
from sarcasm_pipeline.runs.audits import Audit
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import Predictions, read_predictions
from sarcasm_pipeline.runs.results import Result, Study
from sarcasm_pipeline.store.index import read_cache

Part = str | Table | plots.Plot | Mistakes


@dataclass(frozen=True)
class Section:
    title: str
    parts: list[Part]


def build_sections(studies: Sequence[Study], audits: Sequence[Audit]) -> list[Section]:
    studies, outdated = current_studies(studies)
    results = main_results(studies)
    groups = by_protocol(results)
    details = _Details()
    published = [table for group in groups if (table := beside_published(group))]
    sections = [
        Section("Results", [*([overview_table(results)] if len(groups) > 1 else []), *map(results_table, groups)]),
        Section("Differences", [differences_table(study.results) for study in distinct_studies(studies, "comparison")]),
        Section("Published", [*published, SOURCES] if published else []),
        Section(
            "Ablations", [part for study in distinct_studies(studies, "ablation") for part in _ablation(study, details)]
        ),
        Section("Sweeps", [part for study in distinct_studies(studies, "sweep") for part in _sweep(study)]),
        Section("Audits", [table for audit in audits for table in titled_tables(audit)]),
        Section("Learning curves", list(_learning_curves(results, details))),
        Section("Confusion", [plots.confusion_matrices(*found) for found in details.of_groups(groups)]),
        Section("Gates", [part for result in results for part in _gates(result, details.of(result))]),
        Section("Parameters", list(_parameters(results))),
        Section("Features", [plots.feature_maps(*found) for found in details.of_groups(groups)]),
        Section("Errors", [part for group in groups for part in _mistakes(group, details)]),
        Section("Left out", [*outdated, *details.problems]),
    ]
    return [section for section in sections if section.parts]


class _Details:
    """Predictions from run folders, and posts from caches. One that is gone costs only its own figures."""

    def __init__(self) -> None:
        self._read: dict[tuple[str, ...], list[Predictions]] = {}
        self._posts: dict[str, dict[str, Post]] = {}
        self.problems: list[str] = []

    def of(self, result: Result) -> list[Predictions]:
        paths = tuple(run.predictions for run in result.runs)
        if paths not in self._read:
            try:
                kept = [run for run in result.runs if run.predictions]
                self._read[paths] = [read_predictions(Path(run.predictions), run.threshold) for run in kept]
            except SarcError as error:
                self._read[paths] = []
                self.problems.append(str(error))
        return self._read[paths]

    def posts(self, cache: str) -> dict[str, Post]:
        if cache not in self._posts:
            try:
                self._posts[cache] = {post.id: post for post in read_cache(Path(cache)).dataset.posts}
            except SarcError as error:
                self._posts[cache] = {}
                self.problems.append(str(error))
        return self._posts[cache]

    def of_groups(self, groups: Sequence[Sequence[Result]]) -> Iterator[tuple[str, plots.Seeds]]:
        for group in groups:
            if found := {result.label: seeds for result in group if (seeds := self.of(result))}:
                yield protocol_title(group[0].protocol), found


def _ablation(study: Study, details: _Details) -> Iterator[Part]:
    yield ablation_beside_published(study.results)
    yield replace(table := differences_table(study.results), title=f"Ablation, {table.title}")
    yield plots.ablation_differences(study.results[1:])
    yield from (plots.feature_maps(*found) for found in details.of_groups([study.results]))


def _sweep(study: Study) -> Iterator[Part]:
    yield from sweep_tables(study)
    yield plots.sweep_curve([result for result in study.results if result.split == "valid"], study.varied)


def _learning_curves(results: Sequence[Result], details: _Details) -> Iterator[Part]:
    histories: dict[str, dict[str, list]] = {}
    for result in results:
        if details.of(result):
            runs = [Run(Path(run.run)) for run in result.runs]
            histories.setdefault(runs[0].record().dataset, {})[result.label] = [run.history() for run in runs]
    for dataset, of_heads in histories.items():
        yield from plots.learning_curves(dataset, of_heads)


def _gates(result: Result, seeds: Sequence[Predictions]) -> Iterator[Part]:
    """Of the first seed: an expert's number means nothing from one seed to the next."""
    if not seeds or len(set(seeds[0].labels)) < 2:
        return
    weights = {
        name.removeprefix("gate/"): [float(np.mean(values[seeds[0].labels == label])) for label in (0, 1)]
        for name, values in sorted(seeds[0].extras.items())
        if name.startswith("gate/")
    }
    if weights:
        yield plots.gate_weights(f"{result.label}, {protocol_title(result.protocol)}, first seed", weights)


def _parameters(results: Sequence[Result]) -> Iterator[Part]:
    if counts := {result.label: result.parameters for result in results}:
        notes = ["The MM-MoE paper gives 105.5 million for its own model and 139.4 million for Multi-view CLIP."]
        yield Table("Trained parameters", ["head", "parameters"], [[k, f"{n:,}"] for k, n in counts.items()], notes)
        yield plots.parameter_counts(counts)


def _mistakes(group: Sequence[Result], details: _Details) -> Iterator[Part]:
    for result in group:
        if seeds := details.of(result):
            title = f"{result.label}, {protocol_title(result.protocol)}: the most confident errors"
            yield confident_mistakes(title, seeds, details.posts(result.cache))
