"""Split posts that came without splits, so that no text or picture is on two sides."""

from collections import defaultdict, deque
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.posts import Dataset, Post, content_key

HELD_OUT = 0.15  # The share of valid, and of test
_SMALL_GROUP = 4


def assign_splits(dataset: Dataset) -> Dataset:
    """70/15/15 within each label. Posts need their picture keys.

    Groups are ordered by a hash of their content. So the split ignores the file's order, and most posts
    keep theirs when others are added.
    """
    posts = dataset.posts
    strata = defaultdict(list)
    for rows in _groups(dataset):
        order = json_digest(min(_contents(posts[row]) for row in rows))
        strata[2 * sum(posts[row].label for row in rows) > len(rows)].append((order, rows))
    splits: dict[int, str] = {}
    for groups in strata.values():
        quota = max(1, round(HELD_OUT * sum(len(rows) for _, rows in groups)))
        left = deque(rows for _, rows in sorted(groups))
        # From opposite ends, so that new posts never move one between valid and test.
        for split, take in (("valid", left.popleft), ("test", left.pop)):
            room = quota
            while room > 0 and len(left) > 1:
                if len(rows := take()) <= max(quota, _SMALL_GROUP):  # A larger one would swamp the split: it trains.
                    splits |= dict.fromkeys(rows, split)
                    room -= len(rows)
    return replace(dataset, posts=[replace(post, split=splits.get(row, "train")) for row, post in enumerate(posts)])


def _contents(post: Post) -> tuple[str, ...]:
    """What ties a post to others: its text in any letter case, and its picture's bytes or else its path."""
    text = post.words().casefold()
    picture = post.picture_key or " ".join(map(str, post.pictures))
    return tuple(key for key in (text and content_key(text.encode()), picture) if key) or (f"id {post.id}",)


def _groups(dataset: Dataset) -> list[list[int]]:
    """The rows of posts that share a text or a picture, directly or through others."""
    first: dict[str, int] = {}
    links = [(row, first.setdefault(key, row)) for row, post in enumerate(dataset.posts) for key in _contents(post)]
    graph = coo_array((np.ones(len(links)), tuple(zip(*links, strict=True))), shape=(len(dataset.posts),) * 2)
    groups = defaultdict(list)
    for row, group in enumerate(connected_components(graph, directed=False)[1]):
        groups[group].append(row)
    return list(groups.values())
