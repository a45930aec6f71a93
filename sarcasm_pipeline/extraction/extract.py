"""Bring a cache folder up to date with the posts and the encoders."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sarcasm_pipeline.core.device import default_precision
from sarcasm_pipeline.core.errors import DamagedError, InputError
from sarcasm_pipeline.core.posts import Dataset
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.ocr import read_ocr, with_ocr
from sarcasm_pipeline.data.sampling import sample
from sarcasm_pipeline.data.sources import read_datasets
from sarcasm_pipeline.data.splitting import assign_splits
from sarcasm_pipeline.data.tables import table_path
from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.extraction.jobs import place_streams, plan_jobs
from sarcasm_pipeline.extraction.picture_check import key_pictures, without_bad_pictures
from sarcasm_pipeline.extraction.plan import at_precision, merge_streams, streams_of, views_of
from sarcasm_pipeline.store.index import Cache, read_cache, write_cache
from sarcasm_pipeline.store.leases import ShardSets, leased_shard_sets
from sarcasm_pipeline.workers.executor import Executor


@dataclass(frozen=True)
class Request:
    encoders: Sequence[str]
    data: Path = Path("data")
    dataset: str | None = None
    cache_dir: Path = Path("cache")
    image_dir: Path | None = None
    image_source: str = "pixels"
    skip_bad_images: bool = False
    limit: int | None = None
    tokens: bool = False
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    precision: str | None = None  # "fp32" or "int8"; by default fp16 on CUDA, and fp32 on a CPU
    cue_free: bool = False
    ocr: Path | None = None
    executor: Executor = field(default_factory=Executor)

    def index(self, dataset: Dataset) -> Path:
        return self.cache_dir / f"{dataset.name}.h5"


@dataclass(frozen=True)
class Extracted:
    caches: list[Path]
    encoded: int
    reused: int
    skipped: int
    truncated: int  # Of the texts that were encoded


def extract(request: Request) -> Extracted:
    """Everything that can be checked is checked before the first model loads."""
    checkpoints = list(map(find_checkpoint, request.encoders))
    if (request.cue_free or request.ocr) and not any("text" in one.towers for one in checkpoints):
        raise InputError("--cue-free and --ocr need an encoder of texts. Add one, such as --encoder minilm.")
    datasets = _read(request)
    has_context = any(post.has(View.CONTEXT) for one in datasets for post in one.posts)
    extra = {
        View.CONTEXT: has_context,
        View.CUE_FREE: request.cue_free,
        View.OCR: any(post.has(View.OCR) for one in datasets for post in one.posts),
    }
    views = {c: views_of(c, request.image_source, [view for view in extra if extra[view]]) for c in checkpoints}
    had, sound = _inspect_caches(datasets, request)
    datasets = _check_content(datasets, {view for of in views.values() for view in of}, had, sound, request)
    del sound

    precision = "fp32" if request.precision == "fp32" else default_precision(request.executor.device())
    asked = [
        stream
        for checkpoint, of in views.items()
        for stream in streams_of(checkpoint, of, request.precision or precision, request.tokens)
    ]
    with leased_shard_sets(request.cache_dir) as shard_sets:
        streams = {
            one.name: [
                at_precision(stream, one, precision, shard_sets) for stream in merge_streams(had[one.name], asked)
            ]
            for one in datasets
        }
        datasets, counts = _encode(datasets, streams, {stream.source for stream in asked}, shard_sets, request)
        for dataset in datasets:
            _write_index(dataset, streams[dataset.name], shard_sets, request)
    skipped = len({post.id for dataset in datasets for post in dataset.skipped})
    return Extracted([request.index(dataset) for dataset in datasets], skipped=skipped, **counts)


def _read(request: Request) -> list[Dataset]:
    datasets = read_datasets(request.data, request.dataset, request.image_dir, request.reading)
    if request.ocr:
        datasets = with_ocr(datasets, read_ocr(request.ocr, request.reading.encoding), request.ocr)
    datasets = [dataset if all(post.split for post in dataset.posts) else _with_splits(dataset) for dataset in datasets]
    return [sample(dataset, request.limit) for dataset in datasets] if request.limit else datasets


def _encode(
    datasets: list[Dataset], streams: dict[str, list[Stream]], named: set[str], shard_sets: ShardSets, request: Request
) -> tuple[list[Dataset], dict[str, int]]:
    """The datasets without posts whose pictures failed to decode, and the counts. Only `named` models count reuse."""
    jobs = plan_jobs(datasets, streams, shard_sets)
    counts = {"encoded": 0, "reused": sum(job.reused for job in jobs if job.stream.source in named), "truncated": 0}
    if pending := [job for job in jobs if job.contents]:
        from sarcasm_pipeline.extraction.encode import run_jobs  # Importing transformers takes seconds.

        for done in run_jobs(pending, request.executor, request.cache_dir):
            counts["encoded"] += done.encoded
            counts["truncated"] += done.truncated
            datasets = [_without_undecodable(dataset, done.bad, request) for dataset in datasets]
    return datasets, counts


def _write_index(dataset: Dataset, streams: Sequence[Stream], shard_sets: ShardSets, request: Request) -> None:
    given = {"--data": request.data, "--image-dir": request.image_dir, "--ocr": request.ocr}
    origin = {flag: str(path.resolve()) for flag, path in given.items() if path}
    flags = request.reading.flags() if table_path(request.data) else ["--dataset", dataset.name]
    placements = place_streams(dataset, streams, shard_sets)
    write_cache(Cache(request.index(dataset), dataset, placements, origin, flags))


def _with_splits(dataset: Dataset) -> Dataset:
    """Pictures are read even for a text encoder, so that adding an image encoder later keeps the split."""
    (keyed,), _ = key_pictures([dataset], sound=None)
    split = assign_splits(keyed)
    counts = ", ".join(f"{of['posts']:,} {name} ({of['sarcastic']:,} sarcastic)" for name, of in split.counts().items())
    note(f"{dataset.name} has no splits. With repeated texts and pictures kept together, it gets: {counts}.")
    return split


def _inspect_caches(datasets: Sequence[Dataset], request: Request) -> tuple[dict[str, list[Stream]], set[str]]:
    """The streams that each dataset's cache has, and the keys of pictures that were encoded before."""
    had: dict[str, list[Stream]] = {dataset.name: [] for dataset in datasets}
    sound: set[str] = set()
    for dataset in datasets:
        if not (path := request.index(dataset)).exists():
            continue
        try:
            cache = read_cache(path)
        except DamagedError:
            note(f"{path} is damaged and is rebuilt. Name its other encoders again to get their streams back.")
            continue
        if dataset.limit and not cache.dataset.limit:
            raise InputError(
                f"{path} holds all the posts, and --limit would replace it with a sample. "
                "Give the sample its own --cache-dir."
            )
        if (before := cache.origin["--data"]) != str(request.data.resolve()):
            note(
                f"{path} was made from {before}, and now gets the posts of {request.data}. "
                "To keep both, give each its own --cache-dir."
            )
        # Where --ocr is not repeated, the index keeps those streams as they are, if the posts are the same.
        has_ocr = any(post.has(View.OCR) for post in dataset.posts)
        had[dataset.name] = [stream for stream in cache.streams if has_ocr or stream.view != View.OCR]
        if any(stream.view == View.PIXELS for stream in cache.streams):
            sound.update(post.picture_key for post in cache.dataset.posts)
    return had, sound


def _check_content(
    datasets: Sequence[Dataset],
    asked: set[str],
    had: dict[str, list[Stream]],
    sound: set[str],
    request: Request,
) -> list[Dataset]:
    """Key the pictures where a stream needs them, and see that no stream would be empty."""
    views = {name: asked | {stream.view for stream in streams} for name, streams in had.items()}
    checked = {dataset.name: dataset for dataset in datasets}
    if pictured := [dataset for dataset in datasets if "pixels" in views[dataset.name]]:
        if "pixels" not in asked:
            note("The cache has features of pictures, so they are checked too.")
        keyed, bad = key_pictures(pictured, sound)
        for dataset in keyed:
            checked[dataset.name] = without_bad_pictures(dataset, bad, request.skip_bad_images, request.cache_dir)
    for dataset in checked.values():
        for view in sorted(views[dataset.name]):
            lacking = sum(not post.has(view) for post in dataset.posts)
            if lacking == len(dataset.posts):
                kept = "" if view in asked else f" To drop that stream, delete {request.index(dataset)}."
                raise InputError(f"No post in {dataset.name} has any {view.noun}. {view.source}.{kept}")
            if lacking and not view.extra:
                what = "picture" if view == View.PIXELS else view
                note(f"{lacking:,} posts in {dataset.name} have no {what}. They are kept, without that side.")
    return list(checked.values())


def _without_undecodable(dataset: Dataset, bad: dict[str, str], request: Request) -> Dataset:
    pictures = {p.pictures[0]: bad[p.picture_key] for p in dataset.posts if p.picture_key in bad}
    return without_bad_pictures(dataset, pictures, request.skip_bad_images, request.cache_dir)
