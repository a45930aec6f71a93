"""Bring a cache folder up to date with the posts and the encoders."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import file_digest
from sarcasm_pipeline.core.posts import UNLABELLED, Dataset, Post
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.tables import table_path
from sarcasm_pipeline.encoders.checkpoints import Checkpoint, find_checkpoint
from sarcasm_pipeline.extraction.encode import run_jobs
from sarcasm_pipeline.extraction.jobs import place_streams, plan_jobs
from sarcasm_pipeline.extraction.picture_check import Fault, without_bad_pictures
from sarcasm_pipeline.extraction.plan import as_encoded_here, merge_streams, streams_of, views_of
from sarcasm_pipeline.extraction.posts import keyed_and_checked, read_posts
from sarcasm_pipeline.extraction.request import Extracted, Request
from sarcasm_pipeline.extraction.shard_worker import Step
from sarcasm_pipeline.store.index import READ_PICTURES, Cache, write_cache
from sarcasm_pipeline.store.leases import leased_shard_sets


def extract(request: Request) -> Extracted:
    """Everything that can be checked is checked before the first model loads."""
    checkpoints, compute = list(map(find_checkpoint, request.encoders)), request.compute
    in_words = request.cue_free or request.ocr or request.read_pictures
    if in_words and not any("text" in one.family.towers for one in checkpoints):
        raise InputError(
            "--read-pictures, --cue-free and --ocr need an encoder of texts. Add one, such as --encoder minilm."
        )
    file = table_path(request.data)
    source_sha256 = file_digest(file) if file else None  # Before it is read, so that a later change shows.
    posts = read_posts(request)
    views = _views(checkpoints, posts.datasets, request)
    datasets, had = keyed_and_checked(posts, {view for of in views.values() for view in of}, request), posts.had
    read, ocr_files, imported = posts.read, posts.ocr_files, posts.imported
    del posts

    device, total = request.executor.device(compute.device), Step()
    asked = [one for model, of in views.items() for one in streams_of(model, of, request, device)]
    with leased_shard_sets(request.cache_dir) as shard_sets:
        streams = {
            one.name: [
                as_encoded_here(s, one, compute, device, shard_sets)
                for s in merge_streams(had[one.name], asked, imported)
            ]
            for one in datasets
        }
        jobs = plan_jobs(datasets, streams, shard_sets)
        for step in run_jobs(jobs, request.executor, compute, request.cache_dir):
            total.add(step)
            datasets = [_without_undecodable(dataset, step.bad, request) for dataset in datasets]
        for dataset in datasets:
            placements = place_streams(dataset, streams[dataset.name], shard_sets)
            benchmark = isinstance(request.data, Path) and not file
            flags = ["--dataset", dataset.name] if benchmark else request.reading.flags()
            flags += [READ_PICTURES] * (dataset.name in read)
            origin = _origin(request) | ({"--ocr": ocr_files[dataset.name]} if dataset.name in ocr_files else {})
            write_cache(Cache(request.index(dataset), dataset, placements, origin, flags, source_sha256))
    return Extracted(
        caches=[request.index(dataset) for dataset in datasets],
        encoded=total.done - len(total.bad),
        reused=sum(job.reused for job in jobs if any(job.stream.source == one.source for one in checkpoints)),
        skipped=len({post.id for dataset in datasets for post in dataset.skipped}),
        truncated=total.truncated,
        mostly_unknown=total.mostly_unknown,
        unlabelled=sum(len(dataset.rows(UNLABELLED)) for dataset in datasets),
    )


def _views(
    checkpoints: Sequence[Checkpoint], datasets: Sequence[Dataset], request: Request
) -> dict[Checkpoint, list[View]]:
    given = [view for view in (View.OCR, View.CONTEXT) if any(p.has(view) for one in datasets for p in one.posts)]
    picture = [] if request.image_source == "none" else [View(request.image_source)]
    only_pictures = View.OCR in given and not any(post.has(View.TEXT) for one in datasets for post in one.posts)
    offered = [*[View.TEXT] * (not only_pictures), *picture, *[View.CUE_FREE] * request.cue_free, *given]
    return {checkpoint: views_of(checkpoint, offered) for checkpoint in checkpoints}


def _origin(request: Request) -> dict[str, str]:
    given = {"--data": request.data, "--image-dir": request.image_dir, "--ocr": request.ocr}
    return {flag: str(path.resolve()) for flag, path in given.items() if isinstance(path, Path)}


def _without_undecodable(dataset: Dataset, bad: Mapping[str, Fault], request: Request) -> Dataset:
    def fault(post: Post) -> Fault | None:
        if post.picture_key not in bad:
            return None
        picture, reason = bad[post.picture_key]  # Of this post, or of one with the same bytes under another name
        return post.pictures[0] if len(post.pictures) == 1 else picture, reason

    return without_bad_pictures(dataset, fault, request.skip_bad_images, request.cache_dir)
