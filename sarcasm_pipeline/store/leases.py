"""Locks by which a running extraction keeps `prune` away from shards that no index names yet."""

import functools
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sarcasm_pipeline.core.streams import Fingerprint
from sarcasm_pipeline.store.shards import Shelf, shelf_folder

Shelves = Callable[[Fingerprint], Shelf]


@contextmanager
def leased_shelves(cache_dir: Path) -> Iterator[Shelves]:
    """Yield a function that opens each shelf once. Write the index before leaving."""
    with ExitStack() as leases:

        @functools.cache
        def open_shelf(fingerprint: Fingerprint) -> Shelf:
            cache_dir.mkdir(parents=True, exist_ok=True)
            path = cache_dir / f".{shelf_folder(cache_dir, fingerprint).name}.{uuid.uuid4().hex}.lease"
            with _gate(cache_dir):
                leases.callback(path.unlink, missing_ok=True)
                leases.enter_context(FileLock(path))
            return Shelf(cache_dir, fingerprint)

        yield open_shelf


@contextmanager
def no_new_leases(cache_dir: Path) -> Iterator[set[str]]:
    """Yield the folder names of the shelves in use. The leases of killed extractions are removed."""
    with _gate(cache_dir):
        held = set()
        for path in cache_dir.glob(".*.lease"):
            try:
                FileLock(path).acquire(blocking=False).lock.release()
                path.unlink(missing_ok=True)
            except Timeout:
                held.add(path.name.split(".")[1])
        yield held


def _gate(cache_dir: Path) -> FileLock:
    return FileLock(cache_dir / ".leases.lock")
