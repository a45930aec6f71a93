import csv
import io
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sarcasm_pipeline import InputError
from sarcasm_pipeline.core.wording import inert, revived
from tests.data.reading import parts, posts

TEXTS = ["=1+1", "'=1+1", "'tis so", "@you; =x", "-5", "x\r=3+3", "\tindented"]
SCORED = [
    {"id": f"-{n}a", "probability": 0.9, "label": 1, "notes": "", "error": "", "text": text, "input_label": 0}
    for n, text in enumerate(TEXTS)
]


def as_csv(columns, separator=","):
    rows = [columns, *([inert(str(row[name])) for name in columns] for row in SCORED)]
    csv.writer(file := io.StringIO(), delimiter=separator).writerows(rows)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("back.csv", as_csv(list(SCORED[0]))),
        ("saved again.csv", "\ufeff" + as_csv(sorted(SCORED[0]), ";")),
        ("fewer.csv", as_csv(["text", "id", "label", "input_label"])),
        ("back.json", SCORED),
    ],
    ids=lambda value: str(value)[:12],
)
def test_predictions_are_not_taken_for_the_truth(name, content):
    with pytest.raises(InputError, match=r"own predictions.*--column label=NAME, such as 'input_label'"):
        posts(content, name)
    for column, label in (("input_label", 0), ("label", 1)):
        found = posts(content, name, columns={"label": column})
        assert parts(found, "id", "text", "label") == [(row["id"], row["text"], label) for row in SCORED]


def test_predictions_for_posts_that_had_no_labels_are_refused_too():
    with pytest.raises(InputError, match="own predictions"):
        posts(as_csv(["id", "probability", "label", "text"]))


def test_apostrophes_in_other_files_stay():
    assert parts(posts("text,label,probability,notes\n'=1+1,1,0.5,"), "text", "label") == [("'=1+1", 1)]


@settings(max_examples=300)
@given(st.text("'=+-@;\t\r\n \"(|1.a", max_size=12))
@example(";-" + "\n=" * 100 + "(")
def test_an_inert_text_starts_no_formula_and_comes_back_exactly(text):
    assert not re.search(r"(^|[;\t\r\n])=", inert(text))
    assert revived(inert(text)) == text
