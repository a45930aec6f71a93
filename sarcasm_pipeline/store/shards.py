"""Immutable shards, each named by the SHA-256 of its own bytes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import h5py
import numpy as np

from sarcasm_pipeline.core.errors import DamagedError, SarcError
from sarcasm_pipeline.core.files import check_format, file_digest, publish, scratch_file
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Fingerprint

VERSION = 1
DTYPE = np.dtype("<f2")


@dataclass(frozen=True)
class Layout:
    """Where a shard keeps its features. Entry `i` is the vectors `offsets[i]` to `offsets[i + 1]`."""

    keys: list[str]
    offsets: np.ndarray
    width: int
    first_byte: int


def read_layout(path: Path) -> Layout:
    """Open a shard after checking all its bytes: HDF5's own checksums do not cover its metadata."""
    if not path.is_file() or file_digest(path) != path.stem:
        state = "damaged" if path.exists() else "missing"
        raise DamagedError(f"The shard {path} is {state}. Run the same `sarc extract` again to repair it.")
    with h5py.File(path, "r", locking=False) as file:
        check_format(path, file.attrs, "shard", VERSION)
        keys, features = file["keys"][:].astype(str).tolist(), file["features"]
        offsets = file["offsets"][:] if "offsets" in file else np.arange(len(keys) + 1)
        return Layout(keys, offsets, features.shape[1], features.id.get_offset())


class Shelf:
    """All the shards of one fingerprint in a cache folder, looked up by content key."""

    def __init__(self, cache_dir: Path, fingerprint: Fingerprint) -> None:
        self.fingerprint = fingerprint
        self.width = 0
        self._cache_dir = cache_dir
        self._folder = cache_dir / "shards" / f"{fingerprint.tower}-{fingerprint.digest}"
        self._places: dict[str, tuple[str, int]] = {}
        for path in sorted(self._folder.glob("[0-9a-f]" * 64 + ".h5")):
            try:
                layout = read_layout(path)
            except DamagedError:
                note(f"Removing the damaged shard {path}; what it held is encoded again.")
                path.unlink(missing_ok=True)
            else:
                self._register(path, layout.keys, layout.width)

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def place(self, key: str) -> tuple[str, int]:
        """The shard, relative to the cache folder, and the row in it."""
        return self._places[key]

    def add(self, keys: Sequence[str], features: Sequence[np.ndarray]) -> None:
        """Write one shard. A feature is a vector or, on a shelf of tokens, a matrix of any height."""
        with np.errstate(over="ignore"):
            values = np.vstack(features, dtype=DTYPE)
        if not np.isfinite(values).all():
            raise SarcError(
                f"{self.fingerprint.checkpoint} gave values that fp16 cannot hold (NaN, or beyond ±65504). "
                "Check its weights, or choose another --encoder."
            )
        with scratch_file(self._folder) as scratch:
            # Through a Python file, a full disk is a plain OSError and no lock is needed.
            with scratch.open("w+b") as raw, h5py.File(raw, "w") as file:
                fingerprint = json.dumps(asdict(self.fingerprint))
                file.attrs.update(format="sarc-shard", version=VERSION, fingerprint=fingerprint)
                file["keys"] = np.array(keys, dtype="S64")
                file["features"] = values
                if self.fingerprint.tokens:
                    file["offsets"] = np.cumsum([0, *map(len, features)], dtype=np.int64)
            path = self._folder / f"{file_digest(scratch)}.h5"
            publish(scratch, path)
        self._register(path, keys, values.shape[1])

    def _register(self, path: Path, keys: Sequence[str], width: int) -> None:
        name = path.relative_to(self._cache_dir).as_posix()
        self.width = width
        for row, key in enumerate(keys):
            self._places.setdefault(key, (name, row))
