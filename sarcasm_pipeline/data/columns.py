"""Which of a file's columns holds which part of a post, and which files sarc has written itself."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.core.wording import in_a_line, quoted
from sarcasm_pipeline.data.platforms import platform_of
from sarcasm_pipeline.data.text_files import MAX_DEPTH, UTF8

# In the benchmarks this is both the post's id and its picture's name, so it stands in for either.
_IMAGE_ID = "image_id"
# Each field's other names, in ranks. A column with the field's own name wins, and then the earlier rank.
FIELDS = {
    "id": ("post_id tweet_id status_id uid", _IMAGE_ID, "id_str"),
    "text": (
        "tweet caption post content message body sentence full_text tweet_text",
        "review_text review_body",
    ),
    "image": (
        "picture photo img file_name filename image_path img_path image_file image_name",
        _IMAGE_ID,
        "images pictures image_paths",
    ),
    "context": ("parent_comment parent_text",),
    "label": (
        "is_sarcastic sarcastic sarcasm is_sarcasm target class",
        "labels is_ironic ironic irony",
        "verdict annotation",
    ),
    "split": ("set subset partition",),
    "image_tags": (),
    "ocr": (),
    "group": (),
    "drawn": (),
    "date": (
        "created_at createdat created_utc published_at publishedat posted_at tweet_created post_date date_created",
        "datetime date_time timestamp created published posted",
    ),
}
CONTENT = frozenset(("text", "image", "ocr"))  # A table of posts has one of these, as does one for --ocr.

# What `predict` writes first. A user's column with one of these names follows with `input_` before it.
OWN_COLUMNS = ("id", "probability", "label", "notes", "error")

_WORDS = re.compile(r"[^\W\d_]\W*\s\W*[^\W\d_]|[^\x00-\x7f]")
_NOT_PROSE = re.compile(r"\w+://\S*|[\d\W_TZ]*|.*[+-]\d{4} \d{4}")  # Addresses, numbers and dates
_ABSENT = object()


class NoContent(InputError):
    """No column holds a text or a picture."""


def plain_name(name: object) -> str:
    """`Image Tags ` and `image-tags` are both `image_tags`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().lower())


def listed(names: Iterable[object]) -> str:
    return in_a_line(list(map(quoted, names)))


@dataclass(frozen=True)
class ReadingOptions:
    """What the user has said about a file."""

    columns: Mapping[str, str] = field(default_factory=dict)  # Field → column; an empty name means none.
    encoding: str = UTF8
    positive: Sequence[str] = ()  # The labels that mean sarcastic. With any, all others mean not.
    header: bool = True  # Without one, columns are named by their number, from 1.

    def __post_init__(self) -> None:
        for name in self.columns:
            if name not in FIELDS:
                raise unknown("field in --column", name, FIELDS)
        # From Python, a column's number or a label may come as it is, and a single label without a list.
        positive = [self.positive] if isinstance(self.positive, str | int | float) else self.positive
        object.__setattr__(self, "positive", tuple(map(str, positive)))
        object.__setattr__(self, "columns", {k: "" if v is None else str(v) for k, v in self.columns.items()})
        if not all(value.strip() for value in self.positive):
            raise InputError("--positive needs a value: an empty label marks a post that has none.")

    def recognised(self, names: Iterable[object]) -> set[str]:
        """The fields that columns of these names would fill."""
        plain = set(map(plain_name, names))
        return {name for name, ranks in self._ranks.items() if any(plain & rank for rank in ranks)}

    def field_of(self, name: object) -> str | None:
        return next((field for field in FIELDS if field in self.recognised([name])), None)

    def has_content(self, names: Iterable[object]) -> bool:
        """Whether these could be the names of a post's parts."""
        keys = dict.fromkeys(map(str, names))
        return not CONTENT.isdisjoint(self.recognised(keys)) or bool(platform_of([keys]))

    def nested_cells(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """The values of the columns that `--column` names with dots, such as `text.reply`, where `cells` has them."""
        found = {name: _at(cells, plain_name(name)) for name in self.columns.values() if "." in name}
        return {name: value for name, value in found.items() if value is not _ABSENT}

    def match(self, header: Sequence[str], wanted: Collection[str] = FIELDS) -> dict[str, str]:
        """Field → the name in `header`, for the fields that it has of those that are `wanted` or were named."""
        plain = {column: plain_name(column) for column in header}
        matched = {}
        for name, ranks in self._ranks.items():
            if name not in wanted and name not in self.columns:
                continue
            found = next(filter(None, ([c for c in header if plain[c] in rank] for rank in ranks)), [])
            if len(found) > 1 and name == "group" and name not in self.columns:
                continue
            if len(found) > 1 and name != "date":  # Any of a post's dates will do.
                raise InputError(
                    f"The columns {listed(found[:-1])} and {quoted(found[-1])} could each be the {name}. "
                    f"Rename one, or choose with --column {name}=NAME."
                )
            if found:
                matched[name] = found[0]
            elif asked := self.columns.get(name):
                raise InputError(
                    f"Unknown column for the {name}: {quoted(asked)}.{self._guess(asked, header)} "
                    f"There are: {listed(header)}."
                )
        if not self.header and list(header) == ["1"] and not matched:
            return {"text": "1"}
        if not matched.keys() & {"text", "image"}:
            advice = (
                "Name one with --column text=NAME, or start the file with a header such as `id,text,image,label`. "
                "If these are a post's own words, give --no-header."
                if self.header
                else "Name one by its number, as in --column text=2."
            )
            raise NoContent(f"No column holds a text or a picture; there are: {listed(header)}. {advice}")
        return matched

    def _guess(self, asked: str, header: Sequence[str]) -> str:
        if asked.isdecimal() and self.header:
            return " Columns go by their number only with --no-header."
        by_plain_name = {plain_name(column): column for column in header}
        close = get_close_matches(plain_name(asked), by_plain_name, n=2)
        return f" Did you mean {' or '.join(quoted(by_plain_name[one]) for one in close)}?" if close else ""

    @cached_property
    def _ranks(self) -> dict[str, list[set[str]]]:
        """For each field, the plain names that fill it, the best first."""
        taken = {plain_name(column) for column in self.columns.values()}
        return {
            name: [{plain_name(self.columns[name])} - {""}]
            if name in self.columns
            else [set(rank.split()) - (taken - {_IMAGE_ID}) for rank in (name, *others)]
            for name, others in FIELDS.items()
        }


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


def looks_like_text(value: Any) -> bool:
    return isinstance(value, str) and not _NOT_PROSE.fullmatch(value[:300])


def text_places(posts: Iterable[Mapping[str, Any]]) -> list[str]:
    """The nested fields that hold text, as `--column` names them. Those with the most words come first."""
    sizes: dict[str, int] = {}

    def look(value: Any, steps: tuple[str, ...]) -> None:
        if isinstance(value, Mapping | list) and len(steps) < MAX_DEPTH:
            for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value[:1]):
                look(inner, (*steps, str(key)))
        elif len(steps) > 1 and looks_like_text(value):
            sizes[".".join(steps)] = sizes.get(".".join(steps), 0) + len(_WORDS.findall(value[:300]))

    for post in posts:
        look(post, ())
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
    return [place for place in ranked if sizes[place]] or ranked


def holds_predictions(header: Sequence[str]) -> bool:
    """Also where columns have since been moved or added, or some deleted."""
    names = list(map(plain_name, header))
    own = tuple(name for name in names if name in OWN_COLUMNS)
    return (
        {"probability", "notes", "error"} <= set(own)
        or tuple(names[:3]) == OWN_COLUMNS[:3]
        or tuple(names[:4]) == ("id", "label", "notes", "error")
        or ("input_label" in names and not {"label", "probability"}.isdisjoint(own))
    )


def holds_exported_labels(header: Sequence[str]) -> bool:
    """Whether `label --export` wrote it."""
    return list(header[-3:]) == ["label", "split", "drawn"]


def refuse_as_truth(source: str, header: Sequence[str]) -> InputError:
    others = [name for name in header if plain_name(name) != "label"]
    likely = [name for name in others if "label" in ReadingOptions().recognised([name.removeprefix("input_")])]
    again = ""
    if "input_probability" in map(plain_name, header):
        likely = [name for name in likely if not plain_name(name).endswith("input_label")]
        again = " It was scored more than once, so a column that ends in 'input_label' holds predictions too."
    return InputError(
        f"{source} was written by `sarc predict`, so its column 'label' holds sarc's own predictions.{again} "
        "Say which column holds the true labels with --column label=NAME"
        f"{f', such as {listed(likely)}' if likely else ''}. "
        "If you have corrected the predictions, give --column label=label, and for no labels --column label=."
    )
