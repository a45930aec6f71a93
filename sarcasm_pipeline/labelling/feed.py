"""Which posts are copies, which belong together, and which are kept for drawing at random."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sarcasm_pipeline.core.posts import Post, clean_text, content_key
from sarcasm_pipeline.data.splitting import HELD_OUT, related_posts

# What a repost adds or changes
_TRIMMINGS = re.compile(r"^rt @\w+:?|https?://\S+|(?<!\w)@\w+")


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
        rows, first = np.arange(len(posts)), dict[int, int]()
        keys = [_key(post, post.picture_key or " ".join(sorted(map(str, post.pictures)))) for post in posts]
        original = np.array([first.setdefault(key, row) for row, key in enumerate(keys)])
        related = np.empty_like(rows)
        for group in related_posts(posts, {}):
            related[group] = group[0]
        links = np.concatenate([rows, rows]), np.concatenate([original, related])
        count, family = connected_components(coo_array((np.ones(2 * len(rows)), links), shape=(len(rows),) * 2), False)
        # Not by the pictures' bytes or paths: they are read, and moved, between two sittings.
        lot = np.array(keys, dtype=np.int64)
        shown = [row for row, post in enumerate(posts) if post.pictures]
        lot[shown] = [_key(posts[row], posts[row].file_names_key()) for row in shown]
        least = np.full(count, np.iinfo(np.int64).max)
        np.minimum.at(least, family, lot)
        offered = (original == rows) & (lot > 0)
        # The low digits of the least key are as random as any, however large the family. A huge one would be all.
        reserved = (least % 1000 < 1000 * HELD_OUT) & (np.bincount(family, offered) <= max(1, HELD_OUT * offered.sum()))
        return cls(original, family, offered, reserved[family], lot)


def _key(post: Post, pictures: str) -> int:
    text = post.words().casefold()
    parts = [clean_text(_TRIMMINGS.sub(" ", text)) or text, clean_text(post.context), pictures or post.tags]
    return int(content_key(ascii(parts).encode())[:15], 16) if any(parts) else 0
