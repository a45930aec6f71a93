"""What a user should know about a cache before believing a result on it."""

from pathlib import Path

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.files import file_digest
from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.data.tables import table_path
from sarcasm_pipeline.store.index import Cache


def source_warnings(cache: Cache) -> list[str]:
    """Where its posts or labels are not all that the user has given."""
    return [*_changed_file(cache), *_lost_answers(cache)]


def _lost_answers(cache: Cache) -> list[str]:
    if not (lost := cache.answers.lost):
        return []
    return [
        f"{lost:,} of the labels from `sarc label` are of posts that {cache.path} no longer holds, or holds with "
        "other words or pictures. They stay in its log, and count again if those posts come back."
    ]


def _changed_file(cache: Cache) -> list[str]:
    """A file that is gone, or whose checksum the cache does not have, is no cause for one."""
    if not (cache.source_sha256 and (data := cache.origin.get("--data"))):
        return []
    try:
        if (path := table_path(Path(data))) is None or file_digest(path) == cache.source_sha256:
            return []
    except (OSError, SarcError):
        return []
    return [
        f"{path} has changed since {cache.path} was made from it, so these are its earlier posts and labels. "
        "Run `sarc extract` again."
    ]


def note_unlabelled(cache: Cache) -> None:
    if count := sum(post.label == NO_LABEL for post in cache.dataset.posts):
        note(f"Leaving out the {count:,} unlabelled posts of {cache.path}.")
