"""A stream's features: read straight from their shards, or exported as a NumPy array."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sarcasm_pipeline.core.errors import DamagedError, InputError, unknown
from sarcasm_pipeline.core.files import atomic
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.store.shards import DTYPE, read_layout

_POSTS_AT_ONCE = 2048


class StreamReader:
    """Random access to one stream. Shards are verified once, and no file stays open between reads.

    Features lie contiguous and uncompressed, so after h5py has told where they start, a post is one
    seek and one read. Given several streams of one width, it numbers the posts of each after those of the last.
    """

    def __init__(self, cache: Cache, *streams: Stream) -> None:
        placements = [cache.streams[stream] for stream in streams]
        self.width = placements[0].width
        self._vector_bytes = self.width * DTYPE.itemsize
        names = sorted({name for placement in placements for name in placement.shards})
        self._paths = [cache.path.parent / name for name in names]
        # The appended -1 is where a post without this side, which has shard -1, finds its number.
        self._shard = np.concatenate([np.append(np.searchsorted(names, p.shards), -1)[p.shard] for p in placements])
        all_rows = np.concatenate([placement.row for placement in placements])
        self._first_byte = np.zeros(len(self._shard), dtype=np.int64)
        # How many vectors each post has: one if pooled, and none if it lacks this side.
        self.lengths = np.zeros(len(self._shard), dtype=np.int64)
        for number, posts in _groups(self._shard):
            layout, rows = read_layout(self._paths[number]), all_rows[posts]
            self._first_byte[posts] = layout.first_byte + layout.offsets[rows] * self._vector_bytes
            self.lengths[posts] = np.diff(layout.offsets)[rows]

    def size(self, posts: np.ndarray) -> int:
        """The bytes that `read(posts)` returns."""
        return int(self.lengths[posts].sum()) * self._vector_bytes

    def read(self, posts: np.ndarray) -> np.ndarray:
        """The vectors of `posts`, one post's after another: fp16, [sum of lengths, width]."""
        bounds = (np.cumsum([0, *self.lengths[posts]]) * self._vector_bytes).tolist()
        first_bytes = self._first_byte[posts].tolist()
        buffer = np.empty(bounds[-1], dtype=np.uint8)
        for number, members in _groups(self._shard[posts]):
            with self._paths[number].open("rb", buffering=0) as file:
                for member in members.tolist():
                    target = buffer.data[bounds[member] : bounds[member + 1]]
                    file.seek(first_bytes[member])
                    if file.readinto(target) != len(target):
                        raise DamagedError(f"The shard {file.name} was cut short. `sarc extract` repairs it.")
        return buffer.view(DTYPE).reshape(-1, self.width)


def _groups(shard: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each shard's number, with the positions at which it occurs."""
    order = np.argsort(shard, kind="stable")
    numbers, starts = np.unique(shard[order], return_index=True)
    groups = zip(numbers.tolist(), np.split(order, starts[1:]), strict=False)
    return [(number, positions) for number, positions in groups if number >= 0]


@dataclass(frozen=True)
class Exported:
    features: str
    ids: str
    rows: int
    width: int
    posts_without: int


def ids_path(features: Path) -> Path:
    return features.with_suffix(".ids.npy")


def export_stream(cache: Cache, name: str, out: Path) -> Exported:
    """A post has one row if pooled, one for each token otherwise, and none if it lacks that side."""
    if out.suffix.lower() != ".npy":
        raise InputError("--out must end in .npy.")
    streams = {stream.name: stream for stream in cache.streams}
    if name not in streams:
        raise unknown(f"stream in {cache.path}:", name, streams)
    reader, posts, ids = StreamReader(cache, streams[name]), cache.dataset.posts, ids_path(out)
    shape = int(reader.lengths.sum()), reader.width
    with atomic(out) as features, atomic(ids) as names, features.open("wb") as file, names.open("wb") as id_file:
        np.lib.format.write_array_header_1_0(file, {"descr": DTYPE.str, "fortran_order": False, "shape": shape})
        for start in range(0, len(posts), _POSTS_AT_ONCE):
            file.write(reader.read(np.arange(start, min(start + _POSTS_AT_ONCE, len(posts)))).data)
        np.save(id_file, np.repeat([post.id for post in posts], reader.lengths), allow_pickle=False)
    return Exported(str(out), str(ids), *shape, int((reader.lengths == 0).sum()))
