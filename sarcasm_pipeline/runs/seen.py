"""The posts that a run has learnt from, as hashes by which they are known again in any cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sarcasm_pipeline.core.duplicates import Overlap, content_marks, overlap
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.views import View


@dataclass(frozen=True)
class Seen:
    train: np.ndarray  # Each post's `mark`
    valid: np.ndarray
    valid_labels: np.ndarray
    valid_probabilities: np.ndarray
    train_content: np.ndarray = field(default_factory=lambda: content_marks([]))
    valid_content: np.ndarray = field(default_factory=lambda: content_marks([]))
    # The marks of the posts that it knows only just as they were, and so not as reposts
    incomplete: np.ndarray = field(default_factory=lambda: _marks([]))

    @classmethod
    def of(cls, train: Sequence[Post], valid: Sequence[Post], probabilities: np.ndarray) -> Self:
        labels = np.array([post.label for post in valid], dtype=np.int64)
        return cls(_marks(train), _marks(valid), labels, probabilities, content_marks(train), content_marks(valid))

    def with_earlier(self, start: "Seen") -> Self:
        """With all the posts of the model that the run started from among its training posts."""
        return replace(
            self,
            train=np.concatenate([start.train, start.valid, self.train]),
            train_content=np.vstack([start.train_content, start.valid_content, self.train_content]),
            incomplete=start.incomplete,
        )

    def overlap(self, posts: Sequence[Post], text: View = View.TEXT, with_valid: bool = True) -> Overlap:
        """Of `posts` with the run's training and validation posts, whose texts were written as in the view `text`."""
        marks = {*self.train.tolist(), *self.valid.tolist() * with_valid}
        return overlap(posts, np.vstack([self.train_content, *[self.valid_content] * with_valid]), text, marks)


def shared_validation(runs: Sequence[Seen]) -> tuple[np.ndarray, np.ndarray] | None:
    """The labels and mean probabilities of the validation posts, if all `runs` have the same."""
    first, *others = runs
    if not all(np.array_equal(first.valid, other.valid) for other in others):
        return None
    return first.valid_labels, np.mean([one.valid_probabilities for one in runs], axis=0)


def _marks(posts: Sequence[Post]) -> np.ndarray:
    return np.array([post.mark() for post in posts], dtype=np.int64)
