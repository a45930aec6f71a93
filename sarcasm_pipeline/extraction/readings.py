"""Fill in the words in the pictures of a dataset or a cache. Each picture is read once for a cache folder."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from sarcasm_pipeline.core.errors import InputError, listing
from sarcasm_pipeline.core.posts import Dataset, Picture, Post, pictures_key
from sarcasm_pipeline.core.progress import collected_notes, note, progress
from sarcasm_pipeline.core.threads import map_ahead
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.pictures import BadPicture, picture_bytes
from sarcasm_pipeline.encoders.ocr import reader_settings
from sarcasm_pipeline.extraction.extend import extend_cache
from sarcasm_pipeline.extraction.picture_check import Fault, key_pictures, without_bad_pictures
from sarcasm_pipeline.extraction.picture_words import PictureWords, joined
from sarcasm_pipeline.store.index import READ_PICTURES, Cache, read_cache, write_cache
from sarcasm_pipeline.store.readings import Readings
from sarcasm_pipeline.workers.executor import Executor

_OTHERWISE = "For a cache without their words, leave out --read-pictures and give a new --cache-dir."


def with_readings(dataset: Dataset, cache_dir: Path, skip_bad: bool = False) -> Dataset:
    """Each post that has pictures and no `ocr` gets their words."""
    if not (unread := [post for post in dataset.posts if _is_unread(post)]):
        return dataset
    readings = Readings(cache_dir, reader_settings())
    _, keys, bad = key_pictures([replace(dataset, posts=unread)], readings.words)

    def fault(post: Post) -> Fault | None:
        return next(((one, bad[one]) for one in post.pictures if one in bad), None) if _is_unread(post) else None

    def filled(post: Post) -> Post:
        if not _is_unread(post):
            return post
        own = [keys[picture] for picture in post.pictures]
        return replace(post, ocr=joined(own, readings.words), picture_key=pictures_key(own))

    dataset = without_bad_pictures(dataset, fault, skip_bad, cache_dir, _OTHERWISE)
    needed = {picture for post in dataset.posts if _is_unread(post) for picture in post.pictures}
    failed = _read({keys[one]: one for one in needed if keys[one] not in readings.words}, readings)
    bad |= {picture: failed[key] for picture, key in keys.items() if key in failed}
    dataset = without_bad_pictures(dataset, fault, skip_bad, cache_dir, _OTHERWISE)
    posts = list(map(filled, dataset.posts))
    found = [bool(post.ocr) for post, before in zip(posts, dataset.posts, strict=True) if _is_unread(before)]
    note(f"Words were found in the pictures of {sum(found):,} of {len(found):,} posts in {dataset.name}.")
    return replace(dataset, posts=posts)


def add_readings(cache: Cache, device: str | None = None) -> Cache:
    """The cache as `extract --read-pictures` would have left its posts, from the pictures' stored paths.

    It is written, and its streams that read those words are brought up to date. `extend_cache` adds others.
    """
    if READ_PICTURES in cache.flags or not any(map(_is_unread, cache.dataset.posts)):
        return cache
    _check_pictures(cache)
    dataset = with_readings(cache.dataset, cache.path.parent)
    if (stored := read_cache(cache.path)).dataset != cache.dataset:  # Reading takes long, and labels may have come.
        return add_readings(stored, device)
    kept = {stream: placement for stream, placement in stored.streams.items() if not stream.view.reads_ocr}
    cache = replace(stored, dataset=dataset, streams=kept, flags=[*stored.flags, READ_PICTURES])
    with collected_notes():  # Of the streams that are dropped, and come back at once
        write_cache(cache)
    frozen = (stream for stream in stored.streams if not stream.fingerprint.tuned)  # Only its run can make a tuned one.
    extend_cache(cache, frozen, Executor(), device)
    return cache


def _is_unread(post: Post) -> bool:
    return bool(post.pictures) and not post.has(View.OCR)


def _check_pictures(cache: Cache) -> None:
    """A cache's posts cannot be left out, and their words must be those of the pictures that were encoded."""
    posts = list(filter(_is_unread, cache.dataset.posts))
    (now,), _, _ = key_pictures([replace(cache.dataset, posts=posts)], sound=None)
    pairs = zip(posts, now.posts, strict=True)
    if lost := [old for old, new in pairs if not new.picture_key or old.picture_key not in ("", new.picture_key)]:
        lines = listing([f"post {post.id}: {', '.join(map(str, post.pictures))}" for post in lost], 5)
        raise InputError(
            f"The pictures of {len(lost):,} posts in {cache.path} are gone or have changed:\n{lines}\n"
            f"Run its `sarc extract` again with {READ_PICTURES}, and with --image-dir or --skip-bad-images."
        )


def _read(pictures: Mapping[str, Picture], readings: Readings) -> dict[str, str]:
    """Adds to `readings`, and returns, by key, why a picture could not be decoded."""
    words, failed = PictureWords(), {}
    keys, lanes = {picture: key for key, picture in pictures.items()}, words.reader.lanes

    def read(item: tuple[Picture, bytes | BadPicture]) -> tuple[str, str] | None:
        try:
            if (found := words.of_bytes(item[1]))[0] == keys[item[0]]:
                return found
            failed[keys[item[0]]] = "it changed while it was read"
        except BadPicture as problem:
            failed[keys[item[0]]] = str(problem)
        return None

    def found() -> Iterator[tuple[str, str]]:
        with progress("Reading the words in pictures", len(keys), "pictures") as advance:
            for outcome in map_ahead(read, picture_bytes(keys), 2 * lanes, ThreadPoolExecutor(lanes)):
                yield from [outcome] if outcome else []
                advance(1)

    if (minutes := round(len(keys) / (60 * lanes))) > 1:
        note(
            f"Reading the words in {len(keys):,} pictures, {lanes} at a time. At a second each, that takes about "
            f"{minutes:,} minutes. What has been read is kept, also if this is stopped."
        )
    readings.add(found())
    return failed
