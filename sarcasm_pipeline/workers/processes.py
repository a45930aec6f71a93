"""Workers as plain processes of this machine. They need no Ray, and start in the time that importing torch takes."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.workers.child import forward, write_message
from sarcasm_pipeline.workers.remote import Answer, Parcel, RemoteExecutor

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class ProcessExecutor(RemoteExecutor):
    """A worker ends when its standard input does, so none outlives this process, however that ends."""

    def __init__(self, count: int, threads: int) -> None:
        super().__init__()
        self._count, self._threads = count, threads
        self._children: list[subprocess.Popen[bytes]] = []

    def size(self) -> int:
        return self._count

    def close(self) -> None:
        for child in self._children:
            child.kill()
        while self._children:
            with suppress(OSError), self._children.pop():  # Closes its pipes, and waits for it.
                pass

    def _connect(self) -> tuple[Callable[[Parcel], None], Callable[[], Answer]]:
        self.close()
        messages: SimpleQueue[tuple[Any, bytes | None]] = SimpleQueue()
        idle = [self._start(messages) for _ in range(self._count)]

        def send(parcel: Parcel) -> None:
            with suppress(OSError):  # `receive` reports a worker that has died.
                write_message(idle.pop().stdin, parcel)

        def receive() -> Answer:
            child, message = messages.get()
            if message is None:
                raise SarcError(
                    f"A worker process ended with status {child.wait()}, perhaps for lack of memory. Finished work is "
                    "kept. Run the same command again: with OMP_NUM_THREADS=1 it trains one run at a time."
                )
            if isinstance(answer := pickle.loads(message), Exception):
                raise answer
            idle.append(child)
            return answer

        return send, receive

    def _start(self, messages: SimpleQueue[tuple[Any, bytes | None]]) -> Any:
        limits = dict.fromkeys(_THREAD_LIMITS, str(self._threads))
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "sarcasm_pipeline.workers.child", str(self._threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **limits, "PYTHONPATH": os.pathsep.join(sys.path)},
            # Out of the terminal's reach: Ctrl-C is for this process to answer, once.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._children.append(child)
        ends = child.stdout, lambda message: messages.put((child, message)), lambda: messages.put((child, None))
        threading.Thread(target=forward, args=ends, daemon=True).start()
        return child
