"""Deal posts into splits, so that no family is on two sides, and draw samples of the splits."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sarcasm_pipeline.core.duplicates import HELD_OUT, Duplicates, split_numbers
from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.posts import NO_LABEL, SPLITS, UNLABELLED, Dataset, Post, content_key

_SMALL_FAMILY = 4
_NO_SPLIT = len(SPLITS)  # Among the splits' numbers


def assign_splits(dataset: Dataset, earlier: Sequence[Post] = ()) -> Dataset:
    """70/15/15 within each label, for the labelled posts. Their pictures must have been read.

    A post that was among the `earlier` ones keeps its split, whatever its label is now. The others are ordered
    by a hash of their content, so the split ignores the file's order.
    """
    posts, duplicates = dataset.posts, Duplicates(dataset.posts)
    before = duplicates.family_splits(_earlier_splits(posts, earlier)).tolist()
    families, strata = defaultdict(list), defaultdict(list)
    for row, family in enumerate(duplicates.family.tolist()):
        if posts[row].split != UNLABELLED:
            families[family].append(row)
    # A new post can join two families. They get the earlier split, so what a run may have learnt is never tested on.
    splits = {row: SPLITS[before[row]] for rows in families.values() for row in rows if before[row] < _NO_SPLIT}
    for rows in families.values():
        order = json_digest(min(_content(posts[row]) for row in rows))
        mostly_sarcastic = 2 * sum(posts[row].label for row in rows) > len(rows)
        strata[mostly_sarcastic].append((order, rows))
    for stratum in strata.values():
        had = Counter(splits.get(row) for _, rows in stratum for row in rows)
        quota = max(1, round(HELD_OUT * had.total()))
        left = deque(rows for _, rows in sorted(stratum) if rows[0] not in splits)
        kept_for_train = 0 if had["train"] else 1
        for split, take in (("valid", left.popleft), ("test", left.pop)):
            room = quota - had[split]
            while room > 0 and len(left) > kept_for_train:
                if len(rows := take()) <= max(quota, _SMALL_FAMILY):  # A larger one would swamp the split: it trains.
                    splits |= dict.fromkeys(rows, split)
                    room -= len(rows)
    dealt = [p if p.split == UNLABELLED else replace(p, split=splits.get(row, "train")) for row, p in enumerate(posts)]
    return replace(dataset, posts=dealt)


def sample(dataset: Dataset, limit: int) -> Dataset:
    """At most `limit` posts of each split, with the split's share of sarcastic ones, and as many unlabelled."""
    posts = dataset.posts
    kept: list[int] = []
    for split in (*SPLITS, UNLABELLED):
        # Ordering by a hash of the id ignores the file's order, and makes both benchmarks pick alike.
        rows = sorted(dataset.rows(split), key=lambda row: json_digest(posts[row].id))
        if split == UNLABELLED:
            rows = _picked(posts, rows, Counter({NO_LABEL: limit}))
        elif len(rows) > limit:
            plain, sarcastic = ([row for row in rows if posts[row].label == label] for label in (0, 1))
            share = round(limit * len(sarcastic) / len(rows))
            if plain and sarcastic and limit > 1:
                share = min(max(share, 1), limit - 1)
            rows = _picked(posts, rows, Counter({0: limit - share, 1: share}))
        kept += rows
    if len(kept) == len(posts):
        return dataset
    return replace(dataset, posts=[posts[row] for row in sorted(kept)], limit=limit)


def _picked(posts: Sequence[Post], rows: Sequence[int], room: Counter[int]) -> list[int]:
    """The first of `rows` that fill the `room` of each label: whole groups while they fit, and then single posts."""
    groups = defaultdict(list)
    for row in rows:
        groups[posts[row].group or row].append(row)
    picked: set[int] = set()
    for together in (*groups.values(), *([row] for row in rows)):
        if together[0] not in picked and (needs := Counter(posts[row].label for row in together)) <= room:
            picked.update(together)
            room = room - needs
    return list(picked)


def _content(post: Post) -> tuple[str, ...]:
    """What orders the posts. A change to it would deal every file anew."""
    text = post.words().casefold()
    keys = [text and content_key(text.encode()), post.picture_key or " ".join(map(str, post.pictures))]
    return tuple(filter(None, keys)) or (f"id {post.id}",)


def _earlier_splits(posts: Sequence[Post], earlier: Sequence[Post]) -> np.ndarray:
    """Those of each post's relatives or, if it was edited, of its id. Ids may be only the numbers of rows."""
    if not (earlier := [post for post in earlier if post.split in SPLITS]):
        return np.full(len(posts), _NO_SPLIT)
    earlier = [replace(post, group="") for post in earlier]  # A group's name may be new for each export.
    both = Duplicates([*posts, *earlier])
    splits = both.family_splits(np.append(np.full(len(posts), _NO_SPLIT), split_numbers(earlier)))
    gone = np.flatnonzero(both.family[len(posts) :] >= len(posts)).tolist()
    edited = {earlier[row].id: SPLITS.index(earlier[row].split) for row in gone}
    of_relatives = splits[: len(posts)]
    return np.where(of_relatives < _NO_SPLIT, of_relatives, [edited.get(post.id, _NO_SPLIT) for post in posts])
