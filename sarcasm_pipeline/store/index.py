"""A dataset's index: its posts, where they came from, and where each stream keeps their features."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import count
from pathlib import Path
from typing import Any, Self, TypedDict

import h5py
import numpy as np
from filelock import FileLock

from sarcasm_pipeline.core.duplicates import labelled_as
from sarcasm_pipeline.core.errors import DamagedError, InputError, SarcError
from sarcasm_pipeline.core.files import atomic, check_format, relative_path
from sarcasm_pipeline.core.posts import NO_LABEL, Dataset, Picture, Post, Skipped
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.wording import command_line
from sarcasm_pipeline.store.answers import AnswerLog, LabelChanges, with_answers
from sarcasm_pipeline.store.shards import ShardSet, open_hdf5
from sarcasm_pipeline.store.upgrades import upgraded_index

VERSION = 4
_POST_STRINGS = ("id", "text", "split", "tags", "ocr", "picture_key", "context", "group", "drawn")
_SKIPPED_STRINGS = ("id", "split", "reason")
_SOURCE_PATHS = ("data", "image_dir", "ocr")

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


class Reading(TypedDict, total=False):
    """How a file of posts is read. What is absent is as by default."""

    columns: Mapping[str, str]
    encoding: str
    positive: Sequence[str]
    header: bool


@dataclass(frozen=True)
class Source:
    """Where a cache's posts came from: all that extraction needs to read them again."""

    data: Path | None = None  # A file of posts, or the benchmarks' folder. None for a table in memory.
    sha256: str | None = None  # Of that file, or of those that hold the benchmarks' labels
    reading: Reading = field(default_factory=Reading)
    image_dir: Path | None = None
    image_source: str = "pixels"  # The view that stands for the picture, or "none"
    ocr: Path | None = None
    read_pictures: bool = False


@dataclass(frozen=True)
class Cache:
    path: Path
    dataset: Dataset
    streams: dict[Stream, Placement]  # In the order in which they were added.
    source: Source = field(default_factory=Source)
    convention: str = "raw"  # Or "clean", if the encoders that are added take platforms' dressing off a text
    answers: LabelChanges = field(default_factory=LabelChanges)  # What the log of `sarc label` has made of `dataset`
    checksum: str = ""  # Of the index that it was read from, or is to replace

    def picked(self, split: str) -> list[int]:
        """The rows of the split that were picked in `sarc label`, and so are no sample of a feed."""
        return [row for row in self.dataset.rows(split) if self.dataset.posts[row].picked]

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
    return _with_answers(_read_index(path))


def write_cache(cache: Cache) -> None:
    """Write the index whole, whatever has its name."""
    about, arrays = _to_arrays(cache.as_extracted())
    with atomic(cache.path) as scratch, scratch.open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(format="sarc-cache", version=VERSION, about=about, sha256=_digest(about, arrays))
        for name, values in arrays.items():
            file.create_dataset(name, data=values, dtype=h5py.string_dtype() if _strings(values) else None)


def replace_index(cache: Cache) -> bool:
    """Write it in place of the index with its `checksum`. False if another command has replaced that meanwhile.

    Nothing is lost that extraction cannot make again. Imported streams come along if they fit the new posts;
    if they do not, or labels would go, the earlier cache is kept under another name.
    """
    with _lock(cache.path):
        earlier = None
        with suppress(DamagedError):
            earlier = read_cache(cache.path) if cache.path.exists() else None
        if earlier:
            if earlier.checksum != cache.checksum:
                return False
            cache = replace(cache, streams=cache.streams | _fitting_imports(earlier, cache.dataset.posts))
            if losses := _losses(earlier, cache):
                kept = _set_aside(earlier)
                note(f"{cache.path} now lacks {' and '.join(losses)}. As it was before, it is kept as {kept}.")
        write_cache(cache)
    return True


def extend_index(cache: Cache, extended: Cache) -> None:
    """Add the streams of `extended`, each in place of any of its name, and what it knows of the posts' pictures."""
    with _lock(cache.path):
        stored, extended = _read_index(cache.path), extended.as_extracted()
        if stored.dataset not in (cache.as_extracted().dataset, extended.dataset):
            raise SarcError(f"The posts of {cache.path} have changed meanwhile. Run the command again.")
        pairs = zip(stored.dataset.posts, extended.dataset.posts, strict=True)
        new_words = any(old.ocr != new.ocr for old, new in pairs)
        outdated = {one for one in stored.streams if new_words and one.view.reads_ocr and not one.fingerprint.imported}
        streams = [pair for pair in stored.streams.items() if pair[0] not in outdated] + [*extended.streams.items()]
        named = {(stream.name, stream.fingerprint.imported): (stream, placement) for stream, placement in streams}
        source = replace(stored.source, read_pictures=stored.source.read_pictures or extended.source.read_pictures)
        write_cache(replace(stored, dataset=extended.dataset, streams=dict(named.values()), source=source))


def _lock(path: Path) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))


def _with_answers(cache: Cache) -> Cache:
    dataset, answers = with_answers(cache.dataset, cache.path)
    return replace(cache, dataset=dataset, answers=answers)


def _fitting_imports(earlier: Cache, posts: Sequence[Post]) -> dict[Stream, Placement]:
    """Those that have a feature for each of `posts`, in any order. Another program may have read any part of a post."""

    def parts(post: Post, stream: Stream) -> tuple[str, ...]:
        return post.text, post.context, post.file_names_key(), post.key(stream.view) * (stream.view.tower == "text")

    def same_pictures(new: Post, old: Post) -> bool:
        return (
            new.picture_key == old.picture_key if new.picture_key and old.picture_key else new.pictures == old.pictures
        )

    fitting, before = {}, earlier.dataset.posts
    for stream, placement in earlier.streams.items():
        if stream.fingerprint.imported:
            by_content = {parts(post, stream): row for row, post in enumerate(before)}
            by_id = {(post.id, parts(post, stream)): row for row, post in enumerate(before)}
            rows = [by_id.get((post.id, own := parts(post, stream)), by_content.get(own, -1)) for post in posts]
            if -1 not in rows and all(map(same_pictures, posts, (before[row] for row in rows))):
                fitting[stream] = replace(placement, shard=placement.shard[rows], row=placement.row[rows])
    return fitting


def _losses(earlier: Cache, cache: Cache) -> list[str]:
    """What `earlier` holds that `cache` lacks, and that no extraction would bring back."""

    def labels(of: Cache) -> set[tuple[str, str, int]]:
        return labelled_as(post for post in of.dataset.posts if post.label != NO_LABEL)

    imported = (stream for stream in earlier.streams if stream.fingerprint.imported)
    losses = [f"the features of {stream.name} (import it again)" for stream in imported if stream not in cache.streams]
    had, has = labels(earlier.as_extracted()), labels(_with_answers(cache))
    if answers := labels(earlier) - had - has:
        losses.append(f"{len(answers):,} of the labels from `sarc label`")
    edited = has and cache.source.data and cache.source.data == earlier.source.data  # Then the file is their record.
    if 2 * len(had - has) > len(had) and not edited:
        losses.append(f"{len(had - has):,} of the earlier labels")
    return losses


def _set_aside(cache: Cache) -> Path:
    """A copy with its log of labels, which no longer follows a file of posts. It shares the shards."""
    names = (cache.path.with_stem(f"{cache.path.stem}-earlier-{number}") for number in count(1))
    path = next(name for name in names if not (name.exists() or AnswerLog(name).path.exists()))
    with suppress(FileNotFoundError):
        shutil.copyfile(AnswerLog(cache.path).path, AnswerLog(path).path)
    write_cache(replace(cache, path=path, source=replace(cache.source, data=None, sha256=None)))
    return path


def _read_index(path: Path) -> Cache:
    if not path.is_file():
        others = ", ".join(str(other) for other in sorted((path if path.is_dir() else path.parent).glob("*.h5")))
        raise InputError(
            f"There is no cache at {path}. Make it with `sarc extract --data FILE --encoder NAME`"
            + (f", or use one of: {others}." if others else ".")
        )
    if path.suffix != ".h5" and not h5py.is_hdf5(path):
        line = command_line("sarc", "extract", "--data", path, "--encoder", "NAME")
        raise InputError(f"{path} is not a cache, which is a .h5 file. If it holds posts, `{line}` makes one.")
    try:
        with open_hdf5(path) as file:
            check_format(path, file.attrs, "cache", VERSION)
            about, checksum = file.attrs["about"], file.attrs["sha256"]
            names: list[str] = []
            file.visit(names.append)
            arrays = {name: data[:] for name in names if isinstance(data := file[name], h5py.Dataset)}
            if _digest(about, arrays) != checksum:
                raise ValueError("its checksum does not match")
    except (OSError, KeyError, ValueError, RuntimeError, TypeError, OverflowError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # The system's trouble is no proof of damage.
            raise
        raise DamagedError(f"The index {path} is damaged ({error}). `sarc extract --data` rebuilds it.") from error
    return replace(_from_arrays(path, *upgraded_index(json.loads(about), arrays)), checksum=checksum)


def _to_arrays(cache: Cache) -> tuple[str, Arrays]:
    dataset, folder = cache.dataset, cache.path.parent
    posts = dataset.posts
    arrays = {f"posts/{name}": _pack(getattr(post, name) for post in posts) for name in _POST_STRINGS}
    arrays["posts/label"] = np.array([post.label for post in posts], dtype=np.int8)
    arrays["posts/picture_hashes"] = _pack(" ".join(f"{one:x}" for one in post.picture_hashes) for post in posts)
    more = [(number, picture) for number, post in enumerate(posts) for picture in post.pictures[1:]]
    arrays["more_pictures/post"] = np.array([number for number, _ in more], dtype=np.int64)
    arrays |= _picture_arrays("posts", [post.pictures[0] if post.pictures else None for post in posts], folder)
    arrays |= _picture_arrays("more_pictures", [picture for _, picture in more], folder)
    for name in _SKIPPED_STRINGS:
        arrays[f"skipped/{name}"] = _pack(getattr(post, name) for post in dataset.skipped)
    streams = []
    for number, (stream, placement) in enumerate(cache.streams.items()):
        model = relative_path(stream.source, folder) if stream.fingerprint.local else stream.source
        streams.append({"name": stream.name, **asdict(stream), "source": model, "width": placement.width})
        arrays[f"streams/{number}/shards"] = _pack(placement.shards)
        arrays[f"streams/{number}/shard"] = placement.shard
        arrays[f"streams/{number}/row"] = placement.row
    source = asdict(cache.source)
    source |= {name: relative_path(source[name], folder) for name in _SOURCE_PATHS if source[name]}
    about = {"dataset": dataset.name, "limit": dataset.limit, "source": source, "convention": cache.convention}
    return json.dumps({**about, "streams": streams}), arrays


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

    columns: dict[str, list[Any]] = {name: _unpack(arrays[f"posts/{name}"]) for name in _POST_STRINGS}
    columns |= {"label": arrays["posts/label"].tolist(), "pictures": pictures_in("posts")}
    columns["picture_hashes"] = [tuple(int(one, 16) for one in of.split()) for of in arrays["posts/picture_hashes"]]
    for number, picture in zip(arrays["more_pictures/post"], pictures_in("more_pictures"), strict=True):
        columns["pictures"][number] += picture
    posts = list(map(Post, *(columns[one.name] for one in fields(Post))))
    skipped = list(map(Skipped, *(_unpack(arrays[f"skipped/{name}"]) for name in _SKIPPED_STRINGS)))
    streams = {}
    for number, record in enumerate(about["streams"]):
        stream = Stream.from_json(record)
        if stream.fingerprint.local:
            stream = replace(stream, source=absolute(stream.source))
        shards, shard, row = (arrays[f"streams/{number}/{name}"] for name in ("shards", "shard", "row"))
        streams[stream] = Placement(record["width"], _unpack(shards), shard, row)
    source = about["source"]
    source |= {name: Path(absolute(source[name])) for name in _SOURCE_PATHS if source[name]}
    dataset = Dataset(about["dataset"], posts, about["limit"], skipped)
    return Cache(path, dataset, streams, Source(**source), about["convention"])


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
