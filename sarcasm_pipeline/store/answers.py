"""The log of `sarc label` beside a cache: one answer a line, and only ever added to."""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import check_format
from sarcasm_pipeline.core.posts import NO_LABEL, SPLITS

VERSION = 1
# How a post came to be labelled: drawn at random, picked by the model or by a person, or in the file of posts
RANDOM, CHOSEN, IN_FILE = "random", "chosen", "file"


@dataclass(frozen=True)
class Answer:
    post: dict[str, str]  # What a `Finder` knows it by
    id: str  # Only to tell exact copies apart: it may be the number of a row.
    label: int  # NO_LABEL for a post that was skipped
    split: str
    drawn: str
    file_label: int  # At the time. If the file has another one later, that is the newer of the two.
    review: bool = False  # The post had a label already.
    key: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    def __post_init__(self) -> None:
        known = {self.label, self.file_label} <= {0, 1, NO_LABEL} and self.drawn in (RANDOM, CHOSEN, IN_FILE)
        if not (known and self.split in SPLITS and all(type(of) is str for of in (self.key, *self.post.values()))):
            raise ValueError("it is no answer")


class AnswerLog:
    """Processes may share the file. Each `read` takes in what has been added since the last."""

    def __init__(self, cache: Path) -> None:
        self.path = cache.with_suffix(".labels.jsonl")
        self.answers: dict[str, Answer] = {}  # By key, the oldest first, without those that were undone
        self._lock = FileLock(cache.with_name(f".{self.path.name}.lock"))
        self._seen = b""

    def read(self) -> bool:
        """Whether anything has changed. A last line that was cut short had never been confirmed, and is ignored."""
        data = self.path.read_bytes() if self.path.exists() else b""
        if not _is_json(last := data[data.rfind(b"\n") + 1 :]):
            data = data[: len(data) - len(last)]
        if data == self._seen:
            return False
        known = self._seen if data.startswith(self._seen) else b""
        answers = dict(self.answers) if known else {}
        for number, line in enumerate(data[len(known) :].split(b"\n"), known.count(b"\n") + 1):
            if line.strip():
                self._take(answers, number, line)
        self.answers, self._seen = answers, data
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

    def _append(self, entries: list[dict[str, object]]) -> None:
        """They are on the disk when this returns."""
        with self._lock:
            self.read()
            header = [] if self._seen else [{"format": "sarc-labels", "version": VERSION}]
            lines = "".join(json.dumps(entry) + "\n" for entry in [*header, *entries])
            with self.path.open("ab") as file:
                file.truncate(len(self._seen))
                file.write(b"\n" * (self._seen[-1:] not in b"\n") + lines.encode())
                file.flush()
                os.fsync(file.fileno())
            if header and os.name == "posix":  # A new file's name lies in its folder.
                folder = os.open(self.path.parent, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)
            self.read()

    def _take(self, answers: dict[str, Answer], number: int, line: bytes) -> None:
        try:
            entry = json.loads(line)
            if number == 1 or "format" in entry:  # Two people's logs may have been joined.
                check_format(self.path, entry, "labels", VERSION)
            elif "undo" in entry:
                answers.pop(entry["undo"], None)
            else:
                answer = Answer(**entry)
                answers[answer.key] = answer
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(  # As a DamagedError it would have `extract` rebuild the index.
                f"{self.path}, line {number}, is damaged ({error}). Restore the file, or delete that line: "
                "the other answers stay."
            ) from error


def _is_json(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except ValueError:
        return False
