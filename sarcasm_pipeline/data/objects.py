"""Posts that come as objects with keys, from JSON or from Python. Their header is every key that occurs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.columns import ReadingOptions, plain_name
from sarcasm_pipeline.data.rows import Row, Rows
from sarcasm_pipeline.data.text_files import MAX_DEPTH, TOO_DEEP, RepeatedKey

_ABSENT = object()
_CONTAINERS = (dict, list, tuple)


def object_row(where: str, entry: Any, reading: ReadingOptions) -> Row:
    if not isinstance(entry, Mapping):
        return Row(where, problem='write one post as {"text": …, "image": …}')
    if isinstance(entry, RepeatedKey):
        return Row(where, dict(entry), f"the key {quoted(entry.key)} is given twice; keep one")
    if _too_deep(entry):
        return Row(where, problem=f"{TOO_DEEP}; leave that field out")
    cells = {str(key): value for key, value in entry.items()}
    if len(set(map(plain_name, cells))) < len(entry):
        return Row(where, problem="two keys differ only in case or spacing; rename one")
    return Row(where, cells | _nested_cells(cells, reading))


def under_one_header(rows: Callable[[], Iterator[Row]]) -> Rows:
    """Two passes. A key is spelt as it first was, so `Text` on one line is the `text` of another."""
    spellings: dict[str, str] = {}
    header: dict[str, str] = {}
    for key in (key for row in rows() for key in row.cells if key not in spellings):
        spellings[key] = header.setdefault(plain_name(key), key)
    renamed = (Row(r.where, {spellings.get(k, k): value for k, value in r.cells.items()}, r.problem) for r in rows())
    return list(header.values()), renamed


def with_nested(header: list[str], rows: Callable[[], Iterator[Row]], reading: ReadingOptions) -> Rows:
    """For a table whose header is known: add the nested fields that `--column` names, if any row has them."""
    dotted = dict.fromkeys(name for name in reading.columns.values() if "." in name)
    new = [name for name in dotted if plain_name(name) not in map(plain_name, header)]
    found = [name for name in new if any(name in _nested_cells(row.cells, reading) for row in rows())]
    return [*header, *found], (Row(row.where, row.cells | _nested_cells(row.cells, reading)) for row in rows())


def _nested_cells(cells: Mapping[str, Any], reading: ReadingOptions) -> dict[str, Any]:
    """The values of the columns that `--column` names with dots, such as `text.reply`, where `cells` has them."""
    found = {name: _at(cells, plain_name(name)) for name in reading.columns.values() if "." in name}
    return {name: value for name, value in found.items() if value is not _ABSENT}


def _at(value: Any, path: str) -> Any:
    """A key may hold dots itself. In a list, a number picks an item from 0, and a name is looked up in every item."""
    if not path:
        return value
    if isinstance(value, Mapping):
        inner = ((one, plain_name(key)) for key, one in value.items())
        found = (_at(one, path[len(key) + 1 :]) for one, key in inner if f"{path}.".startswith(f"{key}."))
        return next((one for one in found if one is not _ABSENT), _ABSENT)
    if isinstance(value, list | tuple):
        step, _, rest = path.partition(".")
        if step.isdecimal():
            return _at(value[int(step)], rest) if int(step) < len(value) else _ABSENT
        each = [one for item in value if (one := _at(item, path)) is not _ABSENT]
        return [item for one in each for item in (one if isinstance(one, list) else [one])] if each else _ABSENT
    return _ABSENT


def _too_deep(entry: Mapping[str, Any]) -> bool:
    level: list[Any] = [entry]
    for _ in range(MAX_DEPTH):
        inside = (item for one in level for item in (one if isinstance(one, list | tuple) else one.values()))
        if not (level := list({id(item): item for item in inside if isinstance(item, _CONTAINERS)}.values())):
            return False
    return True
