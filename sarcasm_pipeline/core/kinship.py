"""Which posts are copies of each other, and which must share a split."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sarcasm_pipeline.core.posts import Picture, Post, clean_text, content_key

# What a repost adds or changes
_TRIMMINGS = re.compile(r"^rt @\w+:?|https?://\S+|(?<!\w)@\w+")


class Kinship(NamedTuple):
    """Each has an entry for each post."""

    keys: list[int]  # Its `repost_key`
    original: np.ndarray  # The row of the first post with that key
    family: np.ndarray  # Equal for reposts and for related posts, directly or through others


def contents_of(post: Post) -> tuple[str, ...]:
    """What ties a post to others: its text in any letter case, and its pictures' bytes or else their paths."""
    text = post.words().casefold()
    keys = [text and content_key(text.encode()), post.picture_key or " ".join(map(str, post.pictures))]
    return tuple(filter(None, keys)) or (f"id {post.id}",)


def related_posts(posts: Sequence[Post], keys: Mapping[Picture, str]) -> list[list[int]]:
    """The rows of posts that share a text, any picture or a group, directly or through others."""
    first: dict[str, int] = {}
    ties = ((*contents_of(post), *(keys.get(one) or str(one) for one in post.pictures)) for post in posts)
    links = [(row, first.setdefault(key, row)) for row, own in enumerate(ties) for key in own]
    links += [(row, first.setdefault(f"group {post.group}", row)) for row, post in enumerate(posts) if post.group]
    graph = coo_array((np.ones(len(links)), tuple(zip(*links, strict=True))), shape=(len(posts),) * 2)
    groups = defaultdict(list)
    for row, group in enumerate(connected_components(graph, directed=False)[1]):
        groups[group].append(row)
    return list(groups.values())


def kinship(posts: Sequence[Post]) -> Kinship:
    rows, first = np.arange(len(posts)), dict[int, int]()
    keys = [repost_key(post, post.picture_key or " ".join(sorted(map(str, post.pictures)))) for post in posts]
    original = np.array([first.setdefault(key, row) for row, key in enumerate(keys)])
    related = np.empty_like(rows)
    for group in related_posts(posts, {}):
        related[group] = group[0]
    links = np.concatenate([rows, rows]), np.concatenate([original, related])
    _, family = connected_components(coo_array((np.ones(2 * len(rows)), links), shape=(len(rows),) * 2), False)
    return Kinship(keys, original, family)


def repost_key(post: Post, pictures: str) -> int:
    """Equal for a post and its reposts, and 0 for a post with nothing in it. `pictures` stands for its pictures."""
    text = post.words().casefold()
    parts = [clean_text(_TRIMMINGS.sub(" ", text)) or text, clean_text(post.context), pictures or post.tags]
    return int(content_key(ascii(parts).encode())[:15], 16) if any(parts) else 0
