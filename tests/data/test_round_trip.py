import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data import fuzz
from tests.data.forms import AWKWARD, FORMS, expected, read_back

TEXTS = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=8).map("".join)
POSTS = st.fixed_dictionaries(
    {
        "id": st.integers(0, 10**19).map(str) | st.sampled_from(["007", "-a", "text", "data", "1.0"]),
        "text": TEXTS,
        "image": st.lists(st.binary(min_size=1, max_size=8), max_size=2),
        "context": st.lists(TEXTS, max_size=2),
        "label": st.sampled_from([0, 1, None]),
    }
)


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=15)
@given(rows=st.lists(POSTS, min_size=1, max_size=4, unique_by=lambda row: row["id"]))
def test_random_posts_come_back_exactly(form, rows):
    assert read_back(*FORMS[form](rows)) == expected(rows)


def test_a_short_run_of_the_fuzzer():
    assert {fuzz.trial(seed) for seed in range(100)} >= {"exact", "damaged, read", "damaged, refused"}
