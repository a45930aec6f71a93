"""The posts that a run has learnt from, as hashes by which they are known again in any cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sarcasm_pipeline.core.posts import Post, content_key
from sarcasm_pipeline.core.views import View

# The columns of `content_marks`. They are part of a run's format.
_TEXT, _CONTEXT, _PIXELS, _TAGS, _FILE_NAMES = range(5)


@dataclass(frozen=True)
class Seen:
    train: np.ndarray  # Each post's `mark`
    valid: np.ndarray
    valid_labels: np.ndarray
    valid_probabilities: np.ndarray
    content: np.ndarray | None = None  # The `content_marks` of train, then of valid. Formats 1 and 2 have none.
    valid_corpora: np.ndarray | None = None  # After training on several, the number of each validation post's corpus


def shared_validation(runs: Sequence[Seen]) -> tuple[np.ndarray, np.ndarray] | None:
    """The labels and mean probabilities of the validation posts, if all `runs` have the same."""
    first, *others = runs
    if not all(np.array_equal(first.valid, other.valid) for other in others):
        return None
    return first.valid_labels, np.mean([one.valid_probabilities for one in runs], axis=0)


def content_marks(posts: Sequence[Post], text: View = View.TEXT) -> np.ndarray:
    """[posts, 5]: 63 bits of each part of a post, or 0 where it lacks that."""

    def keys(post: Post) -> tuple[str, ...]:
        # Many encoders ignore letter case, and so do the splits.
        own, context, tags = (post.words(view).casefold() for view in (text, View.CONTEXT, View.TAGS))
        own, context, tags = (words and content_key(words.encode()) for words in (own, context, tags))
        return own, context, post.picture_key, tags, post.file_names_key()

    marks = (int(key[:16] or "0", 16) >> 1 for post in posts for key in keys(post))
    return np.fromiter(marks, np.int64).reshape(-1, 5)


def same_posts(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Which of `ours` are among `theirs`, both as `content_marks`.

    A part that one of the two sets lacks altogether was not read, and so cannot tell posts apart. Pictures are
    compared by the best that both have: their bytes, their tags, or their files' names.
    """
    known = np.logical_and(ours.any(0), theirs.any(0)).tolist()
    pictures = [column for column in (_PIXELS, _TAGS, _FILE_NAMES) if known[column]][:1]
    return _among(ours, theirs, [_TEXT, *([_CONTEXT] if known[_CONTEXT] else []), *pictures])


def same_texts(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return _among(ours, theirs, [_TEXT])


def _among(ours: np.ndarray, theirs: np.ndarray, columns: list[int]) -> np.ndarray:
    weights = 2 * np.array(columns) + 1  # So that a text and its context do not pass for each other
    return np.isin(ours[:, columns] @ weights, theirs[:, columns] @ weights) & ours[:, columns].any(1)
