"""Which posts are copies, which belong together, and which are kept for drawing at random."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sarcasm_pipeline.core.kinship import kinship, repost_key
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.data.splitting import HELD_OUT


@dataclass(frozen=True)
class Feed:
    """Each array has an entry for each post.

    The model takes the likeliest posts away, so what it leaves is no fair sample. A share is therefore set aside
    before it chooses. That share and its order follow from the posts' content, and so outlast a new `extract`.
    """

    original: np.ndarray  # The row of its first copy, which stands for all of them
    family: np.ndarray  # Equal for posts that must share a split
    offered: np.ndarray  # False for a later copy, and for a post with nothing in it
    reserved: np.ndarray  # Whether it is set aside
    lot: np.ndarray  # Reserved posts are drawn in this order.

    @classmethod
    def of(cls, posts: Sequence[Post]) -> Self:
        rows, (keys, original, family) = np.arange(len(posts)), kinship(posts)
        # Not by the pictures' bytes or paths: they are read, and moved, between two sittings.
        lot = np.array(keys, dtype=np.int64)
        shown = [row for row, post in enumerate(posts) if post.pictures]
        lot[shown] = [repost_key(posts[row], posts[row].file_names_key()) for row in shown]
        least = np.full(family.max() + 1, np.iinfo(np.int64).max)
        np.minimum.at(least, family, lot)
        offered = (original == rows) & (lot > 0)
        # The low digits of the least key are as random as any, however large the family. A huge one would be all.
        reserved = (least % 1000 < 1000 * HELD_OUT) & (np.bincount(family, offered) <= max(1, HELD_OUT * offered.sum()))
        return cls(original, family, offered, reserved[family], lot)
