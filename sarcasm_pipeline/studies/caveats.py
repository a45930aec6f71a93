"""What a user should know about a cache before believing a result on it."""

from collections.abc import Sequence
from pathlib import Path

from sarcasm_pipeline.core.conventions import convention_of
from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.files import file_digest
from sarcasm_pipeline.core.posts import NO_LABEL, Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.tables import table_path
from sarcasm_pipeline.runs.record import RunRecord
from sarcasm_pipeline.store.index import Cache


def source_warnings(cache: Cache) -> list[str]:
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


def input_warnings(record: RunRecord, cache: Cache, posts: Sequence[Post]) -> list[str]:
    """Where the posts that a run is scored on are not of the kind that it was trained on."""
    warnings = []
    if any(one.stream.view == View.CONTEXT for one in record.inputs) and not any(post.context for post in posts):
        warnings.append("The run also reads a post's context, and none of these posts has one.")
    convention = convention_of(cache.dataset.name, (post.words() for post in posts))
    if record.text_convention == cache.dataset.name != convention:
        warnings.append(
            f"The run brings texts to the form of the benchmark {record.dataset}, and those of {cache.path} are raw. "
            "If it was trained on them, an earlier release mistook the file by its name: train it again."
        )
    return warnings


def note_unlabelled(cache: Cache) -> None:
    if count := sum(post.label == NO_LABEL for post in cache.dataset.posts):
        note(f"Leaving out the {count:,} unlabelled posts of {cache.path}.")
