"""Long texts, authors' marks, other languages and unread context, on a tiny run that reads as the ready model does."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.ready.corpora import without_marks
from sarcasm_pipeline import Detector, extract, train
from sarcasm_pipeline.audit.probe import Probe
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.inference.cached import as_in_use
from sarcasm_pipeline.inference.ensemble import EnsembleOptions
from sarcasm_pipeline.inference.whole_posts import own_mark, passages_of, pooled
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.store.index import read_cache
from tests.support import sarc, sarc_json, write_csv

SARCASTIC, SINCERE = "such a lovely view, such a lovely view.", "such a awful walk, such a awful walk."
GERMAN = "Der Zug ist schon wieder zu spät"


@pytest.fixture
def run(bert):
    posts = [
        {"text": f"{(SINCERE, SARCASTIC)[number % 2]} {'day ' * (number // 2)}", "label": number % 2, "split": split}
        for number, split in enumerate(np.repeat(["train", "train", "valid", "test"], 4))
    ]
    (cache,) = extract(posts, bert)
    run = Run(train(cache, "text-only", preset="fast", settings={"epochs": 60}))
    run.write_record(replace(run.record(), language="en", whole_posts=True))
    return run.path


def test_a_sentence_counts_wherever_it_stands_in_a_long_text(run):
    detector = Detector.from_pretrained(run)
    sarcastic, sincere = detector.predict_proba([SARCASTIC, SINCERE])
    assert sarcastic > sincere
    texts = [" ".join([*[SINCERE] * before, SARCASTIC, *[SINCERE] * (30 - before)]) for before in (0, 15, 30)]
    assert detector.predict_proba(texts) == pytest.approx([pooled([sarcastic, sincere])] * 3, abs=1e-3)
    assert detector.predict_proba([f"{SINCERE} " * 30]) == pytest.approx(sincere, abs=1e-3)
    explained = detector.explain(texts[2])
    assert explained["passage"] == SARCASTIC and explained["notes"] == []
    assert [one["word"] for one in explained["words"]] == SARCASTIC.split()
    assert detector.explain(SARCASTIC)["passage"] is None


def test_a_correction_is_fitted_on_long_posts_as_they_are_scored_in_use(run, bert):
    """A cache holds only the start of these, which is the same in both classes."""
    endings = [(f"{(SINCERE, SARCASTIC)[n % 4 == 0]} {'day ' * (n // 4)}", n % 4 == 0) for n in range(48)]
    rows = [{"text": f"{f'{SINCERE} ' * 9}{ending}", "label": int(label)} for ending, label in endings]
    for number, row in enumerate(rows):
        row["split"] = ("train", "train", "valid")[number // 4 % 3]
        row["text"] = f"{' '.join(str(number // 2))} {row['text']}"
    (cache,) = extract(rows, bert, name="long")
    start = run
    for out in ("once", "twice"):
        adapted = Run(start := train(cache, start=start, out=out))
        detector = Detector.from_pretrained(adapted.path)
        in_use = detector.predict_proba(rows)
        assert (in_use >= detector.threshold).sum() == round(in_use.sum())
        if out == "once":
            valid = [row["split"] == "valid" for row in rows]
            assert in_use[valid] == pytest.approx(adapted.seen().valid_probabilities, abs=2e-3)
    cached, all_rows = read_cache(cache), np.arange(len(rows))
    probe = Probe(adapted, None, cached, adapted.record().inputs)
    assert probe.probabilities(all_rows, all_rows, {}) == pytest.approx(in_use, abs=1e-4)
    together = Detector.from_pretrained([run, start]).predict_proba(rows)
    assert together == pytest.approx((Detector.from_pretrained(run).predict_proba(rows) + in_use) / 2, abs=1e-4)


def test_a_cached_post_of_few_words_and_many_tokens_is_scored_as_in_use(run):
    posts = [Post(text="such,a,lovely,view,day,walk " * 8), Post(text=SINCERE)]
    dense, short = as_in_use(EnsembleOptions([run]), posts, np.array([-1.0, -1.0]))
    assert (dense, short) == (pytest.approx(Detector.from_pretrained(run).predict_proba([posts[0].text])[0]), -1)


def test_eval_reads_a_long_post_as_predict_does_beside_a_run_that_reads_no_passages(run, bert):
    other = train("cache/posts.h5", "text-only", out="other", settings={"epochs": 1})
    rows = [{"text": f"{f'{SINCERE} ' * 9}{(SINCERE, SARCASTIC)[n % 2]}{' day' * n}", "label": n % 2} for n in range(4)]
    (cache,) = extract([{**row, "split": "test"} for row in rows], bert, name="long")
    (result,) = sarc_json("eval", "--run", run, "--run", other, "--cache", cache)["results"]
    evaluated = read_predictions(Path(result["runs"][0]["predictions"])).probabilities
    assert evaluated == pytest.approx(Detector.from_pretrained([run, other]).predict_proba(rows), abs=1e-3)


def test_a_correction_on_imported_features_is_evaluated_as_it_was_fitted(run, bert):
    splits = ("train", "valid")
    rows = [{"text": f"{f'{SINCERE} ' * 6}{'day ' * n}", "label": n % 2, "split": splits[n // 8]} for n in range(12)]
    (cache,) = extract(rows, bert, name="long")
    np.save("x.npy", np.random.default_rng(0).normal(size=(12, 3)))
    np.save("x.ids.npy", [post.id for post in read_cache(cache).dataset.posts])
    sarc("cache", "import", "--cache", cache, "--stream", "other:text", "--from", "x.npy")
    adapted = Run(train(cache, start=run, roles={"text": "other"}))
    (result,) = sarc_json("eval", "--run", adapted.path, "--cache", cache, "--split", "valid")["results"]
    evaluated = read_predictions(Path(result["runs"][0]["predictions"])).probabilities
    assert evaluated == pytest.approx(adapted.seen().valid_probabilities, abs=2e-3)


def test_only_a_text_past_the_limit_is_cut(run):
    def notes(text):
        return sarc_json("predict", "--run", run, "--text", text)["predictions"][0]["notes"]

    assert notes("view,day,walk,view " * 30) == []
    assert notes(f"{SINCERE} " * 600) == ["text truncated"]


def test_another_language_gets_no_verdict_and_is_not_counted(run):
    detector = Detector.from_pretrained(run)
    assert np.isnan(detector.predict_proba([GERMAN, SINCERE])).tolist() == [True, False]
    assert detector.predict([GERMAN]).tolist() == [-1]
    posts = write_csv(Path("new.csv"), [{"text": GERMAN, "context": ""}, {"text": SINCERE, "context": "a day"}])
    said = sarc("predict", "--run", run, "--data", posts, "--out", "out.csv").stderr
    assert "of the 1 scored posts" in said and "does not read what a post replies to" in said
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        german, reply = csv.DictReader(file)
    assert [german[key] for key in ("probability", "label", "notes", "error")] == ["", "", "not in English", ""]
    assert reply["probability"]
    assert detector.explain(SINCERE, context="a day")["notes"] == ["context not read"]
    assert "no verdict" in sarc("predict", "--run", run, "--text", GERMAN).stdout
    assert sarc("explain", "--run", run, "--text", GERMAN, "--out", "map.png").stdout.startswith("No verdict")


def test_an_authors_mark_decides(run):
    explained = Detector.from_pretrained(run).explain(f"{SINCERE} /s https://example.org")
    assert (explained["probability"], explained["label"]) == (0.95, 1)
    assert explained["notes"] == ["marked as sarcastic by its author: /s"]


@pytest.mark.parametrize(
    ("text", "mark", "stripped"),
    [
        ("The update is really fast /s", "/s", "The update is really fast"),
        ("So fast./S", "/S", "So fast."),
        ("Great plan /s Anyway, I left", "/s", "Great plan Anyway, I left"),
        ("Great plan </sarcasm>", "</sarcasm>", "Great plan"),
        ("Lovely #Sarcasm #monday", "#Sarcasm", "Lovely #monday"),
        ("I love it #not 😊", "#not", "I love it 😊"),
        ("tHe CuStOmEr Is AlWaYs RiGhT", "tHe CuStOmEr Is AlWaYs RiGhT", "the customer is always right"),
        ("Oh but it's sCiEnCe you know", "sCiEnCe", "Oh but it's science you know"),
        ("Great service 🙄 👏👏👏", None, "Great service"),
    ],
)
def test_marks_are_found_and_stripped(text, mark, stripped):
    assert (own_mark(text), without_marks(text)) == (mark, stripped)


@pytest.mark.parametrize(
    "text",
    [
        "You forgot the /s",
        "It runs at 5 m/s",
        "Try dir /s /b",
        "I am #not going",
        "My iPhone, eBay and McDonald's call getElementById",
        "Selling iPad iPod iMac chargers",
        "Code aB3dEfGh9 and youtu.be/aBcDeFgH",
    ],
)
def test_what_only_looks_like_a_mark_is_none(text):
    assert own_mark(text) is None


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.sampled_from(["", "", "", "", "", ".", "!", '?"']), max_size=200))
def test_every_word_is_in_a_passage_that_an_encoder_can_take(ends):
    words = [f"w{number}{end}" for number, end in enumerate(ends)]
    passages = [passage.split() for passage in passages_of(" ".join(words))]
    assert {word for passage in passages for word in passage} == set(words)
    assert all(len(passage) <= 45 for passage in passages)


def test_more_sincere_passages_never_raise_a_score():
    assert pooled([0.1] * 50) == pytest.approx(0.1)
    assert pooled([0.95, *[0.02] * 9]) > 0.6


def test_eval_reads_a_long_post_as_predict_does_and_heeds_no_mark(run, bert):
    texts = [f"{SINCERE} " * 9 + SARCASTIC, f"awful. {SINCERE} " * 9 + "/s"]
    posts = [{"text": text, "label": 1 - number, "split": "test"} for number, text in enumerate(texts)]
    (cache,) = extract(posts, bert, name="long")
    (result,) = sarc_json("eval", "--run", run, "--cache", cache)["results"]
    long, marked = read_predictions(Path(result["runs"][0]["predictions"])).probabilities
    assert long == pytest.approx(Detector.from_pretrained(run).predict_proba(texts[:1])[0]) and marked < long
