"""Labelling in a spreadsheet: write posts out, and take their labels back."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from sarcasm_pipeline.core.errors import InputError, listing
from sarcasm_pipeline.core.files import atomic, relative_path
from sarcasm_pipeline.core.posts import NO_LABEL, RANDOM, SPLITS, Post, clean_text
from sarcasm_pipeline.core.progress import collected_notes, note
from sarcasm_pipeline.core.wording import inert, quoted, revived
from sarcasm_pipeline.data.columns import ReadingOptions, holds_predictions, listed
from sarcasm_pipeline.data.labels import Labels
from sarcasm_pipeline.data.platforms import ROUNDED_ID
from sarcasm_pipeline.data.records import LOST_TEXT, Cells, context_of, drawn_of, split_of, text_of
from sarcasm_pipeline.data.tables import open_table, table_path
from sarcasm_pipeline.labelling.estimate import Learner, estimate
from sarcasm_pipeline.labelling.feed import NO_SPLIT, Feed, Offer

_Written = dict[str, str | int | list[str]]

_SUFFIXES = (".csv", ".jsonl")
_OPTIONAL = {"context": "context", "image_tags": "tags", "ocr": "ocr", "group": "group"}  # Column → field

_KEPT_DIGITS = 15
_ALIKE = 0.9
_MOST_MISSING, _MOST_MISSING_SHARE = 2, 0.05


def check_sheet(feed: Feed, out: Path) -> None:
    """The last round's sheet may be replaced once its labels are in the log. No other file is."""
    if not (out.is_file() and _is_imported(feed, out)):
        _check_new(out, "--out", "If it is a sheet with new labels, take them in with --import first. Or name")
    if not any(map(len, feed.waiting())):
        raise InputError(f"No post of {feed.cache.path} is left to label, besides copies and skipped ones.")


def write_next(feed: Feed, learner: Learner, random_share: float, count: int, out: Path) -> dict[str, Any]:
    predictions = learner.learn(*feed.training_labels())
    offers = feed.next_posts(predictions.logits, count, random_share)
    check_sheet(feed, out)  # Extracting may have taken long.
    write_sheet(feed, offers, out)
    if random_share == 1 and (picked := sum(one.drawn != RANDOM for one in offers)):
        note(f"No more posts are left to draw at random, so {picked:,} of these {len(offers):,} were picked.")
    return {"out": str(out), "posts": len(offers), "estimate": estimate(feed, predictions, random_share)}


def write_sheet(feed: Feed, offers: Sequence[Offer], out: Path) -> None:
    """How a post was drawn would sway its label, so that goes into the log and not into the sheet."""
    _write(out, _sheet_columns(feed), [_cells(feed.posts[one.row], out.parent) | {"label": ""} for one in offers])
    if random := [feed.index.digests(feed.posts[one.row]) for one in offers if one.drawn == RANDOM]:
        feed.log.add_sheet(random)


def export_labels(feed: Feed, out: Path) -> int:
    """Every labelled post, as `extract` reads it, with its split and how it was drawn. Returns how many."""
    _check_new(out, "--export", "Name")
    if not (posts := list(map(feed.post, np.flatnonzero(feed.labels != NO_LABEL).tolist()))):
        raise InputError(f"No post of {feed.cache.path} has a label yet. `sarc label --cache FILE` opens the page.")
    table = [_cells(post, out.parent) | {"drawn": post.drawn or "file"} for post in posts]
    optional = [column for column in _OPTIONAL if any(cells[column] for cells in table)]
    _write(out, ["id", "text", "image", *optional, "label", "split", "drawn"], table)
    return len(posts)


def _sheet_columns(feed: Feed) -> list[str]:
    return ["id", "text", "image", *["context"] * any(post.context for post in feed.posts), "label"]


def _check_new(out: Path, flag: str, fix: str) -> None:
    if out.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{flag} must end in one of: {', '.join(_SUFFIXES)}.")
    if out.exists() or out.is_symlink():
        raise InputError(f"{out} exists, and sarc does not write over it. {fix} a new file for {flag}.")


def _is_imported(feed: Feed, sheet: Path) -> bool:
    source = feed.cache.source.data
    if sheet.suffix.lower() not in _SUFFIXES or (source and table_path(source) == sheet.resolve()):
        return False
    try:
        with collected_notes():
            returned = read_returned(feed, sheet, ReadingOptions())
    except InputError:
        return False
    logged = all(row in feed.latest and feed.labels[row] == of for row, of in returned.labels.items())
    return returned.header == _sheet_columns(feed) and bool(returned.labels) and logged


def _cells(post: Post, folder: Path) -> _Written:
    pictures = [str(replace(picture, path=relative_path(picture.path, folder))) for picture in post.pictures]
    turns = post.context.splitlines()[::-1]
    return {
        **{column: getattr(post, field) for column, field in _OPTIONAL.items()},
        **{field: getattr(post, field) for field in ("id", "text", "label", "split")},
        "image": ";".join(pictures),
        "context": turns if turns[1:] else post.context,
    }


def _write(out: Path, columns: Sequence[str], table: Sequence[_Written]) -> None:
    def cell(value: str | int | list[str]) -> str:
        return inert(json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value))

    as_csv = out.suffix.lower() == ".csv"
    encoding = "utf-8-sig" if as_csv else "utf-8"  # Without the mark, Excel garbles emoji.
    with atomic(out) as scratch, scratch.open("w", encoding=encoding, errors="replace", newline="") as file:
        if as_csv:
            csv.writer(file).writerows([columns, *([cell(cells[name]) for name in columns] for cells in table)])
        else:
            file.writelines(json.dumps({name: cells[name] for name in columns}) + "\n" for cells in table)


@dataclass(frozen=True)
class ReturnedSheet:
    header: list[str]
    labels: dict[int, int]  # By row of the cache. NO_LABEL for `skip`.
    blank: int  # How many rows have no label
    exported: dict[int, Offer]  # By row, where the file says how the post was drawn


@dataclass(frozen=True)
class ImportedLabels:
    added: int
    changed: int
    unchanged: int
    skipped: int
    blank: int


def import_labels(feed: Feed, path: Path, reading: ReadingOptions) -> ImportedLabels:
    """All of the file's labels or, if any row is at fault, none."""
    returned = read_returned(feed, path, reading)
    if not returned.labels:
        raise InputError(f"{path} has no labels. Write 1 for sarcastic and 0 for not into its column 'label'.")
    had, answered = feed.labels, feed.latest
    skipped = [row for row, label in returned.labels.items() if label == NO_LABEL]
    new = {row: label for row, label in returned.labels.items() if label not in (NO_LABEL, had[row])}
    skips = [(row, NO_LABEL) for row in skipped if row not in answered and had[row] == NO_LABEL]
    if new or skips:
        # In a file of scored posts, a person has picked what to label.
        random = set() if holds_predictions(returned.header) else _drawn_at_random(feed, returned.labels)
        offers = {row: Offer(row, RANDOM) for row in random} | returned.exported
        feed.answer([(offers.get(row, Offer(row)), label) for row, label in [*new.items(), *skips]])
    changed = sum(bool(had[row] != NO_LABEL) for row in new)
    unchanged = len(returned.labels) - len(new) - len(skipped)
    return ImportedLabels(len(new) - changed, changed, unchanged, len(skipped), returned.blank)


def read_returned(feed: Feed, path: Path, reading: ReadingOptions) -> ReturnedSheet:
    file = open_table(path, reading, labelled=True)
    if "label" not in file.fields:
        raise InputError(f"{path} has no label column; there are: {listed(file.header)}. Give --column label=NAME.")
    matcher, meanings, problems = _Matcher(feed), Labels(reading.positive), []
    labels: dict[int, int] = {}
    places: dict[int, str] = {}
    exported: dict[int, Offer] = {}
    blank = 0
    for line in map(file.by_field, file.rows):
        try:
            if line.problem:
                raise ValueError(line.problem)
            skip = str(line.cells["label"]).strip().lower() == "skip"
            label, row = NO_LABEL if skip else meanings.read(line.cells["label"], line.where), matcher.row(line.cells)
            if label == NO_LABEL and not skip:
                blank += 1
            elif row is None:
                raise ValueError(
                    f"no one post in the cache has this text and the id {quoted(text_of(line.cells, 'id'))}; "
                    "put them back as they were, or empty the label"
                )
            elif labels.setdefault(row, label) != label:
                raise ValueError(f"the same post has another label at {places[row]}; keep one")
            else:
                places[row] = line.where
                if (drawn := drawn_of(line.cells)) or line.cells.get("drawn") == "file":
                    split = split_of(line.cells)
                    exported[row] = Offer(row, drawn, SPLITS.index(split) if split else NO_SPLIT)
        except ValueError as problem:
            problems.append(f"{line.where}: {problem}")
    if problems:
        raise InputError(f"Nothing was taken from {path}. Correct these:\n{listing(problems)}")
    meanings.check(str(path))
    return ReturnedSheet(file.header, labels, blank, exported)


def _drawn_at_random(feed: Feed, answered: Container[int]) -> set[int]:
    """Those of the `answered` rows that were drawn for a sheet, or are next in the random order.

    A few may have been deleted or left blank. With more gaps than that, a person has picked what to label.
    """
    waiting, original, random = feed.waiting()[0].tolist(), feed.duplicates.original, set()
    sheets = ({int(original[row]) for post in sheet for row in feed.index.rows(post)} for sheet in feed.log.sheets)
    for order in (waiting, *([row for row in waiting if row in sheet] for sheet in sheets)):
        missing = 0
        for count, row in enumerate(order, 1):
            if row in answered:
                random.add(row)
            elif (missing := missing + 1) > max(_MOST_MISSING, _MOST_MISSING_SHARE * count):
                break
    return random


class _Matcher:
    """The text decides, since it is what the person read. An id may be rounded, or the number of a row that moved."""

    def __init__(self, feed: Feed) -> None:
        self._posts, self._original = feed.posts, feed.duplicates.original
        self._by_id = {post.id: row for row, post in enumerate(self._posts)}
        self._by_text = defaultdict(list)
        for row, post in enumerate(self._posts):
            self._by_text[post.words()].append(row)

    def row(self, cells: Cells) -> int | None:
        id, saved, names = (text_of(cells, name) for name in ("id", "text", "image"))
        id, text, names = revived(id.strip()), clean_text(revived(saved)), revived(names).strip()
        context = clean_text(context_of(_revived(cells.get("context"))))
        rows = self._by_text.get(text) or self._by_text.get(clean_text(saved)) or self._with_another_text(id, text)
        if names:  # Pictures may have moved or been renamed, which matters only where there is no text to go by.
            rows = [row for row in rows if _shows(self._posts[row], names)] or (rows if text else [])
        if "context" in cells:
            rows = [row for row in rows if clean_text(self._posts[row].context) == context] or rows
        named = [row for row in rows if self._posts[row].id == id]
        rows = named or [row for row in rows if _rounds_to(self._posts[row].id, id)] or (rows if text or names else [])
        return rows[0] if len(set(self._original[rows])) == 1 else None

    def _with_another_text(self, id: str, text: str) -> list[int]:
        """A spreadsheet may have run the text as a formula, or lost its emoji and accents."""
        if (row := self._by_id.get(id)) is not None:
            own = self._posts[row].text
            alike = SequenceMatcher(None, clean_text(own)[:1000], text[:1000], autojunk=False).ratio() >= _ALIKE
            if alike or (LOST_TEXT.fullmatch(text) and inert(own) != own):
                return [row]
        rows = self._by_letters.get(letters, []) if (letters := _letters(text)) else []
        return [row for row in rows if self._posts[row].id == id or _rounds_to(self._posts[row].id, id)]

    @cached_property
    def _by_letters(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = defaultdict(list)
        for text, same in self._by_text.items():
            rows[_letters(text)] += same
        return rows


def _revived(cell: object) -> object:
    return revived(cell) if isinstance(cell, str) else cell


def _letters(text: str) -> str:
    return re.sub("[^a-z0-9]", "", text.lower())


def _shows(post: Post, names: str) -> bool:
    named = [name.strip().replace("\\", "/").rpartition("/")[2] for name in names.split(";")]
    return named == [PurePath(str(picture)).name for picture in post.pictures]


def _rounds_to(id: str, saved: str) -> bool:
    """Whether a spreadsheet that took `id` for a number could have saved it so."""
    if not (id.isascii() and id.isdecimal() and len(id) < 100):
        return False
    if ROUNDED_ID.fullmatch(saved):
        number = Decimal(saved.replace(",", "."))
        return abs(Decimal(id) - number) <= Decimal(10) ** int(number.as_tuple().exponent)
    if not (saved.isascii() and saved.isdecimal() and len(saved) < 100):
        return False
    return abs(int(id) - int(saved)) < 10 ** max(0, len(saved) - _KEPT_DIGITS)
