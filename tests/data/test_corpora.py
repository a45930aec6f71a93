"""Public corpora, as published, with the flags that the manual gives for them."""

import re
import shlex

import click
import pytest

from sarcasm_pipeline.cli.data_flags import reading_flags
from sarcasm_pipeline.data.tables import read_table
from tests.support import BENCHMARKS, ROOT

DOCUMENTED = re.findall(
    r"^\| [^|]+ \| `(\S+\.\w+)` \| (?:`(.+)`|none) \| ([\d,]+) \(([\d,]+)\) \|$",
    (ROOT / "docs" / "data.md").read_text(encoding="utf-8"),
    re.MULTILINE,
)


def options(flags):
    return click.command()(reading_flags(lambda reading: reading)).main(shlex.split(flags), standalone_mode=False)


def test_the_manual_gives_flags_for_each_corpus():
    assert len(DOCUMENTED) == 7
    assert all(bool(flags) == (options(flags) != options("")) for _, flags, _, _ in DOCUMENTED)


@pytest.mark.parametrize(("name", "flags", "count", "sarcastic"), DOCUMENTED, ids=[row[0] for row in DOCUMENTED])
def test_a_corpus_has_its_published_counts(name, flags, count, sarcastic):
    if not (path := next(BENCHMARKS.glob(f"corpora/*/{name}"), None)):
        pytest.skip(f"{name} is absent; SARC_TEST_DATA names the folder that holds corpora/")
    posts = read_table(path, options(flags)).posts
    assert (f"{len(posts):,}", f"{sum(post.label == 1 for post in posts):,}") == (count, sarcastic)
    assert sum(not post.text for post in posts) <= 1
    assert all(post.context for post in posts) == ("response" in flags or "context" in flags)
