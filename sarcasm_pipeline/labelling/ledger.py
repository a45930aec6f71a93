"""A cache's labels as they stand, and the giving and taking back of answers."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from sarcasm_pipeline.core.posts import NO_LABEL, SPLITS
from sarcasm_pipeline.data.splitting import HELD_OUT
from sarcasm_pipeline.labelling.feed import Feed
from sarcasm_pipeline.store.answered import Finder, apply_answers
from sarcasm_pipeline.store.answers import CHOSEN, IN_FILE, RANDOM, Answer, AnswerLog
from sarcasm_pipeline.store.index import Cache

TRAIN, VALID, TEST, NO_SPLIT = range(4)  # As in `SPLITS`


class Ledger:
    """`posts` are as their file has them. `labels` and `splits` have an entry for each, and follow the log."""

    def __init__(self, cache: Cache) -> None:
        self.cache, self.posts = cache, cache.as_extracted().dataset.posts
        self.feed, self.finder, self.log = Feed.of(self.posts), Finder(self.posts), AnswerLog(cache.path)
        self.finder.rows(self.finder.describe(self.posts[0]))  # Its index is built now, and not at the first answer.
        self._file_labels = np.array([post.label for post in self.posts])
        self._file_splits = np.array([_number(post.split) for post in self.posts])
        self.log.read()
        self._apply()

    def refresh(self) -> bool:
        """Take in what other processes have answered. Returns whether there was anything."""
        if changed := self.log.read():
            self._apply()
        return changed

    def waiting(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are still to be drawn at random, in their order; and those that may be chosen."""
        feed, done = self.feed, np.zeros(len(self.posts), dtype=bool)
        done[feed.original[self.labels != NO_LABEL]] = done[feed.original[list(self.answered.latest)]] = True
        left, split = feed.offered & ~done, self._family_splits()[feed.family]
        aside = feed.reserved & (split >= TEST)
        random = np.flatnonzero(left & aside)
        return random[np.argsort(feed.lot[random])], np.flatnonzero(left & ~aside & (split != TEST))

    def drawn(self, how: str) -> np.ndarray:
        """The rows of the posts that were labelled after being drawn in this way."""
        rows = np.array([row for row, answer in self.answered.latest.items() if answer.drawn == how], dtype=int)
        return rows[self.labels[rows] != NO_LABEL]

    def random_tests(self) -> np.ndarray:
        rows = self.drawn(RANDOM)
        return rows[self.splits[rows] == TEST]

    def labelled_out_of_turn(self) -> np.ndarray:
        """The rows that were set aside, and then labelled in the file or by a person's own pick."""
        rows = np.flatnonzero(self.feed.reserved & self.feed.offered & (self.labels != NO_LABEL))
        return np.setdiff1d(rows, self.random_tests())

    def lessons(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on, and their labels. As in `train --from`, picked validation posts are among them."""
        picked = self.drawn(CHOSEN)
        rows = np.union1d(np.flatnonzero(self.splits == TRAIN), picked[self.splits[picked] == VALID])
        return rows, self.labels[rows]

    def answer(self, labels: Sequence[tuple[int, int]], random: Collection[int]) -> list[Answer]:
        """Store a label for each row. Those in `random` were drawn so, and are the only new ones to be tested on."""
        with self._writing():
            families, answers = self._family_splits(), []
            counts = {label: np.bincount(self.splits[self.labels == label], minlength=4) for label in (0, 1)}
            for row, label in labels:
                post, family, earlier = self.posts[row], self.feed.family[row], self.answered.latest.get(row)
                if review := bool(self.labels[row] != NO_LABEL):
                    split, drawn = self.splits[row], earlier.drawn if earlier else IN_FILE
                else:
                    drawn, split = RANDOM if row in random else CHOSEN, families[family]
                    if split == NO_SPLIT:
                        split = TEST if drawn == RANDOM else _train_or_valid(counts.get(label))
                    if label != NO_LABEL:
                        families[family] = split
                        counts[label][split] += 1
                described = self.finder.describe(post)
                answers.append(Answer(described, post.id, label, SPLITS[split], drawn, post.label, review))
            self.log.add(answers)
        return answers

    def undo(self, key: str) -> None:
        with self._writing():
            self.log.undo(key)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self.log.held():
            self.refresh()
            try:
                yield
            finally:
                self._apply()

    def _apply(self) -> None:
        self.answered = apply_answers(self.posts, self.log.answers.values(), self.finder)
        labels, splits, rows = self._file_labels.copy(), self._file_splits.copy(), list(self.answered.posts)
        labels[rows] = [post.label for post in self.answered.posts.values()]
        splits[rows] = [_number(post.split) for post in self.answered.posts.values()]
        self.labels, self.splits = labels, splits
        own = np.flatnonzero((splits != NO_SPLIT) & (self._file_splits == NO_SPLIT))
        splits[own] = self._family_splits()[self.feed.family[own]]  # A later `extract` may have tied it to others.

    def _family_splits(self) -> np.ndarray:
        splits, rows = np.full(self.feed.family.max() + 1, NO_SPLIT), np.flatnonzero(self.splits != NO_SPLIT)
        np.minimum.at(splits, self.feed.family[rows], self.splits[rows])
        return splits


def _number(split: str) -> int:
    return SPLITS.index(split) if split in SPLITS else NO_SPLIT


def _train_or_valid(counts: np.ndarray | None) -> int:
    """By how many posts of its class each split has. The second one validates, so that any head can soon train."""
    if counts is None or not counts[TRAIN]:
        return TRAIN
    return VALID if not counts[VALID] or counts[VALID] + 1 <= HELD_OUT * (counts[:TEST].sum() + 1) else TRAIN
