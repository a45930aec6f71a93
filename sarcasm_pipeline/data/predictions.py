"""A file that `sarc predict --out` wrote, when it comes back as posts."""

from collections.abc import Iterator, Sequence
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.wording import revived
from sarcasm_pipeline.data.columns import ReadingOptions, listed, plain_name
from sarcasm_pipeline.data.rows import Row, Rows

# What `predict` writes first. A user's column with one of these names follows with `input_` before it.
OWN_COLUMNS = ("id", "probability", "label", "notes", "error")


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


def without_apostrophes(header: list[str], rows: Iterator[Row]) -> Rows:
    """Take off those that kept a spreadsheet from running a text as a formula."""

    def cell(value: Any) -> Any:
        return revived(value) if isinstance(value, str) else value

    plain = (Row(row.where, {revived(k): cell(v) for k, v in row.cells.items()}, row.problem) for row in rows)
    return list(map(revived, header)), plain
