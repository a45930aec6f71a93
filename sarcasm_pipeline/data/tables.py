"""A user's own posts, in any of the forms that people have them."""

import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import NO_LABEL, Dataset, Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import command_line, quoted, revived
from sarcasm_pipeline.data.columns import (
    FIELDS,
    NoContent,
    ReadingOptions,
    holds_exported_labels,
    holds_predictions,
    listed,
    looks_like_text,
    plain_name,
    refuse_as_truth,
    text_places,
)
from sarcasm_pipeline.data.delimited import read_delimited
from sarcasm_pipeline.data.json_files import read_json_document, read_json_lines
from sarcasm_pipeline.data.memory import IN_MEMORY, Table, read_in_memory
from sarcasm_pipeline.data.pictures import (
    PICTURE_SUFFIXES,
    NotFetched,
    PictureFolder,
    looks_like_pictures,
    without_unfetched,
)
from sarcasm_pipeline.data.platforms import DELETED, Platform, exact_id, first, is_filled, platform_of, starts
from sarcasm_pipeline.data.records import Cells, post_of, to_posts, with_checked_groups, without_odd_group
from sarcasm_pipeline.data.rows import CUT_SHORT, NO_TEXT, NOT_FETCHED, ROWS_LOOKED_AT, Row, Rows
from sarcasm_pipeline.data.text_files import (
    MAX_UNPACKED,
    PACKED,
    STANDARD_INPUT,
    checked_size,
    is_json_lines,
    source_name,
    unpacked_name,
)


def _read_spreadsheet(path: Path, reading: ReadingOptions) -> Rows:
    from sarcasm_pipeline.data.spreadsheet import read_spreadsheet  # Importing openpyxl is slow.

    return read_spreadsheet(path, reading)


def _read_parquet(path: Path, reading: ReadingOptions) -> Rows:
    from sarcasm_pipeline.data.parquet import read_parquet  # So is pyarrow.

    return read_parquet(path, reading)


_GRIDS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm"), _read_spreadsheet),
}
READERS = {
    **_GRIDS,
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
    **dict.fromkeys((".json", ".js"), read_json_document),
    ".parquet": _read_parquet,
}
SUFFIXES = (*READERS, *PACKED)
UNNAMED = "posts"  # The dataset of a table in memory
_IN_A_FOLDER = ("metadata.jsonl", "metadata.csv", "metadata.parquet")


@dataclass(frozen=True)
class PostFile:
    path: Path | None  # None for a table in memory and for standard input
    header: list[str]
    fields: dict[str, str]  # Field → its column
    rows: Iterator[Row]
    folder: PictureFolder
    source: str  # Its name in messages
    platform: Platform | None = None
    streamed: ReadingOptions | None = None  # For standard input, where a row may have parts that the first lacked

    @property
    def image_dir(self) -> Path:
        """Where picture paths count from."""
        return self.folder.root

    def by_field(self, row: Row, ignore: Container[str] = ()) -> Row:
        fields = self.fields
        if self.streamed:
            late = {key: self.streamed.field_of(key) for key in row.cells if key not in self.header}
            fields = {name: key for key, name in late.items() if name} | fields
        cells = {name: row.cells.get(column) for name, column in fields.items() if name not in ignore}
        return Row(row.where, cells, row.problem)

    def post(self, row: Row, number: int, ignore: Container[str] = ()) -> Post:
        """The `number`th of `rows`, from 1, without a label and without the fields in `ignore`.

        A faulty row raises ValueError with the fix.
        """
        post = post_of(self.by_field(row, ignore), number, self.folder, self.source)
        if not (post.text.strip() or post.pictures or post.ocr or post.tags) and NOT_FETCHED in self.notes(row, ignore):
            raise NotFetched
        return post

    def notes(self, row: Row, ignore: Container[str] = ()) -> list[str]:
        """What the file lacks of a row's post. With `NO_TEXT`, nothing is left of it to score."""
        cells = self.by_field(row, ignore).cells
        text = "" if cells.get("text") is None else str(cells["text"]).strip()
        with suppress(ValueError):  # `post` says what is wrong with the row.
            pictures, unfetched = without_unfetched(cells.get("image"), self.folder)
            gone = DELETED.fullmatch(text) or (self.platform and not text)
            if gone and not (row.problem or pictures or cells.get("ocr") or cells.get("image_tags")):
                return [NO_TEXT]
            cut = self.platform and self.platform.cut and re.search(self.platform.cut, text)
            return [CUT_SHORT] * bool(cut) + [NOT_FETCHED] * unfetched
        return []


def table_path(data: Path | Table) -> Path | None:
    """`data` if it is a file, or the metadata file of a folder of pictures."""
    paths = [data, *(data / name for name in _IN_A_FOLDER)] if isinstance(data, Path) else []
    return next((path for path in paths if path.is_file()), None)


def dataset_name(data: Path) -> str:
    return data.resolve().name if data.is_dir() else unpacked_name(data).stem


def check_image_dir(image_dir: Path | None) -> None:
    if image_dir and not image_dir.is_dir():
        raise InputError(f"--image-dir {image_dir} is not a folder. Check the path.")


def open_table(
    data: Path | Table, reading: ReadingOptions, image_dir: Path | None = None, labelled: bool = False
) -> PostFile:
    """A label's column, and those that go with it, are looked for only if the posts are to be `labelled`.

    The path `-` is JSON Lines on standard input, of which no line is waited for before its row is asked for.
    """
    check_image_dir(image_dir)
    streamed = isinstance(data, Path) and data == STANDARD_INPUT
    if path := data if streamed else table_path(data):
        source = source_name(path)
        header, rows = read_rows(path, reading)
    elif isinstance(data, Path):
        return _open_pictures(data)
    else:
        source = IN_MEMORY
        _refuse_no_header(source, reading)
        header, rows = read_in_memory(data, reading)
    if not header:
        raise InputError(f"{source} holds no posts. Add a row for each, under a header such as `id,text,image,label`.")
    top = list(islice(rows, 1 if streamed else ROWS_LOOKED_AT))
    rows = chain(top, rows)
    sample = [dict.fromkeys(header) | row.cells for row in top]
    # In sarc's own predictions, the whole text is already in its column.
    platform = None if holds_predictions(header) else platform_of(sample)
    if platform:
        header, rows = _in_plain_columns(platform, header, rows, reading, source)
    fields = _fields(source, header, sample, reading, labelled, platform)
    _note_columns(source, header, sample, fields, reading)
    root = image_dir or (path.parent if path else Path())
    folder = PictureFolder(root.resolve(), searched=bool(image_dir))
    return PostFile(
        None if streamed else path, header, fields, rows, folder, source, platform, reading if streamed else None
    )


def _open_pictures(folder: Path) -> PostFile:
    """Each picture in it, or below it, is a post whose id is its path from there."""
    if not folder.is_dir():
        raise InputError(f"{folder} is neither a file nor a folder. Check the path.")
    names: list[str] = []
    for parent, below, files in os.walk(folder):
        below[:] = sorted(name for name in below if not name.startswith("."))
        names += [Path(parent, name).relative_to(folder).as_posix() for name in sorted(files) if name[0] != "."]
    pictures = [name for name in names if name.lower().endswith(PICTURE_SUFFIXES)]
    others = [name for name in names if not name.lower().endswith(PICTURE_SUFFIXES)]
    if not pictures:
        advice = f" To read a file in it, name it: there are {listed(others)}." if others else ""
        raise InputError(f"{folder} holds no pictures and no {_IN_A_FOLDER[0]}.{advice}")
    if others:
        note(f"Each picture in {folder} is a post. These are not pictures, and are not read: {listed(others)}.")
    rows = (Row(quoted(name), {"id": name, "image": name}) for name in pictures)
    fields = {"id": "id", "image": "image"}
    return PostFile(folder, list(fields), fields, rows, PictureFolder(folder.resolve()), str(folder))


def _in_plain_columns(
    platform: Platform, header: list[str], rows: Iterator[Row], reading: ReadingOptions, source: str
) -> Rows:
    """Give the parts of a platform's posts the columns of their own names, but for those that the user has named.

    The text and the id replace what such a column holds, and the others only fill its gaps.
    """
    spelt = {plain_name(column): column for column in header}
    named = {*reading.columns, *map(plain_name, reading.columns.values())}
    places = {name: where for name, where in platform.places(header).items() if name not in named}
    columns = {name: spelt.get(name, name) for name in places}
    named_text = spelt.get(plain_name(reading.columns.get("text", "")))
    if "text" in places:
        holders = dict.fromkeys(key for key, _ in starts(tuple(header), places["text"]))
        note(
            f"{source} has the fields of an export of {platform.name}, so a post's whole text is taken from "
            f"{listed(holders)}. --column text=NAME changes that."
        )

    def value(name: str, row: Row) -> Any:
        own = row.cells.get(columns[name])
        if name == "text":
            return platform.text_of(row.cells) or own
        if name == "id":
            return exact_id(row.cells, places[name]) or first(row.cells, places[name]) or row.where
        if is_filled(own) or isinstance(own, list):
            return own
        return (platform.words if name == "context" else first)(row.cells, places[name]) or own

    def plain(row: Row) -> Row:
        cells = row.cells | {column: value(name, row) for name, column in columns.items()}
        if named_text and isinstance(cells.get(named_text), str) and not platform.markup:
            cells[named_text] = platform.decode(cells[named_text])
        return Row(row.where, cells, row.problem)

    return [*(column for column in columns.values() if column not in header), *header], map(plain, rows)


def _fields(
    source: str,
    header: list[str],
    sample: Sequence[Cells],
    reading: ReadingOptions,
    labelled: bool,
    platform: Platform | None,
) -> dict[str, str]:
    """`sample` has the cells of the first rows."""
    unrelated = set(platform.unrelated.split() if platform else ()) - set(map(plain_name, reading.columns.values()))
    wanted = FIELDS.keys() - (() if labelled else ("label", "split", "group", "drawn"))
    try:
        fields = reading.match([column for column in header if plain_name(column) not in unrelated], wanted)
        texts = [cells.get(fields.get("text", "")) for cells in sample]
        if "text" not in reading.columns and texts and all(isinstance(text, Mapping) for text in texts):
            raise NoContent(f"The column {quoted(fields['text'])} holds fields, and not a text.")
    except InputError as error:
        if isinstance(error, NoContent) and (nested := text_places(sample)):
            raise InputError(
                f"{source}: No column holds a text or a picture; there are: {listed(header)}. These nested fields "
                f"hold text: {listed(nested[:5])}. Name one, as in {command_line('--column', f'text={nested[0]}')}."
            ) from error
        raise InputError(f"{source}: {error}") from error
    if "label" not in reading.columns and plain_name(fields.get("label")) == "label" and holds_predictions(header):
        raise refuse_as_truth(source, header)
    guessed = "context" in fields and "context" not in reading.columns
    if guessed and not all(_is_context(cells.get(fields["context"])) for cells in sample):
        note(f"{quoted(fields.pop('context'))} holds neither texts nor threads, and is not read as the context.")
    return fields


def _note_columns(
    source: str, header: list[str], sample: Sequence[Cells], fields: Mapping[str, str], reading: ReadingOptions
) -> None:
    """Say which columns are read under another name, and which others might be meant."""
    expected = {"date", *reading.columns}
    renamed = {name: column for name, column in fields.items() if name not in (plain_name(column), *expected)}
    if others := [f"the {name} from {quoted(column)}" for name, column in renamed.items()]:
        note(f"Reading {', '.join(others)}. --column FIELD=NAME changes that.")
    unused = [c for c in header if c not in fields.values() and not reading.recognised([c]) & {"label", "split"}]
    for name, fits in (("text", looks_like_text), ("image", looks_like_pictures)):
        if name in fields or name in reading.columns or "image_tags" in fields:
            continue
        if likely := [column for column in unused if any(fits(cells.get(column)) for cells in sample)]:
            note(f"{source} has no {name} column. If it is one of {listed(likely)}, name it with --column {name}=NAME.")


def _is_context(cell: object) -> bool:
    turns = cell if isinstance(cell, list | tuple) else [cell]
    return all("text" in turn for turn in turns if isinstance(turn, Mapping))


def read_table(
    data: Path | Table, reading: ReadingOptions, image_dir: Path | None = None, name: str = UNNAMED
) -> Dataset:
    """A labelled post's split is empty if the table gives none. `name` is for a table in memory."""
    if isinstance(data, Path):
        name = dataset_name(data)
    elif not name.strip(". ") or any(mark in name for mark in "/\\\0"):
        raise InputError(f"The name {quoted(name)} cannot be a file's. Give one such as {UNNAMED!r}.")
    file = open_table(data, reading, image_dir, labelled=True)
    if reading.positive and "label" not in file.fields:
        raise InputError(
            f"--positive needs labels, and {file.source} has no label column; there are: {listed(file.header)}. "
            "Name it with --column label=NAME."
        )
    named = "group" in reading.columns
    rows = map(file.by_field, file.rows)
    posts = to_posts(file.source, rows if named else map(without_odd_group, rows), file.folder, reading.positive)
    posts = with_checked_groups(posts, file.source, file.fields.get("group", ""), named)
    unlabelled = sum(post.label == NO_LABEL for post in posts)
    if unlabelled == len(posts):
        lacks = "only empty labels" if "label" in file.fields else "no label column"
        unused = [column for column in file.header if column not in file.fields.values()]
        choice = f"; the unused ones are: {listed(unused)}" if unused else ""
        note(
            f"{file.source} has {lacks} for its {unlabelled:,} posts. Your answers in `sarc label` are kept beside "
            f"the cache, and count all the same. If the file has labels, name them with --column label=NAME{choice}."
        )
    elif unlabelled:
        note(f"Unlabelled posts: {unlabelled:,} of {len(posts):,}. They are encoded, and left out of training.")
    return Dataset(name, posts)


def read_rows(path: Path, reading: ReadingOptions) -> Rows:
    """A file's header and rows, by the reader for its form."""
    if path != STANDARD_INPUT:
        checked_size(path, MAX_UNPACKED)
    suffix = _suffix(path, reading)
    if suffix not in READERS:
        raise InputError(f"sarc does not read {path.name}. Save the posts as one of: {', '.join(SUFFIXES)}.")
    if suffix not in _GRIDS:
        _refuse_no_header(str(path), reading)
    header, rows = READERS[suffix](path, reading)
    ours = holds_predictions(header) or holds_exported_labels(header)
    return _without_apostrophes(header, rows) if suffix in _GRIDS and ours else (header, rows)


def _refuse_no_header(source: str, reading: ReadingOptions) -> None:
    if not reading.header:
        raise InputError(f"--no-header is for {', '.join(_GRIDS)}. Leave it out: {source} names its fields.")


def _suffix(path: Path, reading: ReadingOptions) -> str:
    """That of its form. Scrapers call JSON Lines .json or .txt, and Pushshift's dumps are named as RC_2020-01.zst."""
    if path == STANDARD_INPUT:
        return ".jsonl"
    suffix = unpacked_name(path).suffix.lower()
    if path.suffix.lower() in PACKED:
        if suffix in (".xlsx", ".xlsm", ".parquet", ".tar"):
            raise InputError(f"sarc unpacks only CSV and JSON. Unpack {path.name} yourself.")
        suffix = suffix if suffix in READERS else ".json"
    if suffix in (".json", ".txt") and reading.header and is_json_lines(path, reading.encoding):
        return ".jsonl"
    return suffix


def _without_apostrophes(header: list[str], rows: Iterator[Row]) -> Rows:
    """Take off those that kept a spreadsheet from running a text as a formula."""

    def cell(value: Any) -> Any:
        return revived(value) if isinstance(value, str) else value

    plain = (Row(row.where, {revived(k): cell(v) for k, v in row.cells.items()}, row.problem) for row in rows)
    return list(map(revived, header)), plain
