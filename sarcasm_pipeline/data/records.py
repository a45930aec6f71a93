"""Turn rows, with their cells named by field, into posts. A faulty cell raises ValueError with the fix."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sarcasm_pipeline.core.errors import InputError, listing
from sarcasm_pipeline.core.posts import CHOSEN, NO_LABEL, RANDOM, SPLITS, UNLABELLED, Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import in_a_line, quoted
from sarcasm_pipeline.data.columns import plain_name
from sarcasm_pipeline.data.labels import Labels
from sarcasm_pipeline.data.pictures import PictureFolder, pictures_in, without_unfetched
from sarcasm_pipeline.data.platforms import DELETED, ROUNDED_ID
from sarcasm_pipeline.data.rows import Row, as_list, as_text

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
    "": "",
}
_MOST_PROBLEMS = 10_000
_NUMBERED = "or number the posts with --column id="
# What a spreadsheet leaves of a text that it took for a formula
LOST_TEXT = re.compile(r"#NAME\?|#N/A|#(VALUE|REF|ERROR|DIV/0|NUM|NULL|SPILL)!|Err:\d{3}")

_LOST = (
    "Warning: in {source}, a spreadsheet has put an error such as #NAME? in place of the text of {rows}. "
    "Such a post is kept without a text. Type it again, into a cell formatted as text."
)
_DELETED = "In {source}, the text of {rows} was deleted or removed. Such a post is kept without a text."
_REPEATED = "In {source}, an earlier post comes again, with its id, at {rows}. It is taken once."
_NOT_FETCHED = (
    "Warning: in {source}, a picture of {rows} is a web address, which sarc does not fetch. Such a post is kept "
    "without that picture. To use it, download it, and name its folder with --image-dir."
)

Cells = Mapping[str, Any]

_SMALL, _LARGE_SHARE = 3, 0.05  # A group above both is large: too few of that size make up a split.
_GROUPS_OFF = "--column group= turns that off."


def post_of(row: Row, number: int, folder: PictureFolder, source: str) -> Post:
    """The `number`th post of `source`, without its label and split, and without pictures that are addresses."""
    if row.problem:
        raise ValueError(row.problem)
    text = text_of(row.cells, "text")
    pictures, _ = without_unfetched(row.cells.get("image"), folder)
    return Post(
        id=id_of(row.cells, number),
        text="" if LOST_TEXT.fullmatch(text) or DELETED.fullmatch(text) else text,
        pictures=pictures_in(pictures, folder, f"{source}, {row.where}"),
        tags=text_of(row.cells, "image_tags"),
        ocr=text_of(row.cells, "ocr"),
        context=context_of(row.cells.get("context")),
        group=text_of(row.cells, "group").strip(),
    )


def to_posts(source: str, rows: Iterable[Row], folder: PictureFolder, positive: Sequence[str] = ()) -> list[Post]:
    """Every row as a post with its label and split, or an error that lists the rows at fault."""
    labels = Labels(positive)
    by_id: dict[str, Post] = {}
    seen: dict[str, str] = {}  # Id → where it first stands
    problems: list[str] = []
    remarks: dict[str, list[str]] = defaultdict(list)
    stopped = ""
    for number, row in enumerate(rows, 1):
        try:
            post = _labelled(post_of(row, number, folder, source), row, labels)
            if by_id.setdefault(post.id, post) != post:
                raise ValueError(
                    f"the id {quoted(post.id)} is also at {seen[post.id]}; give each post its own, {_NUMBERED}"
                )
        except ValueError as problem:
            problems.append(f"{row.where}: {problem}")
            if len(problems) == _MOST_PROBLEMS:
                stopped = f"\nReading stopped at {row.where}."
                break
        else:
            if post.id in seen:  # Pages of an API overlap, and a post may match two queries.
                remarks[_REPEATED].append(row.where)
                continue
            seen[post.id] = row.where
            if not post.text and (text := text_of(row.cells, "text")):
                remarks[_DELETED if DELETED.fullmatch(text) else _LOST].append(row.where)
            if without_unfetched(row.cells.get("image"), folder)[1]:
                remarks[_NOT_FETCHED].append(row.where)
    posts = list(by_id.values())
    if any(post.split for post in posts if post.label != NO_LABEL):
        advice = "the split is empty; write train, valid or test, or leave it empty for all posts"
        problems += [f"{seen[post.id]}: {advice}" for post in posts if not post.split]
    if len(problems) > 1 and not posts and len({problem.split(": ", 1)[-1] for problem in problems}) == 1:
        problems = [f"{problems[0]}. The same goes for the {len(problems) - 1:,} other rows."]
    if problems:
        raise InputError(f"Correct these in {source}:\n{listing(problems)}{stopped}")
    if not posts:
        raise InputError(f"{source} holds no posts. Add a row for each, under the header.")
    labels.check(source)
    for remark, places in remarks.items():
        note(remark.format(source=source, rows=in_a_line(places, 5)))
    return posts


def id_of(cells: Cells, number: int) -> str:
    """Without a column of ids, a post's id is its `number` among the posts."""
    if "id" not in cells:
        return str(number)
    if not (id := text_of(cells, "id").strip()):
        raise ValueError("the id is empty; give each post its own")
    if ROUNDED_ID.fullmatch(id):
        raise ValueError(
            f"a spreadsheet rounded the id to {id}; take the ids again, into a column formatted as text, {_NUMBERED}"
        )
    return id


def text_of(cells: Cells, name: str) -> str:
    value = cells.get(name)
    if name == "image_tags" and isinstance(value, list | tuple):
        value = " ".join(as_text(tag, name) for tag in value)
    return as_text(value, name)


def split_of(cells: Cells) -> str:
    if plain_name(split := text_of(cells, "split")) not in _SPLITS:
        raise ValueError(f"the split is {quoted(split)}; write train, valid or test")
    return _SPLITS[plain_name(split)]


def drawn_of(cells: Cells) -> str:
    """Any other word leaves it unknown, since a column of that name may mean something else."""
    return how if (how := plain_name(cells.get("drawn"))) in (RANDOM, CHOSEN) else ""


def context_of(cell: Any) -> str:
    """A text, or a thread with its oldest post first, as `Post.context` holds it."""
    turns = (turn.get("text", turn) if isinstance(turn, Mapping) else turn for turn in reversed(as_list(cell)))
    lines = (" ".join(as_text(turn, "context").splitlines()) for turn in turns)
    return as_text("\n".join(filter(str.strip, lines)), "context")


def _labelled(post: Post, row: Row, labels: Labels) -> Post:
    """A picture that can be found again in its Parquet file is not kept in memory."""
    pictures = tuple(replace(one, data=b"") if one.data and one.row >= 0 else one for one in post.pictures)
    if (label := labels.read(row.cells.get("label"), row.where)) == NO_LABEL:
        return replace(post, label=label, split=UNLABELLED, pictures=pictures)
    return replace(post, label=label, split=split_of(row.cells), pictures=pictures, drawn=drawn_of(row.cells))


def without_odd_group(row: Row) -> Row:
    """Many files have a column `group` that means something else.

    A list or an object names no group, and is no fault in a column that nobody asked for.
    """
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
        note(f"Warning: {values}. A group stays in one split, so a split may be left empty. {_GROUPS_OFF}")
    elif not named:
        note(f"Posts with the same {quoted(column)} are taken to be related, and to belong in one split. {_GROUPS_OFF}")
    if parted := _parted(posts):
        note(
            f"Warning: the splits in {source} part {len(parted):,} of its {len(sizes):,} groups, such as "
            f"{quoted(parted[0])}. `sarc eval` leaves out a post whose relative a model has learnt. "
            "Give each group one split, or let sarc deal them with --column split=."
        )
    return posts


def _parted(posts: Sequence[Post]) -> list[str]:
    splits = defaultdict(set)
    for post in posts:
        if post.group and post.split in SPLITS:
            splits[post.group].add(post.split)
    return [group for group, of in splits.items() if len(of) > 1]
