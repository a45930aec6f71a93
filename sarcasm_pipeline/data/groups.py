"""The `group` column, which ties related posts together. Many files have one of that name that means something else."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sarcasm_pipeline.core.posts import SPLITS, Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.records import text_of
from sarcasm_pipeline.data.rows import Row

_SMALL, _LARGE_SHARE = 3, 0.05  # A group above both is large: too few of that size make up a split.
_OFF = "--column group= turns that off."


def without_odd_group(row: Row) -> Row:
    """A list or an object names no group, and is no fault in a column that nobody asked for."""
    try:
        text_of(row.cells, "group")
    except ValueError:
        return replace(row, cells=row.cells | {"group": None})
    return row


def with_checked_groups(posts: list[Post], source: str, column: str, named: bool) -> list[Post]:
    """Unless the user has `named` the column, it is dropped if it holds categories."""
    if not (sizes := Counter(post.group for post in posts if post.group)):
        return posts
    large = [size for size in sizes.values() if size > max(_SMALL, _LARGE_SHARE * len(posts))]
    if 2 * sum(large) > len(posts):
        values = f"{quoted(column)} in {source} has few values ({len(sizes):,}) for {sizes.total():,} posts"
        if not named:
            note(
                f"{values}, so it is not read as groups of related posts. "
                f"--column group={column} reads it so, and --column group= turns this note off."
            )
            return [replace(post, group="") for post in posts]
        note(f"Warning: {values}. A group stays in one split, so a split may be left empty. {_OFF}")
    elif not named:
        note(f"Posts with the same {quoted(column)} are taken to be related, and to belong in one split. {_OFF}")
    if parted := _parted(posts):
        note(
            f"Warning: the splits in {source} part {len(parted):,} of its {len(sizes):,} groups, such as "
            f"{quoted(parted[0])}. A model may be tested on a post whose relative it has learnt. "
            "Give each group one split, or let sarc deal them with --column split=."
        )
    return posts


def _parted(posts: Sequence[Post]) -> list[str]:
    splits = defaultdict(set)
    for post in posts:
        if post.group and post.split in SPLITS:
            splits[post.group].add(post.split)
    return [group for group, of in splits.items() if len(of) > 1]
