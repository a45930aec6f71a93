"""Locks by which a running extraction keeps `prune` away from shards that no index names yet."""

import functools
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sarcasm_pipeline.core.streams import Fingerprint
from sarcasm_pipeline.store.shards import ShardSet, shard_folder

ShardSets = Callable[[Fingerprint], ShardSet]


@contextmanager
def leased_shard_sets(cache_dir: Path) -> Iterator[ShardSets]:
    """Yield a function that opens each shard set once. Write the index before leaving."""
    with ExitStack() as leases:

        @functools.cache
        def open_set(fingerprint: Fingerprint) -> ShardSet:
            cache_dir.mkdir(parents=True, exist_ok=True)
            path = cache_dir / f".{shard_folder(cache_dir, fingerprint).name}.{uuid.uuid4().hex}.lease"
            with _gate(cache_dir):
                leases.callback(path.unlink, missing_ok=True)
                leases.enter_context(FileLock(path))
            return ShardSet(cache_dir, fingerprint)

        yield open_set


@contextmanager
def no_new_leases(cache_dir: Path) -> Iterator[set[str]]:
    """Yield the folder names of the shard sets in use. The leases of killed extractions are removed."""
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
