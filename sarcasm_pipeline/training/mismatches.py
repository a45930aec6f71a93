"""Where the posts that a run is scored on are not of the kind that it was trained on."""

from collections.abc import Sequence

from sarcasm_pipeline.core.conventions import convention_of
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.runs.record import RunRecord
from sarcasm_pipeline.store.index import READ_PICTURES, Cache


def input_warnings(record: RunRecord, cache: Cache, posts: Sequence[Post]) -> list[str]:
    warnings = []
    if any(one.stream.view == View.CONTEXT for one in record.inputs) and not any(post.context for post in posts):
        warnings.append("The run also reads a post's context, and none of these posts has one.")
    unread = any(post.pictures for post in posts) and not any(post.ocr for post in cache.dataset.posts)
    if unread and READ_PICTURES not in cache.flags and any(one.stream.view.reads_ocr for one in record.inputs):
        warnings.append(
            f"The run also reads the words in pictures, and those of {cache.path} have not been read, so `predict` "
            f"would score these posts differently. Run `sarc extract` again with {READ_PICTURES}."
        )
    convention = convention_of(cache.dataset.name, (post.words() for post in posts))
    if record.text_convention == cache.dataset.name != convention:
        warnings.append(
            f"The run brings texts to the form of the benchmark {record.dataset}, and those of {cache.path} are raw. "
            "If it was trained on them, an earlier release mistook the file by its name: train it again."
        )
    return warnings
