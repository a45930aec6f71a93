"""A cache's source: read its posts, notice that it has changed, and say how to extract from it again."""

import os
import re
from dataclasses import replace
from pathlib import Path

from sarcasm_pipeline.core.duplicates import labelled_as
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import relative_path
from sarcasm_pipeline.core.posts import NO_LABEL, Dataset, Post
from sarcasm_pipeline.core.progress import collected_notes, note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import command_line
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.memory import IN_MEMORY
from sarcasm_pipeline.data.sources import read_datasets, read_ocr, source_digest, with_ocr
from sarcasm_pipeline.data.tables import table_path
from sarcasm_pipeline.store.index import Cache, Source


def is_benchmarks(data: Path | None) -> bool:
    """Whether it is a folder in which the benchmarks are looked for."""
    return data is not None and data.is_dir() and not table_path(data)


def check_source(cache: Cache) -> None:
    """Refuse a cache whose source now has other labelled posts, or other labels. The source may be gone."""
    source = cache.source
    if not source.data or source_digest(source.data) in (None, source.sha256):
        return
    problem = f"{source.data} has changed since {cache.path} was made from it"
    try:
        with collected_notes():  # They were shown when it was extracted.
            benchmark = cache.dataset.name if is_benchmarks(source.data) else None
            now = read_datasets(source.data, benchmark, reading=ReadingOptions(**source.reading))[0].posts
    except InputError as error:
        raise InputError(f"{problem}, and cannot be read: {error}\nThen run: {extract_command(cache)}") from error
    cached, own_splits = cache.as_extracted().dataset, all(post.split for post in now)

    def labelled(post: Post) -> tuple[object, ...] | None:
        parts = post.words(), post.context, post.group, post.label, post.drawn, own_splits and post.split
        return None if post.label == NO_LABEL else parts

    before, after = ({post.id: labelled(post) for post in posts} for posts in (cached.posts, now))
    ids = before.keys() if cached.limit else (before.keys() | after.keys()) - {post.id for post in cached.skipped}
    if changed := sum(before.get(id) != after.get(id) for id in ids):
        raise InputError(
            f"{problem}: {changed:,} labelled posts are new, gone or different. This takes them in, and encodes only "
            f"what is new:\n  {extract_command(cache)}"
        )


def check_same_source(earlier: Cache, dataset: Dataset, source: Source) -> None:
    """A cache is named after its file, so another file of that name must not take it over unasked."""
    before, now = earlier.source.data, source.data
    if before == now:
        return
    in_use = before and before.exists() and not (is_benchmarks(before) and is_benchmarks(now))
    if in_use and not labelled_as(earlier.as_extracted().dataset.posts) <= labelled_as(dataset.posts):
        problem = f"{earlier.path} holds the posts of {before}, and those of {now or IN_MEMORY} are others."
        if not now:
            raise InputError(f"{problem} Give them a cache of their own with name=.")
        own = command_line("--cache-dir", earlier.path.parent / now.parent.name)
        raise InputError(
            f"{problem} Give them a cache of their own with {own}, "
            f"or let them take that one with sarc extract {command_line('--cache', earlier.path)}."
        )
    note(f"{earlier.path} was made from {before or IN_MEMORY}, and now gets the posts of {now or IN_MEMORY}.")


def with_earlier_ocr(dataset: Dataset, earlier: Cache, source: Source) -> Dataset:
    """An --ocr need not be repeated. Its file is read again, or else the posts keep what they had from it."""
    if (file := earlier.source.ocr) and file.is_file() and earlier.source.data == source.data:
        note(f"The text in the pictures is read from {file}, as it was for {earlier.path}.")
        return with_ocr([dataset], read_ocr(file, ReadingOptions(**source.reading).encoding), file)[0]
    note(f"Posts that were in {earlier.path} keep the text in their pictures. For new ones, give --ocr.")
    had = {(post.id, post.pictures): post for post in earlier.dataset.posts}

    def kept(post: Post) -> Post:
        old = had.get((post.id, post.pictures), post)
        changed = len({old.picture_key, post.picture_key} - {""}) > 1
        return post if post.ocr or changed else replace(post, ocr=old.ocr)

    return replace(dataset, posts=list(map(kept, dataset.posts)))


def extract_command(cache: Cache, stream: Stream | str | None = None, view: View = View.TEXT) -> str:
    """The command that adds or repairs a stream, or an encoder's `view`. With neither, it updates the cache."""
    words: list[object] = ["sarc", "extract", "--cache", cache.path]
    if isinstance(stream, str):
        words += ["--encoder", stream]
    elif stream and (spec := stream.fingerprint).imported:
        words = ["sarc", "cache", "import", "--cache", cache.path, "--stream", stream.name, "--from", "X.npy"]
    elif stream and not spec.tuned:  # Only its run can make a tuned one, and does so once `extract` has dropped it.
        nearby = f"{os.curdir}/{relative_path(stream.source, Path.cwd())}"
        # A name that the cache has had to make up is none that `extract` knows.
        name = re.sub(r"-[0-9a-f]{6}$", "", stream.encoder).removesuffix(spec.suffix)
        words += ["--encoder", min(stream.source, nearby, key=len) if spec.local else name]
        words += ["--tune-blocks", spec.blocks] if spec.cut else ["--tokens"] * spec.tokens
        words += ["--precision", spec.precision] if spec.suffix else []
        view = stream.view
    posts = cache.dataset.posts
    if view in (View.PIXELS, View.TAGS) and view != cache.source.image_source:
        words += ["--image-source", view]
    if view == View.OCR and not any(post.ocr for post in posts):
        readable = cache.source.image_source == View.PIXELS and not cache.source.read_pictures
        words += ["--read-pictures"] if readable and any(post.pictures for post in posts) else ["--ocr", "FILE"]
    return command_line(*words, *["--cue-free"] * (view == View.CUE_FREE))
