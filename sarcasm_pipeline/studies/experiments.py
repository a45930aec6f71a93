"""Comparisons, ablations and sweeps. Each stores its results, and reuses every finished run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.protocols import Protocol
from sarcasm_pipeline.core.wording import assignments
from sarcasm_pipeline.metrics import measure
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.runs.results import Result, Study, save_study
from sarcasm_pipeline.store.index import read_cache
from sarcasm_pipeline.studies.evaluation import Evaluator, evaluate_runs
from sarcasm_pipeline.studies.statistics import against_first
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.scoring import decision_threshold, named_heads
from sarcasm_pipeline.training.train import Workspace

MOST_SWEEP_POINTS = 1000


def score_runs(
    paths: Sequence[Path],
    cache: Path,
    split: str,
    head: str | None,
    precision_target: float | None,
    workspace: Workspace | None = None,
) -> Result:
    """A finished run, or an ensemble, on any cache of the same encoders. `head` names the file of a user's head.

    Only a single run's test result at probability 0.5 is stored for the report.
    """
    if not (runs := [Run(path) for path in paths]):
        raise InputError("Give one run or more.")
    threshold, cached = decision_threshold(runs, precision_target), read_cache(cache)
    heads, memory = zip(runs, named_heads(runs, head), strict=True), workspace.memory if workspace else None
    first, *others = results = [evaluate_runs([run], cached, split, named, memory) for run, named in heads]
    if not others and precision_target is None:
        if workspace and split == "test":
            save_study(workspace.runs, Study("comparison", [first]))
        return first
    members = [read_predictions(Path(result.runs[0].predictions)) for result in results]
    metrics = measure(members[0].labels, np.mean([member.probabilities for member in members], axis=0), threshold)
    return replace(
        first,
        label=f"ensemble of {len(runs)}" if others else first.label,
        threshold=threshold,
        seen_in_training=max(result.seen_in_training for result in results),
        parameters=sum(result.parameters for result in results),
        runs=[replace(first.runs[0], metrics=metrics)],
    )


def compare(evaluator: Evaluator, recipes: Sequence[Recipe], protocols: Sequence[Protocol]) -> list[Result]:
    """Each recipe under each protocol, and its difference from the first recipe."""
    return _tabulate("comparison", evaluator, [(None, recipe) for recipe in recipes], protocols)


def ablate(evaluator: Evaluator, recipe: Recipe, protocols: Sequence[Protocol]) -> list[Result]:
    """The whole head, and then each of its ablations."""
    if not (ablations := recipe.head.type.ablations):
        raise InputError(
            f"{recipe.head.name} has no ablations. Use --head mmmoe or rclmufn, or give your head `ablations`."
        )
    rows = [(None, recipe), *((label, recipe.changed(change)) for label, change in ablations.items())]
    return _tabulate("ablation", evaluator, rows, protocols)


def sweep(
    evaluator: Evaluator, recipe: Recipe, protocol: Protocol, values: Mapping[str, Sequence[Any]], test: bool
) -> Study:
    """Every combination of `values` on validation posts. With `test`, the winner alone is then tested."""
    if (size := math.prod(map(len, values.values()))) > MOST_SWEEP_POINTS:
        raise InputError(f"That is {size:,} combinations, and the limit is {MOST_SWEEP_POINTS:,}. Vary fewer.")
    parse = recipe.head.type.settings_type.parse
    points = [parse(dict(zip(values, point, strict=True))) for point in product(*values.values())]
    recipes = {", ".join(assignments(point)): recipe.changed(point) for point in points}
    evaluator.prepare(list(recipes.values()), [protocol], "test" if test else "valid")
    results = [evaluator.evaluate(one, protocol, "valid", label) for label, one in recipes.items()]
    chosen = max(results, key=lambda result: result.mean("macro_f1")).label
    if test:
        results.append(evaluator.evaluate(recipes[chosen], protocol, "test", chosen))
    study = Study("sweep", results, varied=list(points[0]), chosen=chosen)
    save_study(evaluator.workspace.runs, study)
    return study


def _tabulate(
    kind: str, evaluator: Evaluator, rows: Sequence[tuple[str | None, Recipe]], protocols: Sequence[Protocol]
) -> list[Result]:
    evaluator.prepare([recipe for _, recipe in rows], protocols)
    results = []
    for protocol in protocols:
        table = against_first([evaluator.evaluate(recipe, protocol, label=label) for label, recipe in rows])
        save_study(evaluator.workspace.runs, Study(kind, table))
        results += table
    return results
