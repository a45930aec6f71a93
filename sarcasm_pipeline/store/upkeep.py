"""Verify a cache folder, and remove what it no longer needs.

By a lease, a running command keeps `prune` away from shards that no index names yet, or any longer.
"""

import functools
import uuid
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from sarcasm_pipeline.core.errors import DamagedError, InputError, SarcError
from sarcasm_pipeline.core.files import SCRATCH_NAME
from sarcasm_pipeline.core.progress import progress
from sarcasm_pipeline.core.streams import Spec, Stream
from sarcasm_pipeline.core.wording import command_line
from sarcasm_pipeline.store.index import Cache, read_cache
from sarcasm_pipeline.store.readings import read_words, reading_files
from sarcasm_pipeline.store.shards import SHARD_NAME, ShardSet, read_layout, shard_folder

ShardSets = Callable[[Spec], ShardSet]
_READING = ".read.lease"


@dataclass(frozen=True)
class Problem:
    path: str
    state: str  # "missing", "damaged" or "unreadable"
    fix: str


@dataclass(frozen=True)
class Verified:
    indexes: int
    shards: int
    problems: list[Problem]


@dataclass(frozen=True)
class Unused:
    files: dict[Path, int]  # With their sizes
    removed: list[Path]
    busy: bool  # Whether an extraction is running, whose shard sets were left alone
    read: bool  # The same, of a command that trains or scores


def verify(cache_dir: Path, fix_for: Callable[[Cache, Stream], str]) -> Verified:
    """`fix_for` says how a stream is repaired."""
    indexes, problems = _indexes(cache_dir), []
    fixes: dict[Path, str] = {}
    for path in indexes:
        try:
            cache = read_cache(path)
        except DamagedError:
            problems.append(Problem(str(path), "damaged", "the `sarc extract` that made it, with all its encoders"))
            continue
        except InputError as error:  # Another program's file, or one from a later release
            problems.append(Problem(str(path), "unreadable", f"it again once this is put right: {error}"))
            continue
        for stream, placement in cache.streams.items():
            fixes = dict.fromkeys((cache_dir / name for name in placement.shards), fix_for(cache, stream)) | fixes
    shards = sorted({*fixes, *_shards(cache_dir)})
    with progress("Checking shards", len(shards), "shards") as advance:
        for path in shards:
            try:
                read_layout(path)
            except DamagedError:
                fix = fixes.get(path, command_line("sarc", "cache", "prune", "--cache-dir", cache_dir))
                problems.append(Problem(str(path), "damaged" if path.exists() else "missing", fix))
            advance(1)
    for path in reading_files(cache_dir):
        try:
            read_words(path)
        except DamagedError:
            problems.append(Problem(str(path), "damaged", "the `sarc extract --read-pictures` that made it"))
    return Verified(len(indexes), len(shards), problems)


def prune(cache_dir: Path, agreed: Container[Path] = ()) -> Unused:
    """What is unused now. Of that, the `agreed` files are removed."""
    _indexes(cache_dir)
    # An extraction lets its leases go only after writing its index, so the leases are looked at first.
    with _gate(cache_dir):
        busy, read = _leased_folders(cache_dir)
        used = _used_shards(cache_dir)
        stored = [*_shards(cache_dir), *cache_dir.glob(f"shards/*/{SCRATCH_NAME}")]
        paths = [path for path in stored if path not in used and path.parent.name not in busy | read]
        paths += [] if busy else cache_dir.glob(SCRATCH_NAME)
        files = {path: path.stat().st_size for path in sorted(paths)}
        for path in (removed := [path for path in files if path in agreed]):
            path.unlink()
    return Unused(files, removed, bool(busy), bool(read))


def _used_shards(cache_dir: Path) -> set[Path]:
    try:
        placements = (one for path in _indexes(cache_dir) for one in read_cache(path).streams.values())
        return {cache_dir / name for placement in placements for name in placement.shards}
    except SarcError as error:
        raise type(error)(f"{error} Nothing is pruned while an index cannot be read.") from error


def _indexes(cache_dir: Path) -> list[Path]:
    paths = sorted(cache_dir.glob("*.h5"))
    if not paths and not (cache_dir / "shards").is_dir():
        raise InputError(f"{cache_dir} holds no cache. Name the folder with --cache-dir.")
    return paths


def _shards(cache_dir: Path) -> list[Path]:
    return list(cache_dir.glob(f"shards/*/{SHARD_NAME}"))


@contextmanager
def leased_shard_sets(cache_dir: Path) -> Iterator[ShardSets]:
    """Yield a function that opens each shard set once. Write the index before leaving."""
    with ExitStack() as leases:

        @functools.cache
        def open_set(spec: Spec) -> ShardSet:
            cache_dir.mkdir(parents=True, exist_ok=True)
            with _gate(cache_dir):
                _lease(leases, cache_dir, shard_folder(cache_dir, spec).name, ".lease")
            return ShardSet(cache_dir, spec)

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


def _leased_folders(cache_dir: Path) -> tuple[set[str], set[str]]:
    """The folder names of the shard sets being written, and being read. Killed commands' leases are removed."""
    written, read = set[str](), set[str]()
    for path in cache_dir.glob(".*.lease"):
        try:
            FileLock(path).acquire(blocking=False).lock.release()
            path.unlink(missing_ok=True)
        except Timeout:
            (read if path.name.endswith(_READING) else written).add(path.name.split(".")[1])
    return written, read


def _lease(leases: ExitStack, cache_dir: Path, folder: str, suffix: str) -> None:
    path = cache_dir / f".{folder}.{uuid.uuid4().hex}{suffix}"
    lock = FileLock(path).acquire()
    leases.callback(path.unlink, missing_ok=True)
    leases.enter_context(lock)


def _gate(cache_dir: Path) -> FileLock:
    """While it is held, no other command takes a lease."""
    return FileLock(cache_dir / ".leases.lock")
