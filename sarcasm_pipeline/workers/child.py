"""The program of a `ProcessExecutor`'s worker: parcels come on standard input, and answers go to standard output."""

import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

from sarcasm_pipeline.core.errors import SarcError


def write_message(pipe: IO[bytes], message: object) -> None:
    """Twice pickled, so that the thread that reads it has nothing to import or run."""
    pickle.dump(pickle.dumps(message), pipe)
    pipe.flush()


def forward(pipe: IO[bytes], deliver: Callable[[bytes], object], ended: Callable[[], object]) -> None:
    """Deliver each message of `pipe`, until its other end is gone."""
    with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
        while True:
            deliver(pickle.load(pipe))
    ended()


def _serve(threads: int) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a user's head prints is no answer.
    parcels: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=forward, args=(sys.stdin.buffer, parcels.put, lambda: os._exit(0)), daemon=True).start()
    from sarcasm_pipeline.workers.remote import WorkerHost  # Seconds, in which the parent may already end.

    host = WorkerHost(threads)
    while True:
        answer: object
        try:
            answer = host.work(pickle.loads(parcels.get()))
        except (SarcError, OSError) as error:
            answer = error
        except Exception as error:  # A fault in sarc or in a user's head, whose class the parent may not have
            place = traceback.extract_tb(error.__traceback__)[-1]
            answer = SarcError(f"{type(error).__name__}: {error} (in a worker, at {place.filename}:{place.lineno})")
        with suppress(OSError):
            write_message(answers, answer)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
