"""What all workers in other processes share: tasks go out in parcels, and come back in order with their notes."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from sarcasm_pipeline.core.progress import collected_notes, note
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.workers.executor import Done, Executor, Task, Worker

_AHEAD = 32  # How many parcels each worker may finish while an earlier one is still out.

Parcel = tuple[str, Callable[[], Worker[Any, Any]], int, list[Any]]  # The job, its worker, a number, and tasks
Answer = tuple[int, list[Any], list[str]]  # That number, what the worker yielded, and its notes


class RemoteExecutor(Executor):
    remote = True

    def __init__(self) -> None:
        self._noted: set[str] = set()

    def work(
        self, make_worker: Callable[[], Worker[Task, Done]], tasks: Iterable[Task], together: int = 1
    ) -> Iterator[Done]:
        (send, receive), job, size = self._connect(), uuid.uuid4().hex, self.size()
        parcels = enumerate(chunks(tasks, together))
        finished: dict[int, list[Done]] = {}
        due = out = 0
        while True:
            while out < size and len(finished) < _AHEAD * size and (parcel := next(parcels, None)):
                send((job, make_worker, *parcel))
                out += 1
            if not out:
                return
            number, done, notes = receive()
            finished[number], out = done, out - 1
            for line in notes:
                if line not in self._noted:  # Every worker says that it loads the model.
                    self._noted.add(line)
                    note(line)
            while due in finished:
                yield from finished.pop(due)
                due += 1

    def _connect(self) -> tuple[Callable[[Parcel], None], Callable[[], Answer]]:
        """One function that gives a parcel to an idle worker, and one that waits for any answer or raises its error."""
        raise NotImplementedError


class WorkerHost:
    """Keeps its worker, and so its model, from parcel to parcel. After a restart it makes a new one."""

    def __init__(self, cores: int) -> None:
        self._cores = max(1, cores)
        self._workers: dict[str, Worker[Any, Any]] = {}

    def work(self, parcel: Parcel) -> Answer:
        job, make_worker, number, tasks = parcel
        with collected_notes() as notes:
            if job not in self._workers:
                self._workers.clear()
                torch.set_num_threads(self._cores)
                self._workers[job] = make_worker()
            return number, list(self._workers[job](tasks)), notes
