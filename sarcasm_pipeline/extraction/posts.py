"""The posts that a cache is to hold: read, split, checked, and set beside what it held before."""

from dataclasses import dataclass, replace
from pathlib import Path

from sarcasm_pipeline.core.errors import DamagedError, InputError
from sarcasm_pipeline.core.posts import Dataset, Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.memory import IN_MEMORY
from sarcasm_pipeline.data.ocr import read_ocr, with_ocr
from sarcasm_pipeline.data.sampling import sample
from sarcasm_pipeline.data.sources import read_datasets
from sarcasm_pipeline.data.splitting import assign_splits
from sarcasm_pipeline.extraction.picture_check import Fault, key_pictures, with_pictures_on_disk, without_bad_pictures
from sarcasm_pipeline.extraction.readings import with_readings
from sarcasm_pipeline.extraction.request import Request
from sarcasm_pipeline.store.index import READ_PICTURES, Cache, read_cache


@dataclass(frozen=True)
class Posts:
    datasets: list[Dataset]
    had: dict[str, list[Stream]]  # By dataset, the streams of its cache that are to be brought up to date
    sound: set[str]  # The keys of pictures that were encoded before
    read: set[str]  # The datasets whose pictures' words are read
    imported: set[str]  # The names under which features were imported into those caches
    ocr_files: dict[str, str]  # By dataset, an earlier --ocr whose texts its posts have kept


def read_posts(request: Request) -> Posts:
    datasets = read_datasets(request.data, request.dataset, request.image_dir, request.reading, request.name)
    if request.ocr:
        datasets = with_ocr(datasets, read_ocr(request.ocr, request.reading.encoding), request.ocr)
    posts = Posts([], {}, set(), set(), set(), {})
    for dataset in datasets:
        earlier, dataset = _earlier_cache(dataset, request), with_pictures_on_disk(dataset, request.cache_dir)
        if not all(post.split for post in dataset.posts):
            dataset = _with_splits(dataset, earlier.dataset if earlier else None)
        dataset = sample(dataset, request.limit) if request.limit else dataset
        if earlier and dataset.limit and not earlier.dataset.limit:
            raise InputError(
                f"{earlier.path} holds all the posts, and --limit would replace it with a sample. "
                "Give the sample its own --cache-dir."
            )
        reads = request.read_pictures or bool(earlier and READ_PICTURES in earlier.flags)
        if earlier and "--ocr" in earlier.origin and not request.ocr and (reads or _joins_ocr(earlier)):
            dataset, posts.ocr_files[dataset.name] = _with_earlier_ocr(dataset, earlier), earlier.origin["--ocr"]
        if reads:
            if not any(post.pictures for post in dataset.posts):
                note(f"No post in {dataset.name} has a picture to read. --column image=NAME names their column.")
            elif not request.read_pictures:
                note("The cache has the words in its pictures, so those of new pictures are read too.")
            dataset = with_readings(dataset, request.cache_dir, request.skip_bad_images)
            posts.read.add(dataset.name)
        posts.datasets.append(dataset)
        posts.imported.update(one.encoder for one in (earlier.streams if earlier else ()) if one.fingerprint.imported)
        posts.had[dataset.name] = [one for one in earlier.streams if _encodable(one, dataset)] if earlier else []
        if earlier and any(stream.view == View.PIXELS for stream in posts.had[dataset.name]):
            posts.sound.update(post.picture_key for post in earlier.dataset.posts)
    return posts


def keyed_and_checked(posts: Posts, asked: set[View], request: Request) -> list[Dataset]:
    """Key the pictures where a stream needs them, and see that no stream would be empty."""
    views = {name: asked | {stream.view for stream in streams} for name, streams in posts.had.items()}
    datasets = {dataset.name: dataset for dataset in posts.datasets}
    if pictured := [dataset for dataset in posts.datasets if View.PIXELS in views[dataset.name]]:
        if View.PIXELS not in asked:
            note("The cache has features of pictures, so they are checked too.")
        keyed, _, bad = key_pictures(pictured, posts.sound)

        def fault(post: Post) -> Fault | None:
            return next(((picture, bad[picture]) for picture in post.pictures if picture in bad), None)

        for dataset in keyed:
            datasets[dataset.name] = without_bad_pictures(dataset, fault, request.skip_bad_images, request.cache_dir)
    for dataset in datasets.values():
        for view in sorted(views[dataset.name]):
            lacking = sum(not post.has(view) for post in dataset.posts)
            if lacking == len(dataset.posts):
                kept = "" if view in asked else f" To drop that stream, delete {request.index(dataset)}."
                raise InputError(f"No post in {dataset.name} has any {view.noun}. {view.source}.{kept}")
            if lacking and not view.extra:
                note(f"{lacking:,} posts in {dataset.name} have no {view.noun}. They are kept, without that side.")
    return list(datasets.values())


def _earlier_cache(dataset: Dataset, request: Request) -> Cache | None:
    if not (path := request.index(dataset)).exists():
        return None
    try:
        cache = read_cache(path)
    except DamagedError:
        note(f"{path} is damaged and is rebuilt. Name its other encoders again to get their streams back.")
        return None
    before = cache.origin.get("--data", IN_MEMORY)
    if before != (now := str(request.data.resolve()) if isinstance(request.data, Path) else IN_MEMORY):
        note(f"{path} was made from {before}, and now gets the posts of {now}. To keep both, give each a --cache-dir.")
    elif now == IN_MEMORY and _mostly_replaced(cache.dataset, dataset):
        note(f"Warning: {path} held the posts of another table, which these replace. To keep both, give each a name=.")
    return cache


def _joins_ocr(cache: Cache) -> bool:
    return any(stream.view.joins_ocr for stream in cache.streams)


def _with_earlier_ocr(dataset: Dataset, earlier: Cache) -> Dataset:
    """Otherwise the texts of an --ocr that is not repeated would give way to others, or vanish from a stream."""
    note(f"Posts that were in {earlier.path} keep the text in their pictures. For new ones, repeat --ocr.")
    had = {(post.id, post.pictures): post for post in earlier.dataset.posts}
    (keyed,), _, _ = key_pictures([dataset], sound=None)

    def kept(post: Post, now: Post) -> Post:
        old = had.get((post.id, post.pictures), post)
        changed = len({old.picture_key, now.picture_key} - {""}) > 1
        return post if post.ocr or changed else replace(now, ocr=old.ocr)

    return replace(dataset, posts=list(map(kept, dataset.posts, keyed.posts)))


def _mostly_replaced(earlier: Dataset, now: Dataset) -> bool:
    had = {post.text for post in earlier.posts}
    return 2 * len(had - {post.text for post in now.posts}) > len(had)


def _encodable(stream: Stream, dataset: Dataset) -> bool:
    """The index keeps any other as it is, if the posts are the same: one imported, tuned, or from --ocr."""
    has_content = not stream.view.extra or any(post.has(stream.view) for post in dataset.posts)
    return has_content and not (stream.fingerprint.imported or stream.fingerprint.tuned)


def _with_splits(dataset: Dataset, earlier: Dataset | None) -> Dataset:
    """Pictures are read even for a text encoder, so that adding an image encoder later keeps the split."""
    (keyed,), keys, _ = key_pictures([dataset], sound=None)
    skipped = [Post(post.id, split=post.split) for post in earlier.skipped] if earlier else []
    split = assign_splits(keyed, [*(earlier.posts if earlier else ()), *skipped], keys)
    counts = ", ".join(f"{of['posts']:,} {name} ({of['sarcastic']:,} sarcastic)" for name, of in split.counts().items())
    groups = "groups, and " * any(post.group for post in dataset.posts)
    note(f"{dataset.name} has no splits. With {groups}repeated texts and pictures kept together, it gets: {counts}.")
    if earlier:
        note("Posts that were in its cache keep their split. A new --cache-dir deals them all anew.")
    return split
