"""Score runs on a split, training those that are missing."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from sarcasm_pipeline.core.device import default_device
from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.protocols import Protocol, protocol_name
from sarcasm_pipeline.core.wording import describe
from sarcasm_pipeline.extraction.extend import extend_cache
from sarcasm_pipeline.heads.registry import HeadKind
from sarcasm_pipeline.metrics import measure
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import write_predictions
from sarcasm_pipeline.runs.record import RunRecord
from sarcasm_pipeline.runs.results import Result, SeedResult
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import load_examples, split_rows
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.roles import same_inputs
from sarcasm_pipeline.training.run_worker import OpenCaches, RunWorker
from sarcasm_pipeline.training.scoring import load_model, predict, predictions_path
from sarcasm_pipeline.training.train import Workspace, lacking_streams, plan_run
from sarcasm_pipeline.workers.executor import Executor


def evaluate_runs(
    runs: Sequence[Run], cache: Cache, split: str, head: HeadKind | None = None, memory: int | None = None
) -> Result:
    """Score the seeds of one recipe, and keep each one's predictions in its folder."""
    device, record = default_device(), runs[0].record()
    models = (load_model(run, device, head) for run in runs)
    inputs = same_inputs(cache, record, split)
    extend_cache(cache, (one.stream for one in inputs), Executor())
    (examples,) = load_examples(cache, inputs, [split], device, memory)
    name = predictions_path(record.inputs, cache, split)
    scored = []
    for run, model in zip(runs, models, strict=True):
        predictions = predict(model, examples)
        write_predictions(run.path / name, predictions)
        metrics = measure(predictions.labels, predictions.probabilities)
        scored.append(SeedResult(run.record().seed, str(run.path), str(run.path / name), metrics))
    posts = [cache.dataset.posts[row] for row in cache.dataset.rows(split)]
    marks = [post.mark() for post in posts]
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
        seen_in_training=runs[0].seen().count(marks) if split == "test" else 0,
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

    def __init__(self, workspace: Workspace, seeds: Sequence[int], executor: Executor | None = None) -> None:
        self.workspace, self.seeds, self._executor = workspace, seeds, executor or Executor()
        self.cache = OpenCaches()
        self._ready: dict[str, Run] = {}  # By identity

    def prepare(self, recipes: Sequence[Recipe], protocols: Sequence[Protocol], split: str = "test") -> None:
        """Train all the runs that are missing, after checking whatever could fail an hour later."""
        planned: dict[str, tuple[RunRecord, Recipe, Path]] = {}
        for protocol in protocols:
            scored_on = self._scored_on(protocol, split)
            split_rows(scored_on, split)
            for recipe in recipes:
                records = self._records(recipe, protocol)
                same_inputs(scored_on, records[0], split)
                planned |= {one.identity: (one, recipe, protocol.train) for one in records}
        missing = [plan for plan in planned.values() if not self._reuse(plan[0])]
        for record, _, path in missing:
            extend_cache(self.cache(path), lacking_streams(record, self.cache(path)), self._executor)
        if missing:
            self._train(missing)

    def evaluate(self, recipe: Recipe, protocol: Protocol, split: str = "test", label: str | None = None) -> Result:
        """Of a recipe that has been prepared."""
        runs = [self._ready[record.identity] for record in self._records(recipe, protocol)]
        result = evaluate_runs(runs, self._scored_on(protocol, split), split, recipe.head, self.workspace.memory)
        # A reused run may have been asked for in other words than these.
        label = label or describe(recipe.head.name, recipe.preset, recipe.overrides)
        return replace(result, preset=recipe.preset, overrides=dict(recipe.overrides), label=label)

    def _records(self, recipe: Recipe, protocol: Protocol) -> list[RunRecord]:
        record = plan_run(recipe, self.cache(protocol.train), self.seeds[0])
        return [replace(record, seed=seed) for seed in self.seeds]

    def _reuse(self, record: RunRecord) -> bool:
        if record.identity not in self._ready:
            run = self.workspace.library.place(record)
            if run.exists() and run.record().outcome:
                note(f"Reusing {record.title}: {run.path}")
                self._ready[record.identity] = run
        return record.identity in self._ready

    def _train(self, missing: Sequence[tuple[RunRecord, Recipe, Path]]) -> None:
        executor, workspace = self._executor, self.workspace
        tasks = [
            (recipe, cache.absolute() if executor.remote else cache, record.seed) for record, recipe, cache in missing
        ]
        if executor.remote:
            executor.share(workspace.runs)
            workspace = replace(workspace, runs=workspace.runs.resolve())
        make_worker = functools.partial(RunWorker, workspace, self.cache, torch.get_num_threads())
        with progress(
            "Training", len(tasks), "runs", shown=executor.remote
        ) as advance:  # Here, each run shows its own.
            for identity, (record, _, cache) in zip(executor.work(make_worker, tasks), missing, strict=True):
                if identity != record.identity:
                    raise SarcError(f"The posts of {cache} changed during the study. Run the command again.")
                self._ready[identity] = self.workspace.library.place(record)
                advance(1)

    def _scored_on(self, protocol: Protocol, split: str) -> Cache:
        """Validation posts always come from the training version."""
        return self.cache(protocol.test if split == "test" else protocol.train)
