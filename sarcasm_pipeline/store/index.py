"""A dataset's index: its posts, and where each stream keeps their features."""

import errno
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from filelock import FileLock

from sarcasm_pipeline.core.errors import DamagedError, InputError, SarcError
from sarcasm_pipeline.core.files import atomic, check_format, relative_path
from sarcasm_pipeline.core.posts import Dataset, Picture, Post, Skipped
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.store.answered import LabelChanges, with_answers
from sarcasm_pipeline.store.shards import ShardSet, open_hdf5

VERSION = 3
READ_PICTURES = "--read-pictures"  # Among a cache's `flags`, it says that its pictures have been read.
_POST_STRINGS = ("id", "text", "split", "tags", "ocr", "picture_key", "context", "group")
_SKIPPED_STRINGS = ("id", "split", "reason")

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Placement:
    """Post `i` has its feature in `shards[shard[i]]` at `row[i]`; -1 marks a post without that side."""

    width: int
    shards: list[str]
    shard: np.ndarray
    row: np.ndarray

    @classmethod
    def on(cls, shard_set: ShardSet, keys: np.ndarray) -> Self:
        shard, row = shard_set.locate(keys)
        assert ((shard >= 0) == (keys != b"")).all(), "Everything is encoded before it is placed."
        used = np.unique(shard[shard >= 0])
        numbers = np.where(shard < 0, -1, np.searchsorted(used, shard)).astype(np.int32)
        return cls(shard_set.width, [shard_set.shards[number] for number in used], numbers, row)


@dataclass(frozen=True)
class Cache:
    path: Path
    dataset: Dataset
    streams: dict[Stream, Placement]  # In the order in which they were added.
    # How `extract` was told to read the posts, so that an error can repeat it: paths by flag, and other words.
    origin: dict[str, str] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    source_sha256: str | None = None  # Of the file of posts as `extract` read it. Formats 1 and 2 do not say.
    answers: LabelChanges = field(default_factory=LabelChanges)  # What the log of `sarc label` has made of `dataset`

    def picked(self, split: str) -> list[int]:
        """The rows of the split that were picked in `sarc label`, and so are no sample of a feed."""
        return [row for row in self.dataset.rows(split) if self.dataset.posts[row].id in self.answers.chosen]

    def stream_like(self, wanted: Stream) -> Stream | None:
        """Its own stream with the same features, whatever its name."""
        return next((had for had in self.streams if had.interchangeable(wanted)), None)

    def relocated(self, wanted: Stream) -> Stream:
        """With the place where its encoder lies now, which for a local one the cache may know better."""
        places = (had.source for had in self.streams if had.fingerprint.revision == wanted.fingerprint.revision)
        return replace(wanted, source=next(places, wanted.source))

    def as_extracted(self) -> Self:
        """With only the labels of its file of posts, which are all that an index holds."""
        return replace(self, dataset=self.answers.taken_from(self.dataset), answers=LabelChanges())


def read_cache(path: Path) -> Cache:
    """Its posts have the labels of `sarc label` too."""
    cache = _read_index(path)
    dataset, answers = with_answers(cache.dataset, path)
    return replace(cache, dataset=dataset, answers=answers)


def _read_index(path: Path) -> Cache:
    if not path.is_file():
        others = ", ".join(str(other) for other in sorted((path if path.is_dir() else path.parent).glob("*.h5")))
        raise InputError(
            f"There is no cache at {path}. Make it with `sarc extract --encoder NAME`"
            + (f", or use one of: {others}." if others else ".")
        )
    if path.suffix != ".h5" and not h5py.is_hdf5(path):
        raise InputError(
            f"{path} is not a cache, which is a .h5 file. If it holds posts, "
            f"`sarc extract --data {path} --encoder NAME` makes one."
        )
    try:
        with open_hdf5(path) as file:
            check_format(path, file.attrs, "cache", VERSION)
            groups = ["posts", "skipped", *(f"streams/{number}" for number in file.get("streams", ()))]
            groups += ["more_pictures"] if file.attrs["version"] >= 3 else []
            arrays = {f"{group}/{name}": data[:] for group in groups for name, data in file[group].items()}
            about = file.attrs["about"]
            if _digest(about, arrays) != file.attrs["sha256"]:
                raise ValueError("its checksum does not match")
    except (OSError, KeyError, ValueError, RuntimeError, TypeError, OverflowError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # The system's trouble is no proof of damage.
            raise
        raise DamagedError(f"The index {path} is damaged ({error}). `sarc extract` rebuilds it.") from error
    return _from_arrays(path, json.loads(about), arrays)


def write_cache(cache: Cache) -> None:
    """Replace the index whole. Streams that another process has added are kept, if they fit these posts."""
    with _lock(cache.path):
        _write(_with_stored_streams(cache))


def add_streams(cache: Cache) -> None:
    """Put `cache.streams` into its index, each in place of any of its name, unless that has moved on to other posts."""
    with _lock(cache.path):
        stored = _read_index(cache.path)
        if stored.dataset != cache.as_extracted().dataset:
            raise SarcError(f"The posts of {cache.path} have changed meanwhile. Run the command again.")
        named = {stream.name: (stream, place) for of in (stored, cache) for stream, place in of.streams.items()}
        _write(replace(stored, streams=dict(named.values())))


def _lock(path: Path) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))


def _write(cache: Cache) -> None:
    about, arrays = _to_arrays(cache.as_extracted())
    with atomic(cache.path) as scratch, scratch.open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(format="sarc-cache", version=VERSION, about=about, sha256=_digest(about, arrays))
        for name, values in arrays.items():
            file.create_dataset(name, data=values, dtype=h5py.string_dtype() if _strings(values) else None)


def _with_stored_streams(cache: Cache) -> Cache:
    try:
        stored = _read_index(cache.path) if cache.path.exists() else cache
    except DamagedError:
        return cache
    names = {stream.name for stream in cache.streams}
    for stream, placement in stored.streams.items():
        if stream.name not in names:
            known = _with_view(cache, stored, stream.view)
            pairs = zip_longest(known.dataset.posts, stored.dataset.posts)
            if all(ours and theirs and _same_feature(stream, ours, theirs) for ours, theirs in pairs):
                cache = replace(known, streams={**cache.streams, stream: placement})
            elif not stream.fingerprint.tuned:  # The command that needs a tuned stream adds it again, from its shards.
                fix = "Import" if stream.fingerprint.imported else "Extract"
                note(f"{stream.name} is of other posts, and is dropped from {cache.path}. {fix} it again to keep it.")
    return cache


def _same_feature(stream: Stream, ours: Post, theirs: Post) -> bool:
    if not stream.fingerprint.imported:
        return ours.key(stream.view) == theirs.key(stream.view)
    # Another program may have read any part of the post.
    keys = {ours.picture_key, theirs.picture_key} - {""}
    parts = ("id", "text", "pictures", "context", stream.view.field)
    return len(keys) <= 1 and all(getattr(ours, part) == getattr(theirs, part) for part in parts)


def _with_view(cache: Cache, stored: Cache, view: View) -> Cache:
    """Posts whose pictures were not read, or that came without --ocr, take what `stored` knows of the same posts."""
    name, posts = {View.PIXELS: "picture_key", View.OCR: "ocr"}.get(view), cache.dataset.posts
    if not name or any(post.has(view) for post in posts):
        return cache
    if view == View.OCR and any(stream.view.joins_ocr for stream in cache.streams):  # Encoded without those words
        return cache
    pairs = list(zip_longest(posts, stored.dataset.posts))
    if not all(ours and theirs and (ours.id, ours.pictures) == (theirs.id, theirs.pictures) for ours, theirs in pairs):
        return cache
    posts = [replace(ours, **{name: getattr(theirs, name)}) for ours, theirs in pairs]
    origin = {flag: path for flag, path in stored.origin.items() if flag == f"--{view}"} | cache.origin
    return replace(cache, dataset=replace(cache.dataset, posts=posts), origin=origin)


def _to_arrays(cache: Cache) -> tuple[str, Arrays]:
    dataset, folder = cache.dataset, cache.path.parent
    posts = dataset.posts
    arrays = {f"posts/{name}": _pack(getattr(post, name) for post in posts) for name in _POST_STRINGS}
    arrays["posts/label"] = np.array([post.label for post in posts], dtype=np.int8)
    more = [(number, picture) for number, post in enumerate(posts) for picture in post.pictures[1:]]
    arrays["more_pictures/post"] = np.array([number for number, _ in more], dtype=np.int64)
    arrays |= _picture_arrays("posts", [post.pictures[0] if post.pictures else None for post in posts], folder)
    arrays |= _picture_arrays("more_pictures", [picture for _, picture in more], folder)
    for name in _SKIPPED_STRINGS:
        arrays[f"skipped/{name}"] = _pack(getattr(post, name) for post in dataset.skipped)
    streams = []
    for number, (stream, placement) in enumerate(cache.streams.items()):
        source = relative_path(stream.source, folder) if stream.fingerprint.local else stream.source
        streams.append({"name": stream.name, **asdict(stream), "source": source, "width": placement.width})
        arrays[f"streams/{number}/shards"] = _pack(placement.shards)
        arrays[f"streams/{number}/shard"] = placement.shard
        arrays[f"streams/{number}/row"] = placement.row
    origin = {flag: relative_path(path, folder) for flag, path in cache.origin.items()}
    about = {
        "dataset": dataset.name,
        "limit": dataset.limit,
        "origin": origin,
        "flags": cache.flags,
        "source_sha256": cache.source_sha256,
        "streams": streams,
    }
    return json.dumps(about), arrays


def _picture_arrays(group: str, pictures: Sequence[Picture | None], folder: Path) -> Arrays:
    places = [os.path.split(picture.path) if picture else None for picture in pictures]
    parents = {parent: relative_path(parent, folder) for parent in {place[0] for place in places if place}}
    return {
        f"{group}/picture": _pack(f"{parents[place[0]]}/{place[1]}" if place else "" for place in places),
        f"{group}/picture_row": np.array([picture.row if picture else -1 for picture in pictures], dtype=np.int64),
    }


def _from_arrays(path: Path, about: dict[str, Any], arrays: Arrays) -> Cache:
    folder = str(path.parent.resolve())

    def absolute(relative: str) -> str:
        return os.path.normpath(os.path.join(folder, relative))  # noqa: PTH118 (pathlib is 5× slower a post)

    def pictures_in(group: str) -> list[tuple[Picture, ...]]:
        places = zip(_unpack(arrays[f"{group}/picture"]), arrays[f"{group}/picture_row"].tolist(), strict=True)
        return [(Picture(absolute(file), row),) if file else () for file, row in places]

    pictures = pictures_in("posts")
    if "more_pictures/post" in arrays:
        for number, picture in zip(arrays["more_pictures/post"], pictures_in("more_pictures"), strict=True):
            pictures[number] += picture
    for name in ("context", "group"):  # Earlier caches have none.
        arrays.setdefault(f"posts/{name}", _pack([""] * len(pictures)))
    ids, texts, splits, *rest = (_unpack(arrays[f"posts/{name}"]) for name in _POST_STRINGS)
    posts = list(map(Post, ids, texts, arrays["posts/label"].tolist(), splits, pictures, *rest))
    skipped = list(map(Skipped, *(_unpack(arrays[f"skipped/{name}"]) for name in _SKIPPED_STRINGS)))
    streams = {}
    for number, record in enumerate(about["streams"]):
        stream = Stream.from_json(record)
        if stream.fingerprint.local:
            stream = replace(stream, source=absolute(stream.source))
        shards, shard, row = (arrays[f"streams/{number}/{name}"] for name in ("shards", "shard", "row"))
        streams[stream] = Placement(record["width"], _unpack(shards), shard, row)
    origin = {flag: absolute(relative) for flag, relative in about["origin"].items()}
    dataset = Dataset(about["dataset"], posts, about["limit"], skipped)
    return Cache(path, dataset, streams, origin, about["flags"], about.get("source_sha256"))


def _strings(values: np.ndarray) -> bool:
    return values.dtype == object


# An HDF5 string ends at a NUL, so NUL is written in the two-byte form that UTF-8 never uses.
def _pack(strings: Iterable[str]) -> np.ndarray:
    encoded = [text.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80") for text in strings]
    return np.array(encoded, dtype=object)


def _unpack(values: np.ndarray) -> list[str]:
    return [value.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass") for value in values]


def _digest(about: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(about.encode())
    for name, values in sorted(arrays.items()):
        digest.update(name.encode())
        digest.update(b"\0".join(values) if _strings(values) else values.tobytes())
    return digest.hexdigest()
