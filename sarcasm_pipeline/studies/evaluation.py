"""Evaluate recipes under protocols, training the runs that are missing."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

import loky
import torch

from sarcasm_pipeline.core.benchmarks import Protocol
from sarcasm_pipeline.core.device import free_memory, head_device
from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.wording import describe
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.locate import place_run
from sarcasm_pipeline.runs.predictions import write_predictions
from sarcasm_pipeline.runs.record import RunRecord
from sarcasm_pipeline.runs.results import Result, Snapshot, posts_digests
from sarcasm_pipeline.store.index import Cache, read_cache
from sarcasm_pipeline.store.upkeep import leased_cache
from sarcasm_pipeline.studies.scoring import new_result, predict_runs, seed_result, with_warnings
from sarcasm_pipeline.studies.tracking import Tracker
from sarcasm_pipeline.training.corpora import check_cache
from sarcasm_pipeline.training.leaks import held_out
from sarcasm_pipeline.training.plan import LoadedPosts, Plan
from sarcasm_pipeline.training.recipe import Recipe, with_features, with_streams
from sarcasm_pipeline.training.train import Workspace, train_run
from sarcasm_pipeline.workers.executor import Executor, ProcessExecutor, WorkerLost

# Training posts times epochs, of all runs. For less, starting processes costs more than it saves.
_LEAST_WORK = 200_000
_PROCESS_BYTES = 2 * 10**9  # For the libraries and a small head, besides the features

Row = tuple[str | None, Recipe]  # Of a table. Without a label, the recipe is its own.


class _Wanted(NamedTuple):
    """One run of a study."""

    recipe: Recipe
    plan: Plan
    seed: int

    @property
    def record(self) -> RunRecord:
        return self.plan.for_seed(self.seed)


class Evaluator:
    """For the same seeds throughout. Use it in `with`: until that ends, `prune` leaves its caches' shards alone."""

    def __init__(
        self,
        workspace: Workspace,
        seeds: Sequence[int],
        executor: Executor | None = None,
        tracker: Tracker | None = None,
    ) -> None:
        self.workspace, self.seeds = workspace, seeds
        self._executor, self._tracker, self._device = executor or Executor(), tracker, head_device(workspace.device)
        self._planner, self._leases = _Planner(), ExitStack()
        self._finished: dict[str, Run] = {}  # By identity
        self._warnings: dict[Path, list[str]] = {}  # By cache

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._leases.close()

    def prepare(self, recipes: Sequence[Recipe], protocols: Sequence[Protocol], split: str = "test") -> None:
        """Check whatever could fail an hour later, extract the features that are lacking, and train the runs."""
        caches, planner = self._planner.caches, self._planner
        pairs = list(dict.fromkeys((protocol.train, _scored_on(protocol, split)) for protocol in protocols))
        streams: dict[Path, list[Stream]] = {path: [] for pair in pairs for path in pair}
        for path in streams:
            if path not in caches:
                caches[path] = self._leases.enter_context(leased_cache(path))
                self._warnings[path] = check_cache(caches[path])
        for trained_on, scored_on in pairs:
            held_out([], caches[scored_on], split)
            for recipe in recipes:
                streams[scored_on] += planner.plan(recipe, trained_on).streams_to_score(caches[scored_on], split)
        for path in dict(pairs):
            caches[path] = with_features(caches[path], recipes, self.workspace.device, self._executor)
        for path, read in streams.items():
            caches[path] = with_streams(caches[path], read, recipes, self.workspace.device, self._executor)
        each = product(dict(pairs), recipes, self.seeds)
        wanted = (_Wanted(recipe, planner.plan(recipe, path), seed) for path, recipe, seed in each)
        distinct = {one.record.identity: one for one in wanted}
        self._train([one for one in distinct.values() if not self._reuse(one.record)])

    def evaluate(self, rows: Sequence[Row], protocol: Protocol, split: str = "test") -> list[Result]:
        """Recipes that have been prepared, all on the same posts, and each seed at its own threshold."""
        cache, results = self._planner.caches[path := _scored_on(protocol, split)], []
        plans = [self._planner.plan(recipe, protocol.train) for _, recipe in rows]
        trained = [[self._finished[plan.for_seed(seed).identity] for seed in self.seeds] for plan in plans]
        scored = held_out([runs[0] for runs in trained], cache, split)
        for (label, recipe), runs in zip(rows, trained, strict=True):
            (predictions, name), seeds = predict_runs(runs, recipe.head, cache, split, scored, self.workspace), []
            for run, own in zip(runs, predictions, strict=True):
                write_predictions(run.path / name, own)
                seeds.append(seed_result(run, run.path / name, own, run.outcome().threshold))
            result = new_result(runs[0].record(), cache, split, scored, seeds, runs[0].outcome().parameters)
            # A reused run may have been asked for in other words than these.
            label = label or describe(recipe.head.name, recipe.preset, recipe.overrides)
            result = replace(result, preset=recipe.preset, overrides=dict(recipe.overrides), label=label)
            if self._tracker:
                self._tracker.log_result(result)
            results.append(with_warnings(result, [*self._warnings[protocol.train], *self._warnings[path]]))
        return results

    def snapshot(self, protocol: Protocol) -> Snapshot:
        """Of a protocol that has been prepared. A sweep may not have opened its test cache."""
        opened = ((path, self._planner.caches.get(path)) for path in dict.fromkeys((protocol.train, protocol.test)))
        return {str(path): posts_digests(cache.dataset.posts) for path, cache in opened if cache}

    def _reuse(self, record: RunRecord) -> bool:
        if record.identity not in self._finished:
            run = place_run(self.workspace.runs, record)
            if run.exists() and run.record().outcome:
                note(f"Reusing {record.title}: {run.path}")
                self._finished[record.identity] = run
        return record.identity in self._finished

    def _train(self, missing: Sequence[_Wanted]) -> None:
        threads, small = torch.get_num_threads(), [one for one in missing if _is_small(one.plan)]
        if not self._executor.remote and (count := runs_at_once([one.plan for one in small], self._device)) > 1:
            note(f"Training {len(small):,} runs on {self._device}, {count} at a time.")
            each = max(1, min(threads, loky.cpu_count()) // count)
            try:
                with closing(ProcessExecutor(count, each)) as executor:
                    self._train_on(executor, each, small)
            except WorkerLost as error:  # Each run resumes from its checkpoint.
                note(f"{error} The rest train one at a time.")
        if rest := [one for one in missing if one.record.identity not in self._finished]:
            self._train_on(self._executor, threads, rest)

    def _train_on(self, executor: Executor, threads: int, missing: Sequence[_Wanted]) -> None:
        workspace, remote = self.workspace, executor.remote
        tasks = [(of, plan.cache.path.absolute() if remote else plan.cache.path, seed) for of, plan, seed in missing]
        if remote:
            executor.share(workspace.runs)
            workspace = replace(workspace, runs=workspace.runs.resolve())
        make_worker = partial(RunWorker, workspace, _Planner() if remote else self._planner, threads)
        with progress("Training", len(tasks), "runs", shown=remote) as advance:  # Here, each run shows its own.
            for identity, (_, plan, seed) in zip(executor.work(make_worker, tasks), missing, strict=True):
                if identity != (record := plan.for_seed(seed)).identity:
                    raise SarcError(f"The posts of {plan.cache.path} changed during the study. Run the command again.")
                self._finished[identity] = place_run(self.workspace.runs, record)
                advance(1)


class _Planner:
    """Reads each index once, and plans each recipe on it once, or again when it has gained features."""

    def __init__(self) -> None:
        self.caches: dict[Path, Cache] = {}
        self._plans: dict[tuple[str, Path], tuple[Cache, Plan]] = {}

    def plan(self, recipe: Recipe, path: Path) -> Plan:
        cache = self.caches[path] = self.caches.get(path) or read_cache(path)
        key = repr(recipe), path
        if key not in self._plans or self._plans[key][0] is not cache:
            self._plans[key] = cache, recipe.plan(cache)
        return self._plans[key][1]


@dataclass(frozen=True)
class RunWorker:
    """The worker of studies: it trains whole runs, and yields their identities."""

    workspace: Workspace
    planner: _Planner
    threads: int  # The caller's choice, because a CPU's rounding, and so a run's weights, depend on it.
    posts: LoadedPosts = field(default_factory=LoadedPosts)

    def __call__(self, tasks: Iterable[tuple[Recipe, Path, int]]) -> Iterator[str]:
        torch.set_num_threads(self.threads)
        for recipe, path, seed in tasks:
            plan = self.planner.plan(recipe, path)
            yield train_run(plan, seed, self.workspace, posts=self.posts).run.record().identity


def runs_at_once(plans: Sequence[Plan], device: torch.device) -> int:
    """For a run of each of `plans`: one on each core, as far as memory goes. On a GPU, they share it."""
    if not plans[1:] or sum(one.record.counts["train"]["posts"] * one.settings.epochs for one in plans) < _LEAST_WORK:
        return 1
    torch.cuda.empty_cache()  # What this process has cached there is not free for others.
    features = max(2 * len(plan.cache.dataset.posts) * sum(one.width for one in plan.record.inputs) for plan in plans)
    fitting = min(map(free_memory, (device, torch.device("cpu")))) // (_PROCESS_BYTES + features)
    return max(1, min(len(plans), torch.get_num_threads(), loky.cpu_count(), fitting))


def _is_small(plan: Plan) -> bool:
    """A head on pooled features leaves most of a machine idle. Tokens and an encoder's blocks keep it busy."""
    return not (plan.settings.tokens or plan.settings.tune_blocks)


def _scored_on(protocol: Protocol, split: str) -> Path:
    """Validation posts always come from the training version."""
    return protocol.test if split == "test" else protocol.train
