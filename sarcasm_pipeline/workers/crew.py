"""Hand tasks to workers. The same worker code runs in this process and on Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import torch

from sarcasm_pipeline.core.device import default_device

Task = TypeVar("Task")
Done = TypeVar("Done")
# A worker takes a stream of tasks, so that it can prepare one while it finishes another.
Worker = Callable[[Iterable[Task]], Iterator[Done]]


class Crew:
    """This process alone."""

    remote = False

    def size(self) -> int:
        return 1

    def device(self) -> torch.device:
        """What each worker computes on."""
        return default_device()

    def share(self, folder: Path) -> None:
        """Make sure that what a worker writes into `folder` arrives here."""

    def require(self, paths: Sequence[Path]) -> None:
        """Make sure that every worker is this release, and finds `paths`."""

    def work(self, hire: Callable[[], Worker[Task, Done]], tasks: Iterable[Task], together: int = 1) -> Iterator[Done]:
        """What workers made by `hire` yield, in the order of `tasks`. A remote one takes `together` at a time.

        A task may be done twice, if its worker dies. Paths in it must be absolute.
        """
        yield from hire()(tasks)

    def close(self) -> None:
        """Let the workers go."""
