"""The log of `sarc label` beside a cache, and the labels that its answers give the cache's posts."""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock

from sarcasm_pipeline.core.duplicates import Duplicates, PostIndex, split_numbers
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import check_format
from sarcasm_pipeline.core.posts import CHOSEN, NO_LABEL, RANDOM, SPLITS, Dataset, Post
from sarcasm_pipeline.store.upgrades import upgraded_answer

VERSION = 2

Digests = dict[str, str]  # By which a `PostIndex` finds a post


@dataclass(frozen=True)
class Answer:
    post: Digests
    id: str  # Only to tell exact copies apart: it may be the number of a row.
    label: int  # NO_LABEL for a post that was skipped
    split: str
    drawn: str
    file_label: int  # At the time. If the file has another one later, that is the newer of the two.
    review: bool = False  # The post had a label already.
    key: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    def __post_init__(self) -> None:
        known = {self.label, self.file_label} <= {0, 1, NO_LABEL} and self.drawn in (RANDOM, CHOSEN, "")
        if not (known and self.split in SPLITS and all(type(of) is str for of in (self.key, *self.post.values()))):
            raise ValueError("it is no answer")


class AnswerLog:
    """One entry a line, and only ever added to. Processes may share the file.

    Each `read` takes in what has been added since the last.
    """

    def __init__(self, cache: Path) -> None:
        self.path = cache.with_suffix(".labels.jsonl")
        self.answers: dict[str, Answer] = {}  # By key, the oldest first, without those that were undone
        self.sheets: list[list[Digests]] = []  # For each sheet that was written, the posts drawn at random for it
        self._lock = FileLock(cache.with_name(f".{self.path.name}.lock"))
        self._lines: list[bytes] = []
        self._version = 0  # By the last header

    def read(self) -> bool:
        """Whether anything has changed. A last line that was cut short had never been confirmed, and is ignored."""
        lines = self.path.read_bytes().splitlines(keepends=True) if self.path.exists() else []
        if lines and _cut_short(lines[-1]):
            lines.pop()
        if lines == self._lines:
            return False
        known = len(self._lines) if lines[: len(self._lines)] == self._lines else 0
        if not known:
            self.answers, self.sheets, self._lines, self._version = {}, [], [], 0
        for number, line in enumerate(lines[known:], known + 1):
            if line.strip():
                self._take(number, line)
            self._lines.append(line)
        return True

    @contextmanager
    def held(self) -> Iterator[None]:
        """No other process writes meanwhile."""
        with self._lock:
            yield

    def add(self, answers: Sequence[Answer]) -> None:
        self._append(list(map(asdict, answers)))

    def undo(self, key: str) -> None:
        self._append([{"undo": key}])

    def add_sheet(self, random: list[Digests]) -> None:
        self._append([{"sheet": random}])

    def _append(self, entries: list[dict[str, object]]) -> None:
        """They are on the disk when this returns."""
        with self._lock:
            self.read()
            header = [] if self._version == VERSION else [{"format": "sarc-labels", "version": VERSION}]
            lines = "".join(json.dumps(entry) + "\n" for entry in [*header, *entries])
            with self.path.open("ab") as file:
                file.truncate(len(kept := b"".join(self._lines)))
                file.write(b"\n" * (kept[-1:] not in b"\r\n") + lines.encode())
                file.flush()
                os.fsync(file.fileno())
            if header and os.name == "posix":  # A new file's name lies in its folder.
                folder = os.open(self.path.parent, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)
            self.read()

    def _take(self, number: int, line: bytes) -> None:
        try:
            entry = json.loads(line)
            if number == 1 or "format" in entry:  # Two people's logs may have been joined.
                check_format(self.path, entry, "labels", VERSION)
                self._version = entry["version"]
            elif "undo" in entry:
                self.answers.pop(entry["undo"], None)
            elif "sheet" in entry:
                self.sheets.append([{name: str(of) for name, of in post.items()} for post in entry["sheet"]])
            else:
                answer = Answer(**upgraded_answer(entry))
                self.answers[answer.key] = answer
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(  # As a DamagedError it would have `extract` rebuild the index.
                f"{self.path}, line {number}, is damaged ({error}). Restore the file, or delete that line: "
                "the other answers stay."
            ) from error


def _cut_short(line: bytes) -> bool:
    """It has no line end, and not one whole entry."""
    try:
        json.JSONDecoder().raw_decode(line.decode("utf-8-sig", "replace").lstrip())
    except ValueError:
        return not line.endswith((b"\r", b"\n"))
    return False


class AnsweredPosts:
    """`posts` are as their file has them. `labels`, `splits` and `drawn` have an entry for each, and follow the log."""

    def __init__(self, posts: Sequence[Post], log: AnswerLog) -> None:
        self.posts, self.log, self.index = posts, log, PostIndex(posts)
        self._labels, self._splits = np.array([post.label for post in posts], dtype=int), split_numbers(posts)
        self._drawn = np.array([post.drawn for post in posts], dtype=object)
        log.read()
        self._apply()

    @cached_property
    def duplicates(self) -> Duplicates:
        return Duplicates(self.posts)

    def refresh(self) -> bool:
        """Take in what other processes have answered. Returns whether there was anything."""
        if changed := self.log.read():
            self._apply()
        return changed

    def post(self, row: int) -> Post:
        """As it is now."""
        if (label := int(self.labels[row])) == NO_LABEL:
            return self.posts[row]
        return replace(self.posts[row], label=label, split=(*SPLITS, "")[self.splits[row]], drawn=self.drawn[row])

    def _apply(self) -> None:
        """Of exact copies one is labelled, so that it does not count many times."""
        labels, splits, drawn = self._labels.copy(), self._splits.copy(), self._drawn.copy()
        latest, lost = dict[int, Answer](), set()
        for answer in self.log.answers.values():
            if not (copies := self.index.rows(answer.post)):
                lost |= {str(answer.post)} if answer.label != NO_LABEL else set()
                continue
            in_file = [row for row in copies if self.posts[row].label != NO_LABEL]
            for row in in_file or [min(copies, key=lambda row: (row not in latest, self.posts[row].id != answer.id))]:
                latest[row] = answer
                if answer.label != NO_LABEL and self.posts[row].label in (answer.file_label, NO_LABEL):
                    splits[row] = SPLITS.index(answer.split) if labels[row] == NO_LABEL else splits[row]
                    labels[row] = answer.label
                if labels[row] != NO_LABEL:
                    drawn[row] = answer.drawn or drawn[row]
        if (new := (labels != NO_LABEL) & (self._labels == NO_LABEL)).any():
            splits[new] = self.duplicates.family_splits(splits)[new]  # A later `extract` may have tied it to others.
        self.labels, self.splits, self.drawn = labels, splits, drawn
        self.latest, self.lost = latest, len(lost)  # Answers by row, and how many labels are of posts that are gone


@dataclass(frozen=True)
class LabelChanges:
    """What a log has done to a dataset."""

    in_file: dict[str, tuple[int, str, str]] = field(default_factory=dict)  # By id: label, split and `drawn` before
    lost: int = 0

    def warnings(self, cache: Path) -> list[str]:
        lost = (
            f"{self.lost:,} of the labels from `sarc label` are of posts that {cache} no longer holds, or holds with "
            "other words or pictures. They stay in its log, and count again if those posts come back."
        )
        return [lost] if self.lost else []

    def taken_from(self, dataset: Dataset) -> Dataset:
        def before(post: Post) -> Post:
            had = self.in_file.get(post.id)
            return replace(post, label=had[0], split=had[1], drawn=had[2]) if had else post

        return replace(dataset, posts=list(map(before, dataset.posts))) if self.in_file else dataset


def with_answers(dataset: Dataset, cache: Path) -> tuple[Dataset, LabelChanges]:
    (log := AnswerLog(cache)).read()
    if not log.answers:
        return dataset, LabelChanges()
    answered, posts, in_file = AnsweredPosts(dataset.posts, log), list(dataset.posts), {}
    for row in answered.latest:
        in_file[posts[row].id] = posts[row].label, posts[row].split, posts[row].drawn
        posts[row] = answered.post(row)
    return replace(dataset, posts=posts), LabelChanges(in_file, answered.lost)
