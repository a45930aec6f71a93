"""Write a stream as a NumPy array, with a post's id for each row."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.core.files import atomic
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.store.reader import StreamReader
from sarcasm_pipeline.store.shards import DTYPE

_POSTS_AT_ONCE = 2048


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
