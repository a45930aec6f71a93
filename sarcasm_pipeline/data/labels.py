"""Labels in any words, and the votes of several annotators."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import in_a_line, quoted
from sarcasm_pipeline.data.columns import listed, plain_name
from sarcasm_pipeline.data.rows import as_list, as_text

_SARCASTIC = ("sarcastic", "sarcasm", "sarc", "ironic", "irony")
_KINDS = (*_SARCASTIC, *(f"is_{word}" for word in _SARCASTIC))  # Keys that name no annotator
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null")  # As R, Excel, pandas and databases write no value
_WORDS = {
    **dict.fromkeys(("1", "true", "yes", "y", *_SARCASTIC), 1),
    **dict.fromkeys(("0", "false", "no", "n"), 0),
    **{f"{denial}{joint}{word}": 0 for denial in ("not", "non", "no") for joint in ("", "_") for word in _SARCASTIC},
}


def understood(value: object) -> int | None:
    """The label that `value` means without `--positive`."""
    return _WORDS.get(_plain(value))


def _plain(value: object) -> str:
    return re.sub(r"(?<=^[01])([.,]0+)?(e\+0+)?$|(?<=\d)\.0+$", "", plain_name(value))  # As in 1.0 and 1.00E+00


def _votes(cell: Any) -> Iterable[Any]:
    """In CSV a list stands as JSON, or as Python or NumPy prints it."""
    if isinstance(cell, str) and (inside := re.fullmatch(r"\[([^\[\]]*)\]", cell.strip())):
        items = re.findall(r"""'([^']*)'|"([^"]*)"|None\b|([^\s,]+)""", inside[1])
        return map("".join, items)
    return cell.values() if isinstance(cell, Mapping) else as_list(cell)


class Labels:
    """Reads the labels of one table, and then judges them together."""

    def __init__(self, positive: Sequence[str]) -> None:
        self._positive = {_plain(value): value for value in positive}
        self._counts: Counter[str] = Counter()
        self._first_unknown = ""
        self._voted = self._outvoted = self._ties = 0

    def read(self, cell: Any, where: str) -> int:
        """A list or an object holds votes, and the majority decides. A tie leaves the post unlabelled."""
        if isinstance(cell, Mapping) and (kind := next((key for key in cell if _plain(key) in _KINDS), None)):
            raise ValueError(
                f"the label has a value for each of {listed(cell)}; name one, as in --column label=COLUMN.{kind}"
            )
        written = (as_text(vote, "label").strip() for vote in _votes(cell))
        votes = [vote for vote in written if vote.lower() not in _MISSING]
        if not votes:
            return NO_LABEL
        self._counts.update(votes)
        meanings = list(map(self._meaning, votes))
        if None in meanings and not self._first_unknown:
            self._first_unknown = f"{where}: the label is {quoted(votes[meanings.index(None)])}"
        self._voted += len(votes) > 1
        lead = 2 * meanings.count(1) - len(votes)
        self._outvoted += 1 in meanings and lead < 0
        self._ties += not lead
        return int(lead > 0) if lead else NO_LABEL

    def check(self, source: str) -> None:
        """Refuse labels that are not understood, and say what was made of the others."""
        if self._first_unknown:
            raise InputError(
                f"{source}, {self._first_unknown}, which sarc does not know. The labels are: "
                f"{self._with_counts(self._counts)}. Say which are sarcastic with --positive VALUE, once for each, "
                "and all others count as not. Or write 1 for sarcastic, 0 for not, and nothing for no label."
            )
        if self._positive and self._counts:
            seen = set(map(_plain, self._counts))
            absent = [value for plain, value in self._positive.items() if plain not in seen]
            if len(absent) == len(self._positive):
                raise InputError(
                    f"No label in {source} is {listed(absent)}, which --positive names. "
                    f"The labels are: {self._with_counts(self._counts)}."
                )
            yes, no = (self._with_counts(v for v in self._counts if self._meaning(v) == label) for label in (1, 0))
            warning = f" Warning: no label is {listed(absent)}, which --positive names." if absent else ""
            note(f"Sarcastic: {yes}. Not sarcastic: {no}.{warning}")
            if overruled := [v for v in self._counts if _plain(v) in _SARCASTIC and not self._meaning(v)]:
                note(f"Warning: --positive does not name {listed(overruled)}, so those posts count as not sarcastic.")
        if self._voted:
            note(
                f"{'Warning: ' * bool(self._outvoted)}{self._voted:,} posts have several labels, read as votes. "
                f"{self._outvoted:,} of them have a sarcastic one that is outvoted, and count as not sarcastic; "
                f"the votes on {self._ties:,} posts are tied, so those are unlabelled. "
                "If they are not votes, give sarcasm a column of its own."
            )

    def _meaning(self, value: str) -> int | None:
        return int(_plain(value) in self._positive) if self._positive else understood(value)

    def _with_counts(self, values: Iterable[str]) -> str:
        ranked = sorted(values, key=self._counts.__getitem__, reverse=True)
        return in_a_line([f"{quoted(value)} ({self._counts[value]:,})" for value in ranked])
