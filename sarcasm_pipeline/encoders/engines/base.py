"""What every engine shares: batches side by side, and smaller ones when memory runs out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
import torch

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.threads import map_ahead

Batch = TypeVar("Batch")
Done = TypeVar("Done")
Arrays = Mapping[str, np.ndarray]  # A module's inputs in their order, each with a row for each text or picture
Outputs = tuple[np.ndarray, np.ndarray | None]  # Pooled features and, if asked for, token states

_MOST_LANES = 8  # More would queue for the interpreter's lock.


class BatchSize(NamedTuple):
    tokens: int
    pictures: int


class Engine:
    title: ClassVar[str]
    _most: int | None = None  # The largest batch that fits, once one has not.

    def __init__(self) -> None:
        self._threads = torch.get_num_threads()

    @staticmethod
    def batch_size(device: torch.device) -> BatchSize:
        return BatchSize(tokens=320, pictures=1)  # What stays in a core's own cache

    @property
    def lanes(self) -> int:
        """How many batches run side by side. On a CPU that wastes less than all threads sharing each operation."""
        return max(lanes for lanes in range(1, _MOST_LANES + 1) if self._threads % lanes == 0)

    def map(self, work: Callable[[Batch], Done], batches: Iterable[Batch]) -> Iterator[Done]:
        """`work`, which calls `run`, on several batches at once."""
        return map_ahead(work, batches, 2 * self.lanes, ThreadPoolExecutor(self.lanes))

    def run(self, inputs: Arrays, tokens: bool) -> Outputs:
        """If a batch does not fit the device, halve it, and every later one."""
        parts: list[Outputs] = []
        rows, done = len(next(iter(inputs.values()))), 0
        while done < rows:
            size = min(rows - done, self._most or rows)
            try:
                parts.append(self._forward({name: of[done : done + size] for name, of in inputs.items()}, tokens))
                done += size
            except MemoryError as error:
                if size == 1:
                    raise SarcError(
                        "The encoder does not fit in the device's free memory. Free some, or use --device cpu."
                    ) from error
                self._most = size // 2
                note(f"Out of memory: going on with batches of {self._most}.")
        if len(parts) == 1:
            return parts[0]
        pooled, states = zip(*parts, strict=True)
        return np.concatenate(pooled), np.concatenate(states) if tokens else None

    def _forward(self, inputs: Arrays, tokens: bool) -> Outputs:
        raise NotImplementedError
