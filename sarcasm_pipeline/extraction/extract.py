"""Bring a cache up to date with its posts and its encoders, or add streams to it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch

from sarcasm_pipeline.core.benchmarks import BENCHMARKS, convention_of
from sarcasm_pipeline.core.errors import DamagedError, InputError, SarcError
from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.posts import UNLABELLED, Dataset, Post
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.memory import Table
from sarcasm_pipeline.data.sources import read_datasets, read_ocr, source_digest, with_ocr
from sarcasm_pipeline.data.splitting import assign_splits, sample
from sarcasm_pipeline.data.tables import UNNAMED
from sarcasm_pipeline.encoders.checkpoints import Checkpoint, find_checkpoint
from sarcasm_pipeline.encoders.engine import Compute
from sarcasm_pipeline.extraction.encode import Step, run_jobs
from sarcasm_pipeline.extraction.jobs import TEXTS_PER_SHARD, KeyedStream, keyed_streams, plan_jobs
from sarcasm_pipeline.extraction.pictures import Pictures, is_unread, with_pictures_on_disk
from sarcasm_pipeline.extraction.source import check_same_source, is_benchmarks, with_earlier_ocr
from sarcasm_pipeline.extraction.streams import merge_streams, offered_views, pooled_streams, with_states
from sarcasm_pipeline.store.index import Cache, Placement, Reading, Source, extend_index, read_cache, replace_index
from sarcasm_pipeline.store.shards import key_array, write_shard
from sarcasm_pipeline.store.upkeep import ShardSets, leased_shard_sets
from sarcasm_pipeline.workers.executor import Executor


@dataclass(frozen=True)
class Request:
    encoders: Sequence[str]
    data: Path | Table | None = None  # By default the source of `cache`, or else the folder `data`
    name: str = UNNAMED  # Of the dataset, if `data` is a table in memory
    dataset: str | None = None
    cache: Path | None = None  # The index to write, in place of one in `cache_dir` that has the dataset's name
    cache_dir: Path = Path("cache")
    image_dir: Path | None = None
    image_source: str | None = None  # The name of a view, or "none". By default as `cache` has it, or else "pixels".
    skip_bad_images: bool = False
    limit: int | None = None
    tokens: bool = False
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    compute: Compute = field(default_factory=Compute)
    cue_free: bool = False
    ocr: Path | None = None
    read_pictures: bool = False
    tune_blocks: int = 0
    executor: Executor = field(default_factory=Executor)

    @property
    def folder(self) -> Path:
        return self.cache.parent if self.cache else self.cache_dir


@dataclass(frozen=True)
class Extracted:
    caches: list[Path]
    encoded: int
    reused: int
    skipped: int
    truncated: int  # Of the texts that were encoded
    mostly_unknown: int  # Of the same
    unlabelled: int


def extract(request: Request) -> Extracted:
    """Everything that can be checked is checked before the first model loads."""
    checkpoints = _checkpoints(request)
    if request.cache and request.data is None:
        request, source, datasets = _read_again(request, read_cache(request.cache))
    else:
        source, datasets = _read(request)
    pictures, total, reused = Pictures(request.folder, request.skip_bad_images), Step(), None
    with leased_shard_sets(request.folder) as shard_sets:
        # Again after a picture has failed in an encoder, or another command has written one of these indexes
        while True:
            plans = [_plan(dataset, source, request, checkpoints, pictures, shard_sets) for dataset in datasets]
            jobs = plan_jobs([stream for _, streams in plans for stream in streams], shard_sets)
            if reused is None:
                named = {checkpoint.source for checkpoint in checkpoints}
                reused = sum(job.reused for job in jobs if not named or job.stream.source in named)
            total.add(step := run_jobs(jobs, request.executor, request.compute, request.folder))
            pictures.reject(step.bad)
            if not step.bad and all(replace_index(_placed(cache, of, shard_sets)) for cache, of in plans):
                break
    return Extracted(
        caches=[cache.path for cache, _ in plans],
        encoded=total.done - len(total.bad),
        reused=reused,
        skipped=len({post.id for cache, _ in plans for post in cache.dataset.skipped}),
        truncated=total.truncated,
        mostly_unknown=total.mostly_unknown,
        unlabelled=sum(len(cache.dataset.rows(UNLABELLED)) for cache, _ in plans),
    )


def add_streams(
    cache: Cache,
    streams: Iterable[Stream],
    device: str | None = None,
    executor: Executor | None = None,
    tunings: Mapping[str, Path] | None = None,
    read_pictures: bool = False,
) -> Cache:
    """The cache with these streams. Those that it lacks are encoded from its own posts, and kept.

    The streams of a tuned encoder need the `tunings` of its run. The words in the pictures are read first if a stream
    reads them and no post has any; with `read_pictures`, also if only some posts lack them.
    """
    cache, wanted, folder = _with_picture_hashes(cache), list(dict.fromkeys(streams)), cache.path.parent
    reads = _has_unread_pictures(cache) and (
        read_pictures or (any(one.view.reads_ocr for one in wanted) and not any(p.ocr for p in cache.dataset.posts))
    )
    missing = [stream for stream in wanted if stream not in cache.streams]
    if not (missing or reads):
        return cache
    _announce(cache, [*["the words in its pictures"] * reads, *(stream.name for stream in missing)])
    pictures, dataset, compute, executor = Pictures(folder), cache.dataset, Compute(device), executor or Executor()
    if any(stream.view == View.PIXELS for stream in missing):
        dataset = pictures.checked(dataset)
    kept = cache.streams
    if reads:
        dataset = pictures.with_words(dataset)
        kept = {one: place for one, place in kept.items() if one.fingerprint.imported or not one.view.reads_ocr}
        missing += [one for one in cache.streams if one not in kept and (one in wanted or not one.fingerprint.tuned)]
    with leased_shard_sets(folder) as shard_sets:
        here = executor.device(device)
        keyed = [_as_encoded_here(one, compute, here, shard_sets) for one in keyed_streams(dataset.posts, missing)]
        if bad := run_jobs(plan_jobs(keyed, shard_sets), executor, compute, folder, tunings).bad:
            pictures.reject(bad)
            pictures.checked(dataset)  # It raises, and lists them.
        source = replace(cache.source, read_pictures=cache.source.read_pictures or reads)
        extend_index(cache, extended := _placed(replace(cache, dataset=dataset, source=source), keyed, shard_sets))
    return replace(extended, streams=kept | dict(zip(missing, extended.streams.values(), strict=True)))


def add_outputs(cache: Cache, stream: Stream, outputs: Callable[[np.ndarray], Iterable[float]], by_id: bool) -> Cache:
    """The cache with a stream whose encoder is a finished run, which gives a number for each post.

    `outputs` is given the rows of the posts that no shard has yet. Posts of the same content share their number,
    unless it goes `by_id`, as where the run reads imported features.
    """
    if stream in cache.streams:
        return cache
    _announce(cache, [stream.name])
    keyed = ((post.id, post.key(stream.view)) for post in cache.dataset.posts)
    keys = key_array(json_digest([id, key]) if by_id else key for id, key in keyed)
    with leased_shard_sets(cache.path.parent) as shard_sets:
        shard_set, (_, first) = shard_sets(stream.fingerprint), np.unique(keys, return_index=True)
        rows = np.sort(first[shard_set.lacks(keys[first])])
        with progress(stream.encoder, len(rows), "posts") as advance:
            for some in chunks(rows.tolist(), TEXTS_PER_SHARD):
                values = []
                for value in outputs(np.array(some)):
                    values.append(np.array([value]))
                    advance(1)
                shard_set.adopt(write_shard(cache.path.parent, shard_set.spec, keys[some].astype(str).tolist(), values))
        added = {stream: Placement.on(shard_set, keys)}
        extend_index(cache, replace(cache, streams=added))
    return replace(cache, streams=cache.streams | added)


def _announce(cache: Cache, lacks: Sequence[str]) -> None:
    note(f"{cache.path} lacks {', '.join(lacks)}. Extraction adds that first, and it is kept.")
    if not os.access(folder := cache.path.parent, os.W_OK):
        raise SarcError(f"{folder} is read-only, and this needs those features. Copy the folder, and use the copy.")


def _with_picture_hashes(cache: Cache) -> Cache:
    """Where pictures are known only by their bytes, a resized one would pass for another, and leak."""
    unhashed = (post for post in cache.dataset.posts if post.picture_key and not post.picture_hashes)
    if not any(Path(post.pictures[0].path).is_file() for post in unhashed):
        return cache
    note(f"{cache.path} lacks the hashes by which a resized picture is known. Extraction adds that first.")
    hashed = replace(cache, dataset=Pictures(cache.path.parent).keyed(cache.dataset))
    if hashed.dataset != cache.dataset and os.access(cache.path.parent, os.W_OK):
        extend_index(cache, replace(hashed, streams={}))
    return hashed


def _has_unread_pictures(cache: Cache) -> bool:
    """A benchmark's posts name their pictures even where the user has none of them."""
    unread = [] if cache.source.read_pictures else filter(is_unread, cache.dataset.posts)
    return any(post.picture_key or Path(post.pictures[0].path).exists() for post in unread)


def _checkpoints(request: Request) -> list[Checkpoint]:
    if not (request.encoders or (request.cache and request.cache.exists())):
        raise InputError("Name an encoder, such as --encoder minilm, or with --cache a cache to bring up to date.")
    if request.cache and request.cache.suffix != ".h5":
        raise InputError(f"--cache names a .h5 file, and {request.cache} is none. A folder goes with --cache-dir.")
    checkpoints = list(map(find_checkpoint, request.encoders))
    in_words = request.cue_free or request.ocr or request.read_pictures
    if in_words and checkpoints and not any("text" in one.family.towers for one in checkpoints):
        raise InputError(
            "--read-pictures, --cue-free and --ocr need an encoder of texts. Add one, such as --encoder minilm."
        )
    if (request.tokens or request.tune_blocks) and not checkpoints:
        raise InputError("--tokens and --tune-blocks are for the encoders that are named. Add --encoder NAME.")
    for checkpoint in checkpoints:
        if request.tune_blocks and not checkpoint.family.tunable:
            note(f"{checkpoint.name} has no blocks of its own to tune, so it stays frozen.")
    return checkpoints


def _read(request: Request) -> tuple[Source, list[Dataset]]:
    data, index = Path("data") if request.data is None else request.data, request.cache
    path = data.resolve() if isinstance(data, Path) else None
    source = Source(
        data=path,
        sha256=source_digest(data),  # Before it is read, so that a later change shows
        reading=cast(Reading, asdict(request.reading)),
        image_dir=request.image_dir and request.image_dir.resolve(),
        image_source=request.image_source or "pixels",
        ocr=request.ocr and request.ocr.resolve(),
        read_pictures=request.read_pictures,
    )
    only = request.dataset or (index.stem if index and index.stem in BENCHMARKS and is_benchmarks(path) else None)
    datasets = read_datasets(data, only, request.image_dir, request.reading, request.name)
    if index and len(datasets) > 1:
        raise InputError(f"{data} holds both benchmarks, and {index} can hold one. Choose it with --dataset.")
    if index and not is_benchmarks(path):
        datasets = [replace(datasets[0], name=index.stem)]
    if request.ocr:
        datasets = with_ocr(datasets, read_ocr(request.ocr, request.reading.encoding), request.ocr)
    return source, [with_pictures_on_disk(dataset, request.folder) for dataset in datasets]


def _read_again(request: Request, cache: Cache) -> tuple[Request, Source, list[Dataset]]:
    """From the cache's source, as it was read, unless the request says otherwise. If that is gone, from the cache."""
    source, dataset = cache.source, cache.as_extracted().dataset
    pictureless = source.image_source == View.PIXELS and not any(post.pictures for post in dataset.posts)
    image_source = request.image_source or ("none" if pictureless else source.image_source)
    recorded, default = ReadingOptions(**source.reading), ReadingOptions()
    changed = {name: value for name, value in vars(request.reading).items() if value != getattr(default, name)}
    reading = replace(replace(recorded, **changed), columns={**recorded.columns, **request.reading.columns})
    if source.data and source.data.exists():
        request = replace(
            request,
            data=source.data,
            dataset=dataset.name if is_benchmarks(source.data) else None,
            reading=reading,
            image_dir=request.image_dir or source.image_dir,
            image_source=image_source,
            limit=request.limit or dataset.limit,
            skip_bad_images=request.skip_bad_images or bool(dataset.skipped),
        )
        source, (now,) = _read(request)
        return request, source, [replace(now, name=dataset.name)]
    if changed or request.image_dir or request.limit:
        raise InputError(f"These flags are for reading a file of posts, and {cache.path} has none. Give --data.")
    note(f"{source.data or 'The table that it was made from'} is not here, so {cache.path} keeps its posts.")
    if request.ocr:
        (dataset,) = with_ocr([dataset], read_ocr(request.ocr, reading.encoding), request.ocr)
    ocr, reads = request.ocr.resolve() if request.ocr else source.ocr, request.read_pictures
    return request, replace(source, image_source=image_source, ocr=ocr, read_pictures=reads), [dataset]


def _plan(
    dataset: Dataset,
    source: Source,
    request: Request,
    checkpoints: Sequence[Checkpoint],
    pictures: Pictures,
    shard_sets: ShardSets,
) -> tuple[Cache, list[KeyedStream]]:
    """The cache as it is to be, and the streams that it is to get: those that it had, and those that are asked for."""
    path = request.cache or request.cache_dir / f"{dataset.name}.h5"
    if (earlier := _earlier_cache(path)) and not request.cache:
        check_same_source(earlier, dataset, source)
    cache = _with_posts(Cache(path, dataset, {}, source), earlier, request, pictures)
    dataset, compute = cache.dataset, request.compute
    views = offered_views(dataset.posts, source.image_source, request.cue_free)
    device = request.executor.device(compute.device)
    asked = [
        stream
        for checkpoint in checkpoints
        for pooled in pooled_streams(checkpoint, views, cache.convention == "clean", compute, device)
        for stream in with_states(pooled, request.tokens, request.tune_blocks * checkpoint.family.tunable)
    ]
    had = list(earlier.streams) if earlier else []
    frozen = [one for one in had if not (one.fingerprint.imported or one.fingerprint.tuned)]
    for stream in [one for one in frozen if one.view.extra and not any(post.has(one.view) for post in dataset.posts)]:
        note(f"No post has any {stream.view.noun} now, so {stream.name} is dropped from {path}.")
        frozen.remove(stream)
    if not checkpoints:  # What the posts have gained goes through the encoder of their texts.
        texts = [one for one in frozen if one.view == View.TEXT and not one.fingerprint.tokens]
        asked = [replace(one, view=view) for one in texts[:1] for view in views if view.extra]
    streams = merge_streams(frozen, asked, {one.encoder for one in had if one.fingerprint.imported})
    if any(stream.view == View.PIXELS for stream in streams):
        if not any(stream.view == View.PIXELS for stream in asked):
            note("The cache has features of pictures, so they are checked too.")
        dataset = pictures.checked(dataset)
    for view in sorted({stream.view for stream in streams}):
        lacking = sum(not post.has(view) for post in dataset.posts)
        if lacking == len(dataset.posts):
            other = "" if any(one.view == view for one in asked) else f" {path} has such a stream: name a new --cache."
            raise InputError(f"No post in {dataset.name} has any {view.noun}. {view.source}.{other}")
        if lacking and not view.extra:
            note(f"{lacking:,} posts in {dataset.name} have no {view.noun}. They are kept, without that side.")
    tuned = [one for one in had if one.fingerprint.tuned and all(one.name != new.name for new in streams)]
    keyed = keyed_streams(dataset.posts, [*streams, *tuned])
    # Only a run can fill the gaps in its tuned encoder's stream, or in its output. Whatever needs one adds it again.
    keyed = [one for one in keyed if not one.stream.fingerprint.tuned or one.is_complete(shard_sets)]
    return replace(cache, dataset=dataset), [_as_encoded_here(one, compute, device, shard_sets) for one in keyed]


def _earlier_cache(path: Path) -> Cache | None:
    try:
        return read_cache(path) if path.exists() else None
    except DamagedError:
        note(f"{path} is damaged and is rebuilt. Name its other encoders again to get their streams back.")
        return None


def _with_posts(cache: Cache, earlier: Cache | None, request: Request, pictures: Pictures) -> Cache:
    """Its posts split, sampled and with the words in their pictures. What `earlier` has settled stays so."""
    dataset, source, before = cache.dataset, cache.source, earlier.dataset.posts if earlier else []
    pictures.trust(before)
    if not all(post.split for post in dataset.posts):
        # Pictures are read even for a text encoder, so that adding an image encoder later keeps the split.
        dataset = _with_splits(pictures.keyed(dataset), pictures.keyed(earlier.dataset) if earlier else None)
    dataset = sample(dataset, request.limit) if request.limit else dataset
    if any(post.picture_key for post in before):
        dataset = pictures.keyed(dataset)
    if not earlier:
        own = convention_of(dataset.name, (post.words() for post in dataset.posts)) not in BENCHMARKS
        cache = replace(cache, convention="clean" if own and not is_benchmarks(source.data) else "raw")
    else:
        if dataset.limit and not earlier.dataset.limit:
            raise InputError(
                f"{earlier.path} holds all the posts, and --limit would replace it with a sample. "
                "Give the sample its own --cache-dir."
            )
        if earlier.source.ocr and not source.ocr:
            dataset, source = with_earlier_ocr(dataset, earlier, source), replace(source, ocr=earlier.source.ocr)
        cache = replace(cache, convention=earlier.convention, checksum=earlier.checksum)
        if earlier.source.read_pictures and not source.read_pictures:
            source = replace(source, read_pictures=True)
            if dataset.posts == earlier.as_extracted().dataset.posts:
                return replace(cache, dataset=dataset, source=source)
            note("The cache has the words in its pictures, so those of new pictures are read too.")
    if source.read_pictures:
        if not any(post.pictures for post in dataset.posts):
            note(f"No post in {dataset.name} has a picture to read. --column image=NAME names their column.")
        dataset = pictures.with_words(dataset)
    return replace(cache, dataset=dataset, source=source)


def _with_splits(dataset: Dataset, earlier: Dataset | None) -> Dataset:
    skipped = [Post(post.id, split=post.split) for post in earlier.skipped] if earlier else []
    split = assign_splits(dataset, [*(earlier.posts if earlier else ()), *skipped])
    counts = ", ".join(f"{of['posts']:,} {name} ({of['sarcastic']:,} sarcastic)" for name, of in split.counts().items())
    groups = "groups, and " * any(post.group for post in dataset.posts)
    note(f"{dataset.name} has no splits. With {groups}repeated texts and pictures kept together, it gets: {counts}.")
    if earlier:
        note("Posts that were in its cache keep their split. A new --cache-dir deals them all anew.")
    return split


def _as_encoded_here(keyed: KeyedStream, compute: Compute, device: torch.device, shard_sets: ShardSets) -> KeyedStream:
    """A complete stream stays as it was made. One in fp16 with gaps is made anew if fp32 must fill them."""
    stream = keyed.stream
    if stream.fingerprint.precision != "fp16" or keyed.is_complete(shard_sets):
        return keyed
    return replace(keyed, stream=replace(stream, fingerprint=compute.for_stored_stream(stream.fingerprint, device)))


def _placed(cache: Cache, streams: Iterable[KeyedStream], shard_sets: ShardSets) -> Cache:
    return replace(cache, streams={one.stream: one.placement(shard_sets) for one in streams})
