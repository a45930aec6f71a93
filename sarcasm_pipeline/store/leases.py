"""Locks by which a running command keeps `prune` away from shards that no index names yet, or any longer."""

import functools
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sarcasm_pipeline.core.streams import Fingerprint
from sarcasm_pipeline.store.index import Cache, read_cache
from sarcasm_pipeline.store.shards import ShardSet, shard_folder

ShardSets = Callable[[Fingerprint], ShardSet]
_READING = ".read.lease"


@contextmanager
def leased_shard_sets(cache_dir: Path) -> Iterator[ShardSets]:
    """Yield a function that opens each shard set once. Write the index before leaving."""
    with ExitStack() as leases:

        @functools.cache
        def open_set(fingerprint: Fingerprint) -> ShardSet:
            cache_dir.mkdir(parents=True, exist_ok=True)
            with _gate(cache_dir):
                _lease(leases, cache_dir, shard_folder(cache_dir, fingerprint).name, ".lease")
            return ShardSet(cache_dir, fingerprint)

        yield open_set


@contextmanager
def leased_cache(path: Path) -> Iterator[Cache]:
    """Read an index, and keep its shards even if it is replaced. A folder that cannot be written gives no lease."""
    with ExitStack() as leases:
        with ExitStack() as gate:
            if path.is_file():
                with suppress(OSError):
                    gate.enter_context(_gate(path.parent))
            cache = read_cache(path)
            with suppress(OSError):
                for folder in {Path(name).parent.name for one in cache.streams.values() for name in one.shards}:
                    _lease(leases, path.parent, folder, _READING)
        yield cache


@contextmanager
def no_new_leases(cache_dir: Path) -> Iterator[tuple[set[str], set[str]]]:
    """Yield the folder names of the shard sets being written, and being read. Killed commands' leases are removed."""
    with _gate(cache_dir):
        written, read = set[str](), set[str]()
        for path in cache_dir.glob(".*.lease"):
            try:
                FileLock(path).acquire(blocking=False).lock.release()
                path.unlink(missing_ok=True)
            except Timeout:
                (read if path.name.endswith(_READING) else written).add(path.name.split(".")[1])
        yield written, read


def _lease(leases: ExitStack, cache_dir: Path, folder: str, suffix: str) -> None:
    path = cache_dir / f".{folder}.{uuid.uuid4().hex}{suffix}"
    lock = FileLock(path).acquire()
    leases.callback(path.unlink, missing_ok=True)
    leases.enter_context(lock)


def _gate(cache_dir: Path) -> FileLock:
    return FileLock(cache_dir / ".leases.lock")
