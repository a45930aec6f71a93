"""Which of a cache's posts the answers in its log are about, and the labels that they then have."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sarcasm_pipeline.core.posts import NO_LABEL, SPLITS, Dataset, Post
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.store.answers import CHOSEN, Answer, AnswerLog

# These names and digests are part of the log's format.
_PARTS: dict[str, Callable[[Post], str]] = {
    "text": lambda post: post.key(View.TEXT),
    "context": lambda post: post.context and post.key(View.CONTEXT),
    "pixels": lambda post: post.picture_key,
    "files": Post.file_names_key,
    "tags": lambda post: post.tags and post.key(View.TAGS),
}
_PICTURES = ("pixels", "files", "tags")  # The surest first
_DIGITS = 16


class Finder:
    """Knows a post by its content, under any id and in any row.

    A part that all posts lack was not read. It cannot tell posts apart, so an answer still finds its post once the
    cache has gained or lost the context or the pictures.
    """

    def __init__(self, posts: Sequence[Post]) -> None:
        self._posts = posts
        self._parts = [name for name, key in _PARTS.items() if any(map(key, posts))]
        self._indexes: dict[tuple[str, ...], dict[str, list[int]]] = {}

    def describe(self, post: Post) -> dict[str, str]:
        return {name: _PARTS[name](post)[:_DIGITS] for name in self._parts}

    def rows(self, described: dict[str, str]) -> list[int]:
        shared = [name for name in self._parts if name in described]
        parts = (*(name for name in shared if name not in _PICTURES), *[n for n in shared if n in _PICTURES][:1])
        if not any(wanted := [described[name] for name in parts]):
            return []
        if parts not in self._indexes:
            self._indexes[parts] = defaultdict(list)
            for row, post in enumerate(self._posts):
                self._indexes[parts][" ".join([_PARTS[name](post)[:_DIGITS] for name in parts])].append(row)
        return self._indexes[parts].get(" ".join(wanted), [])


@dataclass(frozen=True)
class AnsweredRows:
    latest: dict[int, Answer]  # By row
    posts: dict[int, Post]  # Those rows' posts, with the label and split that they have now
    lost: int  # Labels of posts that the cache no longer holds


@dataclass(frozen=True)
class LabelChanges:
    """What a log has done to a dataset. Posts go by their ids."""

    in_file: dict[str, tuple[int, str]] = field(default_factory=dict)  # The label and split that each had before
    chosen: frozenset[str] = frozenset()  # Labelled posts that were picked, and so are no sample of the others
    lost: int = 0

    def taken_from(self, dataset: Dataset) -> Dataset:
        def before(post: Post) -> Post:
            had = self.in_file.get(post.id)
            return replace(post, label=had[0], split=had[1]) if had else post

        return replace(dataset, posts=list(map(before, dataset.posts))) if self.in_file else dataset


def with_answers(dataset: Dataset, cache: Path) -> tuple[Dataset, LabelChanges]:
    if not (log := AnswerLog(cache)).read():
        return dataset, LabelChanges()
    before = dataset.posts
    answered = apply_answers(before, log.answers.values(), Finder(before))
    posts = _labelled_posts(before, answered)
    in_file = {before[row].id: (before[row].label, before[row].split) for row in answered.posts}
    chosen = (posts[row] for row, answer in answered.latest.items() if answer.drawn == CHOSEN)
    labelled = frozenset(post.id for post in chosen if post.label != NO_LABEL)
    return replace(dataset, posts=posts), LabelChanges(in_file, labelled, answered.lost)


def apply_answers(posts: Sequence[Post], answers: Iterable[Answer], finder: Finder) -> AnsweredRows:
    """`posts` are as their file has them. Of exact copies one is labelled, so that it does not count many times."""
    latest: dict[int, Answer] = {}
    now: dict[int, Post] = {}
    lost = set()
    for answer in answers:
        if not (copies := finder.rows(answer.post)):
            lost |= {str(answer.post)} if answer.label != NO_LABEL else set()
            continue
        in_file = [row for row in copies if posts[row].label != NO_LABEL]
        for row in in_file or [min(copies, key=lambda row: (row not in latest, posts[row].id != answer.id))]:
            latest[row], post = answer, now.get(row, posts[row])
            if answer.label != NO_LABEL and posts[row].label in (answer.file_label, NO_LABEL):
                split = answer.split if post.label == NO_LABEL else post.split
                post = replace(post, label=answer.label, split=split)
            now[row] = post
    return AnsweredRows(latest, now, len(lost))


def _labelled_posts(posts: Sequence[Post], answered: AnsweredRows) -> list[Post]:
    """All `posts` as they are now. One that a later `extract` has tied to a post of an earlier split follows it."""
    now = [answered.posts.get(row, post) for row, post in enumerate(posts)]
    if not (new := [row for row in answered.posts if now[row].label != NO_LABEL and posts[row].label == NO_LABEL]):
        return now
    from sarcasm_pipeline.core.kinship import kinship  # It imports SciPy, which a cache without answers need not.

    families, earliest = kinship(posts).family.tolist(), dict[int, int]()
    for post, family in zip(now, families, strict=True):
        if post.split in SPLITS:
            earliest[family] = min(earliest.get(family, len(SPLITS)), SPLITS.index(post.split))
    for row in new:
        now[row] = replace(now[row], split=SPLITS[earliest[families[row]]])
    return now
