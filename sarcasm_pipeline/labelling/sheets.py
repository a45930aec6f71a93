"""Write posts out: the next ones for a spreadsheet, or the labelled ones."""

import csv
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import atomic, relative_path
from sarcasm_pipeline.core.posts import NO_LABEL, SPLITS, Post
from sarcasm_pipeline.core.progress import collected_notes
from sarcasm_pipeline.core.wording import inert
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.tables import table_path
from sarcasm_pipeline.labelling.ledger import Ledger
from sarcasm_pipeline.labelling.returned import read_returned
from sarcasm_pipeline.store.answers import IN_FILE

Cells = dict[str, str | int | list[str]]

_SUFFIXES = (".csv", ".jsonl")
_OPTIONAL = {"context": "context", "image_tags": "tags", "ocr": "ocr", "group": "group"}  # Column → field


def check_sheet(ledger: Ledger, out: Path) -> None:
    """The last round's sheet may be replaced once its labels are in the log. No other file is."""
    if not (out.is_file() and _spent(ledger, out)):
        _check_new(out, "--out", "If it is a sheet with new labels, take them in with --import first. Or name")


def write_sheet(ledger: Ledger, rows: Sequence[int], out: Path) -> None:
    columns = _sheet_columns(ledger)
    _write(out, columns, [_cells(ledger.posts[row], out.parent) | {"label": ""} for row in rows])


def export_labels(ledger: Ledger, out: Path) -> int:
    """Every labelled post, as `extract` reads it, with its split and how it was drawn. Returns how many."""
    _check_new(out, "--export", "Name")
    latest = ledger.answered.latest
    if not len(rows := np.flatnonzero(ledger.labels != NO_LABEL).tolist()):
        raise InputError(f"No post of {ledger.cache.path} has a label yet. `sarc label --cache FILE` opens the page.")
    drawn = (latest[row].drawn if row in latest else IN_FILE for row in rows)
    posts = (
        replace(ledger.posts[row], label=int(ledger.labels[row]), split=SPLITS[ledger.splits[row]]) for row in rows
    )
    table = [_cells(post, out.parent) | {"drawn": how} for post, how in zip(posts, drawn, strict=True)]
    optional = [column for column in _OPTIONAL if any(cells[column] for cells in table)]
    _write(out, ["id", "text", "image", *optional, "label", "split", "drawn"], table)
    return len(rows)


def _sheet_columns(ledger: Ledger) -> list[str]:
    return ["id", "text", "image", *["context"] * any(post.context for post in ledger.posts), "label"]


def _check_new(out: Path, flag: str, fix: str) -> None:
    if out.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{flag} must end in one of: {', '.join(_SUFFIXES)}.")
    if out.exists() or out.is_symlink():
        raise InputError(f"{out} exists, and sarc does not write over it. {fix} a new file for {flag}.")


def _spent(ledger: Ledger, sheet: Path) -> bool:
    source = ledger.cache.origin.get("--data")
    if sheet.suffix.lower() not in _SUFFIXES or (source and table_path(Path(source)) == sheet.resolve()):
        return False
    try:
        with collected_notes():
            returned = read_returned(ledger, sheet, ReadingOptions())
    except InputError:
        return False
    logged = all(row in ledger.answered.latest and ledger.labels[row] == of for row, of in returned.labels.items())
    return returned.header == _sheet_columns(ledger) and bool(returned.labels) and logged


def _cells(post: Post, folder: Path) -> Cells:
    pictures = [str(replace(picture, path=relative_path(picture.path, folder))) for picture in post.pictures]
    turns = post.context.splitlines()[::-1]
    return {
        **{column: getattr(post, field) for column, field in _OPTIONAL.items()},
        **{field: getattr(post, field) for field in ("id", "text", "label", "split")},
        "image": ";".join(pictures),
        "context": turns if turns[1:] else post.context,
    }


def _write(out: Path, columns: Sequence[str], table: Sequence[Cells]) -> None:
    def cell(value: str | int | list[str]) -> str:
        return inert(json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value))

    as_csv = out.suffix.lower() == ".csv"
    encoding = "utf-8-sig" if as_csv else "utf-8"  # Without the mark, Excel garbles emoji.
    with atomic(out) as scratch, scratch.open("w", encoding=encoding, errors="replace", newline="") as file:
        if as_csv:
            csv.writer(file).writerows([columns, *([cell(cells[name]) for name in columns] for cells in table)])
        else:
            file.writelines(json.dumps({name: cells[name] for name in columns}) + "\n" for cells in table)
