"""The worker of studies: it trains whole runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from sarcasm_pipeline.store.index import Cache, read_cache
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.train import Workspace, train


class OpenCaches:
    """Reads each index once. Sent to another process, it arrives empty."""

    def __init__(self) -> None:
        self._read: dict[Path, Cache] = {}

    def __call__(self, path: Path) -> Cache:
        if path not in self._read:
            self._read[path] = read_cache(path)
        return self._read[path]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return OpenCaches, ()


@dataclass(frozen=True)
class RunWorker:
    workspace: Workspace
    caches: OpenCaches
    threads: int  # The caller's, because a CPU's rounding, and so a run's weights, depend on it.

    def __call__(self, tasks: Iterable[tuple[Recipe, Path, int]]) -> Iterator[str]:
        """Yields each run's identity."""
        torch.set_num_threads(self.threads)
        for recipe, cache, seed in tasks:
            yield train(recipe, self.caches(cache), seed, self.workspace).run.record().identity
