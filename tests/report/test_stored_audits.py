"""Audits and results that earlier releases stored are shown for what they are."""

import shutil
from dataclasses import replace
from pathlib import Path

from sarcasm_pipeline.report.page import build_sections
from sarcasm_pipeline.report.selection import StoredFiles
from sarcasm_pipeline.runs.audits import load_audits
from sarcasm_pipeline.runs.results import load_studies
from sarcasm_pipeline.store.index import read_cache, write_cache
from tests.support import ROOT

STORED = ROOT / "tests" / "stored"


def sections():
    return {section.title: str(section.parts) for section in build_sections([], load_audits(Path("runs")))}


def correct_a_test_label():
    cache = read_cache(Path("cache/posts.h5"))
    posts, row = list(cache.dataset.posts), cache.dataset.rows("test")[0]
    posts[row] = replace(posts[row], label=1 - posts[row].label)
    write_cache(replace(cache, dataset=replace(cache.dataset, posts=posts)))


def test_an_audit_of_format_1_is_marked_and_one_of_format_2_is_dated_until_a_label_changes():
    shutil.unpack_archive(STORED / "format-3.zip")
    assert "may be out of date" in sections()["Summary"] and "has no date" in sections()["Audits"]
    shutil.copy(STORED / "audit-2.json", next(Path("runs/audits").iterdir()))
    assert "Audited on 27 December 2026, 00:17 UTC." in sections()["Audits"] and "Left out" not in sections()
    correct_a_test_label()
    assert list(sections()) == ["Summary", "Left out"]


def test_a_result_that_does_not_say_what_it_rests_on_is_checked_by_its_predictions():
    shutil.unpack_archive(STORED / "format-2.zip")
    study = load_studies(Path("runs"))[0]
    assert study.results[0].sarcastic and StoredFiles().changed(study.snapshot) == ""
    correct_a_test_label()
    assert StoredFiles().changed(study.snapshot) == "posts.h5"
