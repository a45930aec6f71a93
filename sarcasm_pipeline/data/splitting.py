"""Split posts that came without splits, so that no text, picture or group is on two sides."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.kinship import contents_of, related_posts
from sarcasm_pipeline.core.posts import SPLITS, UNLABELLED, Dataset, Picture, Post

HELD_OUT = 0.15  # The share of valid, and of test
_SMALL_GROUP = 4


def assign_splits(dataset: Dataset, earlier: Sequence[Post] = (), keys: Mapping[Picture, str] | None = None) -> Dataset:
    """70/15/15 within each label, for the labelled posts. They need their picture keys; `keys` are each picture's own.

    A post that was among the `earlier` ones keeps its split, whatever its label is now. The others are ordered
    by a hash of their content, so the split ignores the file's order.
    """
    posts = [post for post in dataset.posts if post.split != UNLABELLED]
    before = _earlier_splits(posts, earlier)
    splits: dict[int, str] = {}
    strata = defaultdict(list)
    for rows in related_posts(posts, keys or {}):
        order = json_digest(min(contents_of(posts[row]) for row in rows))
        strata[2 * sum(posts[row].label for row in rows) > len(rows)].append((order, rows))
        # A new post can join two groups. What a run may have learnt from is then never tested on.
        if known := {split for row in rows for split in before[row]}:
            splits |= dict.fromkeys(rows, min(known, key=SPLITS.index))
    for groups in strata.values():
        had = Counter(splits.get(row) for _, rows in groups for row in rows)
        quota = max(1, round(HELD_OUT * had.total()))
        left = deque(rows for _, rows in sorted(groups) if rows[0] not in splits)
        for split, take in (("valid", left.popleft), ("test", left.pop)):
            room = quota - had[split]
            while room > 0 and len(left) > (not had["train"]):
                if len(rows := take()) <= max(quota, _SMALL_GROUP):  # A larger one would swamp the split: it trains.
                    splits |= dict.fromkeys(rows, split)
                    room -= len(rows)
    split_posts = (replace(post, split=splits.get(row, "train")) for row, post in enumerate(posts))
    return replace(dataset, posts=[post if post.split == UNLABELLED else next(split_posts) for post in dataset.posts])


def _earlier_splits(posts: Sequence[Post], earlier: Sequence[Post]) -> list[set[str]]:
    """For each post: by its content or, if that was edited, by its id. Ids may be only the numbers of rows."""
    present = {key for post in posts for key in contents_of(post)}
    by_content, edited = defaultdict(set), {}
    for post in earlier:
        if post.split in SPLITS:
            for key in (keys := contents_of(post)):
                by_content[key].add(post.split)
            if present.isdisjoint(keys):
                edited[post.id] = {post.split}
    return [
        {s for key in contents_of(post) for s in by_content.get(key, ())} or edited.get(post.id, set())
        for post in posts
    ]
