"""What each open tab is shown, while the model is retrained behind it."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy.special import expit

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.labelling.estimate import Learner, estimate
from sarcasm_pipeline.labelling.feed import Feed, Offer
from sarcasm_pipeline.store.answers import Answer

Screen = dict[str, Any]


class Session:
    """Threads may share it. With `doubts` it goes over those rows, and offers no others."""

    def __init__(self, feed: Feed, learner: Learner, random_share: float, doubts: Sequence[int] | None = None) -> None:
        self.feed, self._learner, self._random_share, self._doubts = feed, learner, random_share, doubts
        self._lock, self._background = threading.RLock(), ThreadPoolExecutor(1)
        self._shown: dict[str, int] = {}  # The row of each tab
        self._offered: dict[int, tuple[Offer, Answer | None]] = {}  # By row, with the answer that it had then
        self._answered: dict[str, list[str]] = defaultdict(list)  # The keys of each tab's answers
        self._learnt = feed.training_labels()
        self.predictions = learner.learn(*self._learnt)
        self._training: Future[None] = self._background.submit(lambda: None)

    def show(self, tab: str) -> Screen:
        with self._lock:
            self._refresh()
            return self._screen(tab)

    def answer(self, tab: str, row: int, label: int) -> Screen:
        """Returns once the answer is on the disk. If the post has got one meanwhile, that stays until it is undone."""
        with self._lock:
            self._refresh()
            if row not in self._offered:
                raise InputError("That post was not offered. Reload the page.")
            before = None
            if not (stored := self._new_answer(row)):
                before = _or_none(int(self.feed.labels[row]))
                (stored,) = self.feed.answer([(self._offered[row][0], label)])
            self._answered[tab].append(stored.key)
            last = {"label": _or_none(stored.label), "before": before, "differs": stored.label != label}
            screen = self._screen(tab) | {"last": last | {"probability": float(expit(self.predictions.logits[row]))}}
            self._retrain()
            return screen

    def undo(self, tab: str) -> Screen:
        """Take back the tab's last answer or, if it has none, the last of all, and show its post again."""
        with self._lock:
            self._refresh()
            rows = {answer.key: row for row, answer in self.feed.latest.items()}
            keys = reversed([*self.feed.log.answers, *self._answered[tab]])
            if not (key := next((key for key in keys if key in rows), None)):
                return self._screen(tab)
            answer = self.feed.log.answers[key]
            self.feed.undo(key)
            self._offer(tab, Offer(rows[key], answer.drawn))
            self._retrain()
            return self._screen(tab) | {"undone": True}

    def wait(self) -> None:
        """Until the model has learnt all the answers so far."""
        self._training.result()

    def close(self) -> None:
        self._background.shutdown(cancel_futures=True)

    def _refresh(self) -> None:
        if self.feed.refresh():
            self._retrain()

    def _screen(self, tab: str) -> Screen:
        if self._training.done():
            self.wait()  # A fault in training is raised here.
        self._shown = {of: row for of, row in self._shown.items() if not self._new_answer(row)}
        if tab not in self._shown and (offer := self._next()):
            self._offer(tab, offer)
        progress = self.feed.counts()
        if self._doubts is not None:
            progress["left"] = sum(map(self._open, self._doubts))
        return {
            "dataset": self.feed.cache.dataset.name,
            "doubts": self._doubts is not None,
            "post": self._described(self._shown[tab]) if tab in self._shown else None,
            "can_undo": bool(self.feed.latest),
            "progress": progress,
            "estimate": estimate(self.feed, self.predictions, self._random_share),
        }

    def _next(self) -> Offer | None:
        busy = list(self._shown.values())
        if self._doubts is not None:
            offers = [Offer(row) for row in self._doubts if row not in busy and self._open(row)]
        else:
            offers = self.feed.next_posts(self.predictions.logits, 1, self._random_share, busy)
        # The last posts may lie in tabs that have been closed, so tabs share them.
        return next(iter(offers or [self._offered[row][0] for row in busy]), None)

    def _offer(self, tab: str, offer: Offer) -> None:
        self._shown[tab], self._offered[offer.row] = offer.row, (offer, self.feed.latest.get(offer.row))

    def _new_answer(self, row: int) -> Answer | None:
        """One that the post has got since it was offered."""
        answer = self.feed.latest.get(row)
        return None if answer == self._offered[row][1] else answer

    def _open(self, row: int) -> bool:
        answer = self.feed.latest.get(row)
        return answer is None or (self._doubts is not None and not answer.review)

    def _described(self, row: int) -> dict[str, Any]:
        """Without its score, an earlier label, or how it was drawn: each would sway the answer."""
        post = self.feed.posts[row]
        words = {"id": post.id, "text": post.text, "tags": post.tags, "context": post.context.splitlines()[::-1]}
        return {"row": row, **words, "pictures": len(post.pictures)}

    def _retrain(self) -> None:
        labels = self.feed.training_labels()
        if not all(map(np.array_equal, labels, self._learnt)):
            self._training.cancel()  # One that is still waiting has fewer labels.
            self._learnt, self._training = labels, self._background.submit(self._learn, *labels)

    def _learn(self, rows: np.ndarray, labels: np.ndarray) -> None:
        self.predictions = self._learner.learn(rows, labels)


def _or_none(label: int) -> int | None:
    return None if label == NO_LABEL else label
