"""Seeded, stratified samples. The benchmarks' files are sorted by label, so their first posts will not do."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.posts import NO_LABEL, SPLITS, UNLABELLED, Dataset, Post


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
