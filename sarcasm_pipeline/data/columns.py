"""Which of a file's columns holds which part of a post."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.data.text_files import UTF8

# A column with a field's own name wins over the field's usual other names.
FIELDS = {
    "id": ("post_id", "tweet_id", "status_id", "uid"),
    "text": ("tweet", "caption", "post", "content", "message", "body", "sentence", "full_text", "tweet_text"),
    "image": ("picture", "photo", "img", "file_name", "filename", "image_path", "img_path", "image_file", "image_name"),
    "label": ("is_sarcastic", "sarcastic", "sarcasm", "is_sarcasm", "target", "class"),
    "split": ("set", "subset", "partition"),
    "image_tags": (),
    "ocr": (),
}
# In the benchmarks this is both the post's id and its picture's name, so it stands in for either.
IMAGE_ID = "image_id"


def plain_name(name: object) -> str:
    """`Image Tags ` and `image-tags` are both `image_tags`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().lower())


@dataclass(frozen=True)
class ReadingOptions:
    """What the user has said about a file."""

    columns: Mapping[str, str] = field(default_factory=dict)  # Field → column; an empty name means none.
    encoding: str = UTF8

    def __post_init__(self) -> None:
        for name in self.columns:
            if name not in FIELDS:
                raise unknown("field in --column", name, FIELDS)

    def flags(self) -> list[str]:
        """The same on a command line."""
        columns = [word for pair in self.columns.items() for word in ("--column", "=".join(pair))]
        return columns + ([] if self.encoding == UTF8 else ["--encoding", self.encoding])

    def recognised(self, names: Iterable[object]) -> int:
        """How many of `names` would fill a field: the line with the most is the header."""
        known = {*FIELDS, *(name for names in FIELDS.values() for name in names), IMAGE_ID}
        return len({plain_name(name) for name in names} & (known | set(map(plain_name, self.columns.values()))) - {""})

    def match(self, header: Iterable[str]) -> dict[str, str]:
        """Field → the name in `header`, for the fields that it has."""
        header = list(header)
        named = {plain_name(column) for column in self.columns.values()}
        matched = {}
        for name, others in FIELDS.items():
            choices: list[tuple[str, ...]]
            if name in self.columns:
                choices = [(plain_name(self.columns[name]),)] if self.columns[name] else []
            else:
                last = [(IMAGE_ID,)] if name in ("id", "image") else []
                choices = [tuple(set(names) - named) for names in [(name,), others]] + last
            found = next(filter(None, ([c for c in header if plain_name(c) in names] for names in choices)), [])
            if len(found) > 1:
                raise InputError(
                    f"The columns {' and '.join(map(repr, found))} could each be the {name}. "
                    f"Rename one, or choose with --column {name}=NAME."
                )
            if found:
                matched[name] = found[0]
            elif self.columns.get(name):
                raise unknown(f"column for the {name}:", self.columns[name], header)
        if not matched.keys() & {"text", "image"}:
            raise InputError(
                f"No column holds a text or a picture; there are: {', '.join(map(repr, header)) or 'none'}. "
                "Start the file with a header such as `id,text,image,label`, or name one with --column text=NAME."
            )
        return matched
