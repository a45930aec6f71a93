"""Hand tasks to workers. The same worker code runs in this process, in others on this machine, and on Ray."""

import os
import signal
import threading
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import psutil

from sarcasm_pipeline.core.device import encoder_device, gpu_memory_explained, is_out_of_gpu_memory
from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.progress import collected_notes, note
from sarcasm_pipeline.core.threads import chunks

if TYPE_CHECKING:
    import torch

Task = TypeVar("Task")
Done = TypeVar("Done")
# A worker takes a stream of tasks, so that it can prepare one while it finishes another.
Worker = Callable[[Iterable[Task]], Iterator[Done]]
Parcel = tuple[str, Callable[[], Worker[Any, Any]], int, list[Any]]  # The job, its worker, a number, and tasks
Answer = tuple[int, list[Any], list[str]]  # That number, what the worker yielded, and its notes

_AHEAD = 32  # How many parcels each worker may finish while an earlier one is still out.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class WorkerLost(SarcError):
    """A worker was killed, or ran out of GPU memory. Its task may succeed with the machine to itself."""


class Executor:
    """This process alone."""

    remote = False

    def size(self) -> int:
        return 1

    def device(self, name: str | None = None) -> "torch.device":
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


class RemoteExecutor(Executor):
    """Workers in other processes: tasks go out in parcels, and come back in order with their notes."""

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


class ProcessExecutor(RemoteExecutor):
    """Workers as plain processes of this machine, which need no Ray. None outlives this process."""

    def __init__(self, count: int, threads: int) -> None:
        import loky

        super().__init__()
        self._count, self._threads = count, threads
        environment = {
            **dict.fromkeys(_THREAD_LIMITS, str(threads)),
            "PYTHONSAFEPATH": "1",  # A user's file in the working folder must not stand in for a module.
            "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # A worker grows by the features that it keeps, which is no leak.
        }
        self._pool = loky.ProcessPoolExecutor(count, initializer=_start, initargs=(os.getpid(),), env=environment)

    def size(self) -> int:
        return self._count

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)

    def work(
        self, make_worker: Callable[[], Worker[Task, Done]], tasks: Iterable[Task], together: int = 1
    ) -> Iterator[Done]:
        try:
            yield from super().work(make_worker, tasks, together)
        except BrokenExecutor as error:
            raise WorkerLost("A worker process ended, perhaps for lack of memory.") from error

    def _connect(self) -> tuple[Callable[[Parcel], None], Callable[[], Answer]]:
        out: set[Future[Answer]] = set()

        def receive() -> Answer:
            out.remove(future := wait(out, return_when=FIRST_COMPLETED).done.pop())
            return future.result()

        return lambda parcel: out.add(self._pool.submit(_work_in_process, parcel, self._threads)), receive


_worker_of_job: dict[str, Worker[Any, Any]] = {}


@gpu_memory_explained()
def work_on(parcel: Parcel, threads: int) -> Answer:
    """In a worker's process, which keeps its worker, and so its model, from parcel to parcel."""
    import torch

    job, make_worker, number, tasks = parcel
    with collected_notes() as notes:
        if job not in _worker_of_job:
            _worker_of_job.clear()
            torch.set_num_threads(max(1, threads))
            _worker_of_job[job] = make_worker()
        return number, list(_worker_of_job[job](tasks)), notes


def _work_in_process(parcel: Parcel, threads: int) -> Answer:
    try:
        return work_on(parcel, threads)
    except (SarcError, OSError) as error:
        if error.__cause__ and is_out_of_gpu_memory(error.__cause__):
            raise WorkerLost("The GPU ran out of memory.") from None
        raise
    except Exception as error:  # A fault in sarc or in a user's head, whose class the parent may not have
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise SarcError(f"{type(error).__name__}: {error} (in a worker, at {place.filename}:{place.lineno})") from None


def _start(parent: int) -> None:
    def end_with_parent() -> None:
        with suppress(psutil.Error):
            psutil.Process(parent).wait()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer, once.
    os.dup2(2, 1)  # What a user's head prints would spoil the command's JSON.
    threading.Thread(target=end_with_parent, daemon=True).start()
