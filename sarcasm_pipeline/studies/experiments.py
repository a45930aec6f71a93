"""Comparisons, ablations, sweeps and cross-validation. Each stores its results for the report."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from sarcasm_pipeline.core.benchmarks import Protocol
from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.posts import SPLITS
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import assignments, describe
from sarcasm_pipeline.heads.registry import stored_head
from sarcasm_pipeline.metrics.intervals import intervals
from sarcasm_pipeline.runs.comparison import compare_results
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.locate import latest_request, locate_run
from sarcasm_pipeline.runs.predictions import FOLD_RANK, FOLD_THRESHOLD, Predictions, write_predictions
from sarcasm_pipeline.runs.results import Result, SeedResult, Study, posts_digests, save_study
from sarcasm_pipeline.store.index import Cache, read_cache
from sarcasm_pipeline.store.upkeep import leased_cache
from sarcasm_pipeline.studies.evaluation import Evaluator, Row
from sarcasm_pipeline.studies.scoring import new_result, with_warnings
from sarcasm_pipeline.training.corpora import check_cache
from sarcasm_pipeline.training.folds import Fold, make_folds, out_of_fold
from sarcasm_pipeline.training.leaks import HeldOut, held_out
from sarcasm_pipeline.training.recipe import Choices, Recipe, with_features
from sarcasm_pipeline.training.start import Start
from sarcasm_pipeline.training.train import Workspace

MOST_SWEEP_POINTS = 1000


def recipes_to_compare(heads: Sequence[str], choices: Choices, workspace: Workspace) -> tuple[list[Recipe], int]:
    """The recipes, and the first seed. Without `heads` they follow the latest run."""
    if heads:
        return choices.recipes(heads), 0
    if (latest := latest_request(workspace.runs)) is None:
        note(f"{workspace.runs} has no latest run, so the head is mmmoe.")
        return [choices.recipe("mmmoe")], 0
    # Overrides of one preset mean little in another.
    inherited = latest["overrides"] if choices.preset in (None, latest["preset"]) else {}
    preset, roles = choices.preset or latest["preset"], {**latest["roles"], **choices.roles}
    recipe: Recipe
    if (start := latest.get("start")) is None:
        recipe = Recipe(stored_head(latest["head"], latest["head_code"]), preset, inherited, roles)
    else:
        recipe = Start.at(workspace.runs / start if start else locate_run(None), Choices(preset, inherited, roles))
    if recipe.preset == latest["preset"]:
        recipe = _with_inputs_of(Run(workspace.runs / latest["run"]), recipe)
    recipe = recipe.changed(choices.overrides)
    title = describe(recipe.head.name, recipe.preset, recipe.overrides)
    note(f"Following the latest run: {title}, seed {latest['seed']}.")
    return [recipe], latest["seed"]


def kept_as_it_is(runs: Path) -> Path | None:
    """The copy of the ready model, if that is what the latest `train` kept."""
    latest = latest_request(runs)
    return runs / latest["run"] if latest and latest.get("as_it_is") else None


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
    results = evaluator.evaluate(list(recipes.items()), protocol, "valid")
    chosen = max(results, key=lambda result: result.mean("macro_f1")).label
    if test:
        results += evaluator.evaluate([(chosen, recipes[chosen])], protocol)
    study = Study("sweep", results, varied=list(points[0]), chosen=chosen, snapshot=evaluator.snapshot(protocol))
    save_study(evaluator.workspace.runs, study)
    return study


def cross_validate(
    recipes: Sequence[Recipe], path: Path, count: int, seeds: Sequence[int], workspace: Workspace
) -> list[Result]:
    """All recipes and seeds get the same folds, and their models are not kept.

    Posts that were picked for labelling, or that a starting model knows, are learnt from and not scored.
    """
    with leased_cache(path) as cache:
        warnings, folds = check_cache(cache), make_folds(cache, count)
        scored = held_out([run for recipe in recipes for run in recipe.builds_on], cache, None)
        folds = [replace(fold, test=np.intersect1d(fold.test, scored.rows)) for fold in folds]
        if not all(len(fold.test) for fold in folds):
            raise InputError(
                f"Only {len(scored.rows):,} labelled posts of {path} can give a fair score, which is too few for "
                f"{count} folds. The others were picked in `sarc label`, or the starting model knows them. "
                "Label more with `sarc label --random-share 1`."
            )
        cache = with_features(cache, recipes, workspace.device)
        results = [_in_folds(recipe, cache, folds, scored, seeds, workspace) for recipe in recipes]
    results = compare_results([with_warnings(result, warnings) for result in results]).results
    save_study(workspace.runs, Study("comparison", results, snapshot={str(path): posts_digests(cache.dataset.posts)}))
    return results


def _with_inputs_of(run: Run, recipe: Recipe) -> Recipe:
    """The recipe that gives `run`, even if its cache has since gained the words in its pictures."""
    with suppress(SarcError):  # The run or its cache may be gone.
        record = run.record()
        settings, _ = recipe.resolve(read_cache(run.path / (record.cache or "")))
        own = {name: record.settings[name] for name in ("ocr", "context")}
        return recipe.changed({name: value for name, value in own.items() if value != getattr(settings, name)})
    return recipe


def _tabulate(kind: str, evaluator: Evaluator, rows: Sequence[Row], protocols: Sequence[Protocol]) -> list[Result]:
    evaluator.prepare([recipe for _, recipe in rows], protocols)
    results = []
    for protocol in protocols:
        table = compare_results(evaluator.evaluate(rows, protocol), with_lead=kind == "comparison").results
        save_study(evaluator.workspace.runs, Study(kind, table, snapshot=evaluator.snapshot(protocol)))
        results += table
    return results


def _in_folds(
    recipe: Recipe, cache: Cache, folds: Sequence[Fold], scored: HeldOut, seeds: Sequence[int], workspace: Workspace
) -> Result:
    record, posts = folds[0].plan(recipe, cache).record, [cache.dataset.posts[n] for fold in folds for n in fold.test]
    digest, runs = json_digest([len(folds), posts_digests(posts)["posts"]]), []
    for seed in seeds:
        out = out_of_fold(recipe, cache, folds, head_device(workspace.device), seed, workspace.memory)
        ids, extras = [post.id for post in posts], {FOLD_THRESHOLD: out.thresholds, FOLD_RANK: out.ranks}
        path = workspace.runs / "folds" / f"{json_digest([record.identity, digest])[:12]}-seed{seed}.jsonl"
        write_predictions(path, Predictions(ids, out.labels, out.probabilities, extras, np.empty((0, 0))))
        threshold, flagged = float(out.thresholds.mean()), int(out.flagged.sum())
        spans = intervals(out.labels, out.flagged, out.ranks)
        runs.append(SeedResult(seed, "", str(path), out.measure(), threshold, flagged, spans))
    return replace(
        new_result(record, cache, "held-out", scored, runs, out.parameters),
        protocol=f"{cache.dataset.name} in {len(folds)} folds",
        data_digest=digest,
        skipped=cache.dataset.skipped_in(*SPLITS),
        skipped_in_training=0,
        folds=len(folds),
    )
