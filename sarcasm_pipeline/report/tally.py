"""Count a scored feed: by group, by day and by label. The rows go into a temporary database, and not into memory."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from dateutil import parser

from sarcasm_pipeline.core.duplicates import PostIndex, copy_key
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import NO_LABEL, RANDOM, Picture, Post, clean_text, content_key, pictures_key
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.columns import ReadingOptions, holds_predictions, listed, plain_name
from sarcasm_pipeline.data.labels import Labels
from sarcasm_pipeline.data.pictures import BadPicture, or_raise, picture_bytes, picture_hash
from sarcasm_pipeline.data.records import drawn_of
from sarcasm_pipeline.data.rows import Row, as_list, as_text
from sarcasm_pipeline.data.tables import PostFile
from sarcasm_pipeline.metrics import wilson_interval
from sarcasm_pipeline.metrics.intervals import Count, Share, count_labels
from sarcasm_pipeline.store.answers import AnsweredPosts, AnswerLog

# The first day of the period that a day lies in, in SQL
_PERIODS = {
    "day": "{}",
    "week": "date({}, '-6 days', 'weekday 1')",
    "month": "date({}, 'start of month')",
    "year": "date({}, 'start of year')",
}
_PARTS = (View.TEXT, View.PIXELS, View.TAGS, View.OCR, View.CONTEXT)
_WORDS = ("id", "text", "tags", "ocr", "context")

DATE_ORDERS = ("day-first", "month-first")
_IN_DIGITS = re.compile(r"(\d\d?)[/.-] ?(\d\d?)[/.-] ?(\d{4}|\d\d)(?![\d:])")
_NUMBER = re.compile(r"\d+(\.\d*)?")
_EXCEL, _UNIX = date(1899, 12, 30), date(1970, 1, 1)
_YEARS = range(1970, 2100)
_LONGEST_DATE = 100


class Group(NamedTuple):
    name: str
    read: int
    scored: int
    flagged: int
    squares: int  # The sum of the squares of how often each scored post was posted

    @property
    def share(self) -> Share:
        """Reposts count in the share, and do not narrow its interval: that has Kish's effective number of posts."""
        share, posts = self.flagged / self.scored, self.scored**2 / self.squares
        return Share(share, *wilson_interval(share * posts, posts))


class Flagged(NamedTuple):
    """What is known of the flagged posts."""

    labelled: int
    wrong: int  # By those labels
    expected_wrong: float  # Of the others, if their probabilities are honest


class Example(NamedTuple):
    post: Post
    probability: float
    passage: str | None
    times: int


class Tally:
    """Only numbers and the names of its own columns are written into a query. A user's words are its parameters."""

    def __init__(self, file: PostFile, by: Sequence[str], reading: ReadingOptions, cache: Path | None) -> None:
        """The answers that `sarc label` has logged beside `cache` count as labels."""
        self.file, self.by = file, list(dict.fromkeys(_column(file, name) for name in by))
        self.unscored: Counter[str] = Counter()  # By reason
        self.first_error = self.date_in_digits = ""
        self._read, self._labels, self._label_columns = 0, Labels(reading.positive), _label_columns(file, reading)
        self._log = AnswerLog(cache) if cache else None
        answers = self._log.answers.values() if self._log and self._log.read() else ()
        self._logged = {digest for answer in answers for digest in answer.post.values()}
        self._problem: str | None = None  # With the file's labels, once they have been checked
        self._answered: dict[str, tuple[int, Post]] = {}
        self._database = sqlite3.connect("", check_same_thread=False)  # It has no name, and so is never left behind.
        groups = "".join(f", by{number}" for number in range(len(self.by)))
        self._database.executescript(
            "CREATE TABLE posts (number INTEGER PRIMARY KEY, copy, probability, flagged, label, random, "
            f"day0, day1{groups});"
            "CREATE TABLE words (number INTEGER PRIMARY KEY, words);"
            "CREATE TABLE pictures (number, path, row, data); CREATE INDEX of_post ON pictures (number);"
        )

    def close(self) -> None:
        self._database.close()

    def add(self, row: Row, prediction: Mapping[str, Any]) -> None:
        self._read = number = self._read + 1
        if (flagged := prediction["label"]) is None:
            self.unscored["could not be scored" if prediction["error"] else ", ".join(prediction["notes"])] += 1
            self.first_error = self.first_error or prediction["error"] or ""
        post, written = self._post(row, number), self.file.by_field(row).cells.get("date")
        if post and self._logged:
            digests = PostIndex([post]).digests(post)
            if self._logged.issuperset(digests.values()):
                self._answered.setdefault(str(digests), (number, post))
        days = days_of(written)
        if days[0] != days[1] and all(days):
            self.date_in_digits = self.date_in_digits or str(written)
        label = post.label if post else NO_LABEL
        values = [
            number,
            post and copy_key(_with_looks(post) if flagged else post),
            prediction["probability"],
            flagged,
            label,
        ]
        values += [bool(post and post.drawn == RANDOM), *(day and day.isoformat() for day in days)]
        values += [_value(row.cells.get(column)) for column in self.by]
        self._database.execute(f"INSERT INTO posts VALUES ({', '.join('?' * len(values))})", values)
        if post and flagged:
            words = {name: getattr(post, name) for name in _WORDS} | {"ocr": str(prediction.get("ocr") or "")}
            self._database.execute(
                "INSERT INTO words VALUES (?, ?)", (number, json.dumps([words, prediction.get("passage")]))
            )
            pictures = [(number, json.dumps(one.path), one.row, one.data) for one in post.pictures]
            self._database.executemany("INSERT INTO pictures VALUES (?, ?, ?, ?)", pictures)

    def whole(self) -> Group:
        return next(self._groups("''"), Group("", 0, 0, 0, 0))

    def flagged(self) -> Flagged:
        """A label counts for every copy of its post."""
        self._take_labels_in()
        labelled, wrong, expected = self._one(
            "SELECT count(known), total(known = 0), total((1 - probability) * (known IS NULL)) FROM posts LEFT JOIN "
            "(SELECT copy, max(label) AS known FROM posts WHERE label >= 0 GROUP BY copy) USING (copy) WHERE flagged"
        )
        return Flagged(labelled, int(wrong), expected)

    def groups(self, column: str, most: int) -> tuple[list[Group], int, Group | None]:
        """Those of the `most` commonest values; and how many other values there are, with their posts together."""
        key = f"by{self.by.index(column)}"
        groups = list(self._groups(key, order=f"sum(read) DESC, name LIMIT {most:d}"))
        rest, names = f"{key} NOT IN ({', '.join('?' * len(groups))})", [group.name for group in groups]
        (others,) = self._one(f"SELECT count(DISTINCT {key}) FROM posts WHERE {rest}", *names)
        return groups, others, next(self._groups("''", rest, *names), None)

    def date_orders(self) -> list[str]:
        """Those of `DATE_ORDERS` in which every date can be read that either can. One stands for both if they agree."""
        *failed, differing = self._one(
            "SELECT total(day0 IS NULL AND day1 IS NOT NULL), total(day1 IS NULL AND day0 IS NOT NULL), "
            "total(day0 != day1) FROM posts"
        )
        orders = [order for order, count in zip(DATE_ORDERS, failed, strict=True) if not count]
        return orders if differing else orders[:1]

    def periods(self, order: str, unit: str, within: tuple[str, str] | None = None) -> Iterator[Group]:
        """The earliest first, named by their first day. `within` is a column, and one of its values."""
        day = f"day{DATE_ORDERS.index(order)}"
        where, values = self._within(within)
        return self._groups(_PERIODS[unit].format(day), f"{day} IS NOT NULL AND {where}", *values)

    def examples(self, most: int, within: tuple[str, str] | None = None) -> list[Example]:
        """The flagged posts with the highest probability, each once."""
        where, values = self._within(within)
        query = (  # Beside max(), SQLite takes `number` from the row that has the maximum.
            f"SELECT number, max(probability), count(*) FROM posts WHERE flagged AND copy IS NOT NULL AND {where} "
            "GROUP BY copy ORDER BY 2 DESC, 3 DESC, copy LIMIT ?"
        )
        examples = []
        for number, probability, times in self._database.execute(query, [*values, most]).fetchall():
            words, passage = json.loads(self._one("SELECT words FROM words WHERE number = ?", number)[0])
            stored = self._database.execute("SELECT path, row, data FROM pictures WHERE number = ?", [number])
            pictures = tuple(Picture(json.loads(path), row, data) for path, row, data in stored)
            examples.append(Example(Post(**words, pictures=pictures), probability, passage, times))
        return examples

    def labels(self) -> tuple[int, Count, Count, str]:
        """How many different posts there are, their labels, those drawn at random, and why the file's do not count."""
        problem = self._take_labels_in()
        (different,) = self._one("SELECT count(DISTINCT copy) FROM posts")
        rows = self._database.execute("SELECT copy, label, random FROM posts WHERE copy IS NOT NULL AND label >= 0")
        originals, labels, random = np.fromiter(rows, (np.int64, 3)).T
        return different, *count_labels(originals, labels, random == 1), problem

    def _take_labels_in(self) -> str:
        """Once, when all rows are there. Returns why the file's labels do not count, if so."""
        if self._problem is not None:
            return self._problem
        self._problem = ""
        try:
            self._labels.check(self.file.path.name if self.file.path else self.file.source)
        except InputError as error:
            self._problem = str(error)
            self._database.execute("UPDATE posts SET label = ?", [NO_LABEL])
        if self._log and self._answered:
            numbers, posts = zip(*self._answered.values(), strict=True)
            answered = AnsweredPosts(posts, self._log)
            changes = [(int(answered.labels[n]), answered.drawn[n] == RANDOM, numbers[n]) for n in answered.latest]
            self._database.executemany("UPDATE posts SET label = ?, random = ? WHERE number = ?", changes)
        return self._problem

    def _post(self, row: Row, number: int) -> Post | None:
        """None for an empty row. A fault in a cell that the model does not read has cost no score, nor an example."""
        for ignored in ((), ("image",), ("image", "context")):
            with suppress(ValueError):
                post = self._labelled(self.file.post(row, number, ignored), row)
                return post if any(map(post.content, _PARTS)) else None
        return None

    def _labelled(self, post: Post, row: Row) -> Post:
        cells = {field: row.cells.get(column) for field, column in self._label_columns.items()}
        with suppress(ValueError):
            if (label := self._labels.read(cells.get("label"), row.where)) != NO_LABEL:
                return replace(post, label=label, split="train", drawn=drawn_of(cells))
        return post

    def _groups(self, key: str, where: str = "1", *values: str, order: str = "name") -> Iterator[Group]:
        query = (
            "SELECT name, sum(read), sum(scored), sum(flags), sum(scored * scored) FROM "
            f"(SELECT {key} AS name, count(*) AS read, count(flagged) AS scored, sum(flagged IS 1) AS flags "
            f"FROM posts WHERE {where} GROUP BY name, copy) GROUP BY name ORDER BY {order}"
        )
        return map(Group._make, self._database.execute(query, values).fetchall())

    def _within(self, within: tuple[str, str] | None) -> tuple[str, list[str]]:
        return (f"by{self.by.index(within[0])} = ?", [within[1]]) if within else ("1", [])

    def _one(self, query: str, *values: object) -> Any:
        return self._database.execute(query, values).fetchone()


def days_of(cell: object) -> tuple[date | None, date | None]:
    """The day of a date as an export writes it, in each of `DATE_ORDERS`, and in the cell's own time zone.

    The two differ only for a date such as 3/4/2025.
    """
    text = "" if cell is None else str(cell).strip()[:_LONGEST_DATE]
    if found := _IN_DIGITS.match(text):
        first, second, year = map(int, found.groups())
        year += 2000 * (year < 100)
        return _day(year, second, first), _day(year, first, second)
    day = None
    with suppress(ValueError, OverflowError):
        day = _from_number(float(text)) if _NUMBER.fullmatch(text) and len(text) != 8 else _from_words(text)
    day = day if day and day.year in _YEARS else None
    return day, day


def _day(year: int, month: int, day: int) -> date | None:
    with suppress(ValueError):
        return date(year, month, day) if year in _YEARS else None
    return None


def _from_number(number: float) -> date | None:
    """Excel counts days. Platforms count seconds, or thousandths, millionths or billionths of one."""
    if 30_000 < number < 70_000:
        return _EXCEL + timedelta(int(number))
    seconds = (number / unit for unit in (1, 1e3, 1e6, 1e9))
    return next((_UNIX + timedelta(seconds=one) for one in seconds if 5e8 < one < 4e9), None)


def _from_words(text: str) -> date | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text).date()
    # The parser fills in what a text leaves out, which shows when it is given other things to fill in.
    one, other = (parser.parse(text, ignoretz=True, default=datetime(n, n, n)).date() for n in (1, 3))
    return one if one == other else None


def _column(file: PostFile, name: str) -> str:
    if found := [name] * (name in file.header) or [one for one in file.header if plain_name(one) == plain_name(name)]:
        return found[0]
    guess = "".join(f" Did you mean {quoted(one)}?" for one in get_close_matches(name, file.header, n=1))
    raise InputError(f"There is no column {quoted(name)} to group by.{guess} There are: {listed(file.header)}.")


def _label_columns(file: PostFile, reading: ReadingOptions) -> dict[str, str]:
    """None unless it is clear that they are of sarcasm. A column called `label` may hold sentiments, or verdicts."""
    with suppress(InputError):
        fields = reading.match(file.header)
        of_sarcasm = "drawn" in fields or re.search("sarca|iron", fields.get("label", ""), re.IGNORECASE)
        if "label" in reading.columns or (of_sarcasm and not holds_predictions(file.header)):
            return {field: fields[field] for field in ("label", "drawn") if field in fields}
    return {}


def _value(cell: object) -> str:
    try:
        return clean_text(", ".join(as_text(one, "value") for one in as_list(cell)))
    except ValueError:
        return clean_text(str(cell))


def _with_looks(post: Post) -> Post:
    """Only a flagged post's pictures are worth reading again. The others' count by their names."""
    try:
        files = [or_raise(data) for _, data in picture_bytes(post.pictures)]
        hashes = tuple(map(picture_hash, files))
    except BadPicture:
        return post
    return replace(post, picture_key=pictures_key(map(content_key, files)), picture_hashes=hashes)
