"""Hand tasks to workers. The same worker code runs in this process, in others on this machine, and on Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import torch

from sarcasm_pipeline.core.device import encoder_device

Task = TypeVar("Task")
Done = TypeVar("Done")
# A worker takes a stream of tasks, so that it can prepare one while it finishes another.
Worker = Callable[[Iterable[Task]], Iterator[Done]]


class Executor:
    """This process alone."""

    remote = False

    def size(self) -> int:
        return 1

    def device(self, name: str | None = None) -> torch.device:
        """What each worker encodes on, if `--device` gives `name`."""
        return encoder_device(name)

    def share(self, folder: Path) -> None:
        """Make sure that what a worker writes into `folder` arrives here."""

    def require(self, paths: Sequence[Path]) -> None:
        """Make sure that every worker is this release, and finds `paths`."""

    def work(
        self, make_worker: Callable[[], Worker[Task, Done]], tasks: Iterable[Task], together: int = 1
    ) -> Iterator[Done]:
        """What the workers yield, in the order of `tasks`. A remote one takes `together` at a time.

        A task may be done twice, if its worker dies. Paths in it must be absolute.
        """
        yield from make_worker()(tasks)

    def close(self) -> None:
        """Let the workers go."""
