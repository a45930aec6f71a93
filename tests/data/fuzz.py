"""Fuzz the readers: `python -m tests.data.fuzz SECONDS FIRST_SEED`.

A sound file must come back exactly. Any other must be refused with a short message that is safe for a terminal, or be
read without losing a row that was left whole.
"""

import contextlib
import io
import json
import re
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path
from random import Random

from sarcasm_pipeline import InputError
from sarcasm_pipeline.core.progress import collected_notes
from tests.data.forms import AWKWARD, COLUMNS, FORMS, expected, read_back

_KEYS = (*COLUMNS, "data", "tweet", "meta", "errors", "columns", "split", "bytes", "path", "id_str", "a.b", "")


def trial(seed):
    """One file, written into the working folder. Returns how it went, and raises if it went wrong."""
    random = Random(seed)
    rows = [_row(random, number) for number in range(random.randint(1, 8))]
    with collected_notes(), warnings.catch_warnings(action="ignore"):
        kind = random.choice([_sound, _damaged, _damaged, _damaged, _never_quoted, _any_json])
        try:
            return kind(random, rows)
        except InputError as error:
            assert kind is not _sound, error
            assert str(error).replace("\n", "").isprintable() and len(str(error)) < 8000, repr(error)
            return f"{kind.__name__[1:].replace('_', ' ')}, refused"


def _text(random):
    return "".join(random.choices([*AWKWARD, "so", "good", " ", " "], k=random.randint(0, 8)))


def _row(random, number):
    return {
        "id": f"row{number}id",
        "text": _text(random),
        "image": [random.randbytes(5) for _ in range(random.randint(0, 2))],
        "context": [_text(random) for _ in range(random.randint(0, 2))],
        "label": random.choice([0, 1, None]),
    }


def _sound(random, rows):
    assert read_back(*random.choice(list(FORMS.values()))(rows)) == expected(rows)
    return "exact"


def _never_quoted(random, rows):
    """As a script writes it that only joins cells. Each post stays its own, whatever quotes it has."""
    separator, columns = random.choice(",;\t|"), random.sample(["id", "text", "label"], 3)
    if random.random() < 0.5:
        columns.remove("id")
    for row in rows:
        words = re.sub(r'[\r\n,;\t|"]', "", row["text"])
        text = random.choice(['"{}', '{}"', '{}""', 'a "{}" b', '"{}" b', "{}", '"{}"']).format(f"a{words}")
        row |= {"text": text, "label": random.randint(0, 1)}
    lines = [columns, *([str(row[name]) for name in columns] for row in rows)]
    Path("plain.csv").write_text("\n".join(map(separator.join, lines)), encoding="utf-8")
    assert [post[-1] for post in read_back(Path("plain.csv"), {})] == [row["label"] for row in rows]
    return "never quoted, read"


def _damaged(random, rows):
    """The rows beside the damage may change. The others are still there, each under its id."""
    path, options = random.choice([form for name, form in FORMS.items() if name not in ("dicts", "Arrow")])(rows)
    before = path.read_bytes()
    if path.suffix == ".xlsx" and random.random() < 0.8:
        with zipfile.ZipFile(io.BytesIO(before)) as sound, zipfile.ZipFile(path, "w") as book:
            target = random.choice([*sound.namelist(), *["xl/worksheets/sheet1.xml"] * 9])
            for name in sound.namelist():
                book.writestr(name, _mutated(random, sound.read(name)) if name == target else sound.read(name))
    else:
        path.write_bytes(_mutated(random, before))
    posts = read_back(path, options)
    if len(posts) < len(rows):
        # Only a row whose own line break or separator was hit can have joined its neighbour.
        assert len(posts) == len(rows) - 1 and path.suffix != ".parquet", f"{len(posts)} posts of {len(rows)}"
        left = re.findall(r"row\did", path.read_bytes().decode(options.get("encoding", "utf-8"), "ignore"))
        assert path.suffix != ".xlsx" and all(id in str(posts) for id in left), "a row is lost"
    return "damaged, read"


def _mutated(random, data):
    start = random.randrange(len(data))
    new = random.choice([b"", random.randbytes(1), random.choice(AWKWARD).encode(), data[start : start + 20] * 2])
    return data[:start] + new + data[start + random.randint(0, 3) :]


def _any_json(random, rows):
    """Values of any type in any place, as a file or in memory."""

    def value(depth):
        size = range(random.randint(0, 4))
        return random.choice(
            [
                lambda: random.choice(
                    [None, True, 0, 1, -1, 0.5, 1e300, 10**30, float("nan"), "\ud83d", _text(random)]
                ),
                *[lambda: [value(depth - 1) for _ in size]] * (depth > 0),
                *[lambda: {random.choice(_KEYS): value(depth - 1) for _ in size}] * (depth > 0),
            ]
        )()

    entries = [{"text": row["id"], random.choice(_KEYS): value(3)} for row in rows[:2]]
    data = random.choice([entries, entries, value(4)])
    options = random.choice([*[{}] * 6, {"positive": ["1"]}, {"columns": {random.choice(COLUMNS): "data.0.text"}}])
    path = Path(random.choice(["any.json", "any.jsonl"]))
    path.write_text("\n".join(map(json.dumps, data if data is entries and path.suffix == ".jsonl" else [data])))
    posts = read_back(random.choice([path, data]), options)
    assert data is not entries or len(posts) >= len(entries)
    return "any json, read"


def main(seconds, seed):
    outcomes, end = Counter(), time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        while time.monotonic() < end:
            try:
                outcomes[trial(seed)] += 1
            except Exception:
                outcomes["FAILED"] += 1
                print(f"Seed {seed}: {traceback.format_exc(limit=-2)}")
            seed += 1
    print(f"{outcomes.total():,} trials:", dict(sorted(outcomes.items())))
    return "FAILED" in outcomes


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), int(sys.argv[2])))
