"""JSON Lines and JSON, in the shapes that people and platforms give them."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.columns import ReadingOptions, listed, plain_name
from sarcasm_pipeline.data.platforms import DELETED, Platform, platform_of, values_at
from sarcasm_pipeline.data.rows import ROWS_LOOKED_AT, Row, Rows, object_row, under_one_header
from sarcasm_pipeline.data.text_files import (
    STANDARD_INPUT,
    RepeatedKey,
    numbered_lines,
    parse_json,
    read_json,
    source_name,
    unpacked_name,
)

_WRAPPERS = ("tweet", "data", "thread", "_source")  # Keys under which platforms and tools put a post
_PAGES = "data data.children items feed posts statuses results ordered_items tweets records"
_REPLIES = ("replies", "comments")
_ON_X_PAGES = frozenset(("includes", "errors", "result_count", "newest_id", "next_token", "matching_rules", "__twarc"))
_NO_LIST = 'does not hold one list of posts. Write it as [{"text": …, "image": …}, …].'


def read_json_lines(path: Path, reading: ReadingOptions) -> Rows:
    """A line holds a post, or a page of them."""

    def rows() -> Iterator[Row]:
        for number, line in numbered_lines(path, reading.encoding):
            try:
                entry = parse_json(line)
            except ValueError as error:
                yield Row(f"line {number}", problem=f"not valid JSON ({getattr(error, 'msg', error)}); correct it")
            else:
                yield from _rows(f"line {number}", entry, reading)

    return _with_header(path, rows)


def read_json_document(path: Path, reading: ReadingOptions) -> Rows:
    document = read_json(path, reading.encoding, assigned=unpacked_name(path).suffix.lower() == ".js")
    entries = _entries(path, document, reading)
    return _with_header(path, lambda: (row for one in entries for row in _rows(*one, reading)))


def _with_header(path: Path, rows: Callable[[], Iterator[Row]]) -> Rows:
    """A file is read twice. On standard input rows are still coming, so the first that has keys gives the header."""
    if path == STANDARD_INPUT:
        coming, top = rows(), []
        for row in islice(coming, ROWS_LOOKED_AT):
            top.append(row)
            if row.cells:
                break
        header, renamed = under_one_header(top, chain(top, coming))
    else:
        header, renamed = under_one_header(rows(), rows())
    if not header and (first := next(renamed, None)) and first.problem:
        advice = " If it is one JSON document, name it .json." * (path.suffix.lower() in (".jsonl", ".ndjson"))
        raise InputError(f"{source_name(path)}, {first.where}: {first.problem}.{advice}")
    return header, renamed


def _entries(path: Path, document: Any, reading: ReadingOptions) -> list[tuple[str, Any]]:
    """Each post of a document, with its place."""
    if isinstance(document, list):
        return [(f"post {number}", entry) for number, entry in enumerate(document, 1)]
    if isinstance(document, RepeatedKey):
        raise InputError(f"{path} has the key {quoted(document.key)} twice. Give each post its own.")
    if not isinstance(document, dict) or not document:
        raise InputError(f"{path} {_NO_LIST}")
    if (by_row := _pandas_rows(document, reading)) is not None:
        return _entries(path, by_row, reading)
    if _is_x_page(document):
        return _entries(path, _joined_x_page(document)["data"], reading)
    if platform_of([document]) and not any(_holds_posts(page, reading) for page in values_at(document, _PAGES)):
        return [("post 1", document)]

    posts = {key for key, value in document.items() if _is_post(value, reading)}
    holders = [key for key, value in document.items() if key not in posts and _holds_posts(value, reading)]
    if len(holders) > 1:
        raise InputError(f"{path} has posts under {listed(holders)}. Put them in one list, or in a file each.")
    if holders and (not posts or isinstance(document[holders[0]], list)):
        if beside := [key for key in document if key in posts]:
            note(f"{path}: reading the posts under {quoted(holders[0])}, and not {listed(beside)}.")
        return _entries(path, document[holders[0]], reading)
    is_wrapped = len(posts) == 1 and posts.issubset(_WRAPPERS)
    if is_wrapped or (not posts and _is_post(document, reading)):
        return [("post 1", document)]

    # Lists of objects are looked for one level down, unless the document may be posts by their ids.
    lists = [key for key, value in document.items() if _objects(value)]
    inner = [value for value in document.values() if isinstance(value, dict) and any(map(_objects, value.values()))]
    keyed = all(isinstance(value, dict) for value in document.values())
    if not posts and not lists and len(inner) == 1 and (len(document) == 1 or not keyed):
        return _entries(path, inner[0], reading)
    if posts or keyed:
        return [(f"post {quoted(key)}", _with_id(entry, key)) for key, entry in document.items()]
    lists = lists or [key for key, value in document.items() if isinstance(value, list)]
    if len(lists) == 1 or "data" in lists:  # Its keys are unknown, and the refusal will list them.
        return _entries(path, document["data" if "data" in lists else lists[0]], reading)
    raise InputError(f"{path} {_NO_LIST}")


def _pandas_rows(document: dict[str, Any], reading: ReadingOptions) -> list[dict[str, Any]] | None:
    """pandas writes a column at a time by default, and with `orient="split"` the names apart from the rows."""
    names, rows = document.get("columns"), document.get("data")
    if (
        isinstance(names, list)
        and isinstance(rows, list)
        and all(isinstance(row, list) and len(row) == len(names) == len(set(map(str, names))) for row in rows)
    ):
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    columns = [dict(enumerate(column)) if isinstance(column, list) else column for column in document.values()]
    if (
        reading.has_content(document)
        and all(type(column) is dict and column.keys() == columns[0].keys() for column in columns)
        and not any(_is_post(value, reading) or _holds_posts(value, reading) for value in document.values())
    ):
        return [{name: column[key] for name, column in zip(document, columns, strict=True)} for key in columns[0]]
    return None


def _is_post(value: Any, reading: ReadingOptions) -> bool:
    if not isinstance(value, dict):
        return False
    cells = _unwrapped(object_row("", dict(value), reading).cells, reading)
    names = (key for key, cell in cells.items() if not isinstance(cell, dict))  # An object is no text.
    return reading.has_content(names) or bool(platform_of([cells]))


def _holds_posts(value: Any, reading: ReadingOptions) -> bool:
    """Whether it is a list of posts, or posts by their ids."""
    if isinstance(value, dict):
        keyed = all(isinstance(one, dict) for one in value.values()) and not _is_post(value, reading)
        value = list(value.values()) if keyed else None
    return isinstance(value, list) and any(_is_post(entry, reading) for entry in value)


def _with_id(entry: Any, key: str) -> Any:
    return {"id": key, **entry} if type(entry) is dict and "id" not in map(plain_name, entry) else entry


def _rows(where: str, entry: Any, reading: ReadingOptions, platform: Platform | None = None) -> Iterator[Row]:
    """The posts of a page, or an entry's one post and the replies in it."""
    row = object_row(where, _joined_x_page(entry) if _is_x_page(entry) else entry, reading)
    if row.problem:
        page = entry if isinstance(entry, list) and _holds_posts(entry, reading) else None
    else:
        page = _page(row.cells, reading)
    if page is not None:
        for number, one in enumerate(page, 1):
            yield from _rows(f"{where}, post {number}" if page[1:] else where, one, reading)
        return
    cells = _unwrapped(row.cells, reading)
    if any(isinstance(value, list | dict) for value in map(cells.get, _REPLIES)):
        platform = platform or platform_of([cells])
    replies: list[Any] = next(filter(_objects, values_at(cells, platform.replies)), []) if platform else []
    if not (platform and replies):
        yield Row(where, cells, row.problem)
        return
    others = {key: value for key, value in cells.items() if not (key in _REPLIES and isinstance(value, list | dict))}
    yield Row(where, others, row.problem)
    text = platform.text_of(cells)
    for number, reply in enumerate(replies, 1):
        for one in _rows(f"{where}, reply {number}", reply, reading, platform):
            yield Row(one.where, {"context": "" if DELETED.fullmatch(text) else text} | one.cells, one.problem)


def _page(cells: dict[str, Any], reading: ReadingOptions) -> list[Any] | None:
    """The posts in one answer of an API. The last page is often empty."""
    pages = [value for value in values_at(cells, f"{_PAGES} comments") if value == [] or _objects(value)]
    if not pages or reading.has_content(cells) or platform_of([cells]):
        return None
    is_last = not any(pages) and not reading.recognised(cells)
    return next((page for page in pages if _holds_posts(page, reading)), [] if is_last else None)


def _unwrapped(cells: dict[str, Any], reading: ReadingOptions) -> dict[str, Any]:
    """The fields under a wrapper, beside the outer ones, where the text is only there."""
    for wrapper in _WRAPPERS:
        if isinstance(cells.get(wrapper), dict):
            inner = object_row("", cells[wrapper], reading)
            outer = {key: value for key, value in cells.items() if key != wrapper}
            is_post = reading.has_content(inner.cells) or platform_of([inner.cells])
            if not inner.problem and is_post and not reading.has_content(outer):
                return outer | inner.cells
    return cells


def _is_x_page(entry: Any) -> bool:
    if type(entry) is not dict or not entry.keys() <= {"data", "meta", *_ON_X_PAGES}:
        return False
    meta = entry.get("meta")
    return not _ON_X_PAGES.isdisjoint([*entry, *(meta if isinstance(meta, dict) else ())])


def _joined_x_page(page: dict[str, Any]) -> dict[str, Any]:
    """X's API v2 sends authors, and the posts that are retweeted or replied to, apart from the posts."""

    def by_id(place: str) -> dict[str, Any]:
        return {str(one.get("id")): one for items in values_at(page, place) for one in _objects(items)}

    tweets, users = by_id("includes.tweets"), by_id("includes.users")

    def joined(post: dict[str, Any]) -> dict[str, Any]:
        referred = [tweets.get(str(one.get("id")), {}) | one for one in _objects(post.get("referenced_tweets"))]
        author = users.get(str(post.get("author_id")))
        return post | {"referenced_tweets": referred} | ({"author": author} if author else {})

    posts = data if isinstance(data := page.get("data", []), list) else [data]
    return {"data": [joined(post) if type(post) is dict and "text" in post else post for post in posts]}


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
