"""Score runs on a split, training those that are missing."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sarcasm_pipeline.core.device import default_device
from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.protocols import Protocol, protocol_name
from sarcasm_pipeline.core.wording import describe
from sarcasm_pipeline.heads.registry import HeadKind
from sarcasm_pipeline.metrics import measure
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import write_predictions
from sarcasm_pipeline.runs.results import Result, SeedResult
from sarcasm_pipeline.store.index import Cache, read_cache
from sarcasm_pipeline.training.examples import load_examples, split_rows
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.roles import same_inputs
from sarcasm_pipeline.training.scoring import load_model, predict, predictions_path
from sarcasm_pipeline.training.train import Workspace, plan_run, train


def evaluate_runs(
    runs: Sequence[Run], cache: Cache, split: str, head: HeadKind | None = None, memory: int | None = None
) -> Result:
    """Score the seeds of one recipe, and keep each one's predictions in its folder."""
    device, record = default_device(), runs[0].record()
    models = (load_model(run, device, head) for run in runs)
    (examples,) = load_examples(cache, same_inputs(cache, record.inputs), [split], device, memory)
    name = predictions_path(record.inputs, cache, split)
    scored = []
    for run, model in zip(runs, models, strict=True):
        predictions = predict(model, examples)
        write_predictions(run.path / name, predictions)
        metrics = measure(predictions.labels, predictions.probabilities)
        scored.append(SeedResult(run.record().seed, str(run.path), str(run.path / name), metrics))
    posts = [cache.dataset.posts[row] for row in cache.dataset.rows(split)]
    marks = [post.mark() for post in posts]
    seen = runs[0].seen()
    return Result(
        protocol=protocol_name(record.dataset, cache.dataset.name),
        head=record.head,
        preset=record.preset,
        overrides=record.overrides,
        label=describe(record.head, record.preset, record.overrides),
        split=split,
        cache=str(cache.path),
        data_digest=json_digest([record.counts, marks, [post.label for post in posts]]),
        recipe_digest=replace(record, seed=0).identity,
        posts=len(posts),
        seen_in_training=int(np.isin(marks, np.concatenate([seen.train, seen.valid])).sum()) if split == "test" else 0,
        skipped=cache.dataset.skipped_in(split),
        skipped_in_training=record.skipped,
        sample=bool(record.limit or cache.dataset.limit),
        image_source=record.image_source,
        encoders=record.encoders,
        features="tokens" if record.settings["tokens"] else "pooled",
        parameters=runs[0].outcome().parameters,
        runs=scored,
    )


class Evaluator:
    """Evaluates recipes under protocols, for the same seeds."""

    def __init__(self, workspace: Workspace, seeds: Sequence[int]) -> None:
        self.workspace, self.seeds = workspace, seeds
        self.cache: Callable[[Path], Cache] = functools.cache(read_cache)

    def check(self, recipes: Sequence[Recipe], protocols: Sequence[Protocol], split: str = "test") -> None:
        """Fail now on what would fail after an hour of training."""
        for protocol in protocols:
            scored_on = self._scored_on(protocol, split)
            split_rows(scored_on, split)
            for recipe in recipes:
                same_inputs(scored_on, plan_run(recipe, self.cache(protocol.train), self.seeds[0]).inputs)

    def evaluate(self, recipe: Recipe, protocol: Protocol, split: str = "test", label: str | None = None) -> Result:
        runs = [train(recipe, self.cache(protocol.train), seed, self.workspace).run for seed in self.seeds]
        result = evaluate_runs(runs, self._scored_on(protocol, split), split, recipe.head, self.workspace.memory)
        # A reused run may have been asked for in other words than these.
        label = label or describe(recipe.head.name, recipe.preset, recipe.overrides)
        return replace(result, preset=recipe.preset, overrides=dict(recipe.overrides), label=label)

    def _scored_on(self, protocol: Protocol, split: str) -> Cache:
        """Validation posts always come from the training version."""
        return self.cache(protocol.test if split == "test" else protocol.train)
