"""The worker of studies: it trains whole runs."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import torch

from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.store.index import Cache, read_cache
from sarcasm_pipeline.store.leases import leased_cache
from sarcasm_pipeline.training.plan import Plan, make_plan
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.train import LoadedPosts, Workspace, train
from sarcasm_pipeline.training.tuning import BlocksMaker


class Planner:
    """Reads each index once, and plans each recipe on it once. Sent to another process, it arrives empty."""

    def __init__(self, lease: bool = True) -> None:
        self.caches: dict[Path, Cache] = {}
        self._plans: dict[tuple[str, Path], Plan] = {}
        self._leases = ExitStack() if lease else None

    def cache(self, path: Path) -> Cache:
        if path not in self.caches:
            self.caches[path] = self._leases.enter_context(leased_cache(path)) if self._leases else read_cache(path)
        return self.caches[path]

    def plan(self, recipe: Recipe, path: Path) -> Plan:
        head = [recipe.head.name, recipe.head.code, str(recipe.start)]
        key = json_digest([*head, recipe.preset, recipe.overrides, dict(recipe.roles)]), path
        if key not in self._plans:
            self._plans[key] = make_plan(recipe, self.cache(path))
        return self._plans[key]

    def close(self) -> None:
        """Let `prune` at the caches' shards again."""
        if self._leases:
            self._leases.close()

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        return Planner, (False,)  # The sender holds the leases.


@dataclass(frozen=True)
class RunWorker:
    workspace: Workspace
    planner: Planner
    threads: int  # The caller's choice, because a CPU's rounding, and so a run's weights, depend on it.
    blocks: BlocksMaker | None = None
    posts: LoadedPosts = field(default_factory=LoadedPosts)

    def __call__(self, tasks: Iterable[tuple[Recipe, Path, int]]) -> Iterator[str]:
        """Yields each run's identity."""
        torch.set_num_threads(self.threads)
        for recipe, cache, seed in tasks:
            trained = train(self.planner.plan(recipe, cache), seed, self.workspace, None, self.posts, self.blocks)
            yield trained.run.record().identity
