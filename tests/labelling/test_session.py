"""Which posts are offered, what is learnt from them, and what is said about quality."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit

from sarcasm_pipeline import Detector, evaluate, train
from sarcasm_pipeline.core.duplicates import Duplicates
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import NO_LABEL, Dataset, Picture, Post
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.tables import open_table
from sarcasm_pipeline.labelling.app import doubted_rows
from sarcasm_pipeline.labelling.estimate import Learner, Predictions, estimate
from sarcasm_pipeline.labelling.feed import Feed
from sarcasm_pipeline.labelling.session import Session
from sarcasm_pipeline.metrics import auc
from sarcasm_pipeline.metrics.intervals import true_share
from sarcasm_pipeline.report.tally import Tally
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.recipe import with_features
from sarcasm_pipeline.training.start import Start
from tests.labelling.feeds import CACHE, give, labelled, open_feed, read_sheet, truth
from tests.support import sarc_json, write_csv


def session(start, random_share=0.2, doubts=None):
    book = open_feed()
    cache = with_features(book.cache, [recipe := Start.at(start)])
    return closing(Session(book, Learner(recipe, cache, torch.device("cpu")), random_share, doubts))


def label(opened, count, tab="tab"):
    screen = opened.show(tab)
    for _ in range(count):
        screen = opened.answer(tab, screen["post"]["row"], truth(screen["post"]["text"]))
        opened.wait()
    return opened.show(tab)


def test_labelling_finds_sarcasm_learns_a_new_kind_and_is_the_model_that_train_gives(feed, start):
    with session(start) as opened:
        first, screen = opened.predictions, label(opened, 100)
    texts = [post.text for post in opened.feed.posts]
    truths = np.array(list(map(truth, texts)))
    assert opened.predictions.learnt == 80
    assert screen["progress"]["random"]["posts"] == 20 and screen["progress"]["chosen"]["sarcastic"] >= 3 * 8
    unseen = opened.feed.labels == NO_LABEL
    assert auc(truths[unseen], opened.predictions.logits[unseen]) > max(0.99, auc(truths[unseen], first.logits[unseen]))

    tested = {text for text, (_, split) in labelled().items() if split == "test"}
    assert 10 <= len(tested) < 20 and tested < {texts[row] for row in opened.feed.random_sample()}
    sarc_json("train", "--cache", CACHE, "--from", start, "--out", "run")
    detector = Detector.from_pretrained("run")
    assert np.allclose(detector.predict_proba(texts[:60]), expit(opened.predictions.logits[:60]), atol=0.02)
    assert evaluate("run", CACHE)["posts"] == len(tested)
    assert train(CACHE, "text-only", settings={"epochs": 1}).is_dir()


def test_the_random_posts_are_the_same_whatever_the_model_takes_away(feed):
    drawn = []
    for seed in (0, 1):
        book, logits = open_feed(), np.random.default_rng(seed).normal(size=600)
        for count in (1, 49, 350):
            offers = book.next_posts(logits, count, 0.2)
            book.answer([(one, 0) for one in offers])
        drawn.append(set(book.random_sample().tolist()))
        book.log.path.unlink()
    assert drawn[0] == drawn[1] and len(drawn[0]) == 80


def test_the_same_posts_are_set_aside_once_their_pictures_are_read_or_moved():
    def feed(folder, key):
        return Duplicates(
            [Post(str(n), "view", pictures=(Picture(f"{folder}/{n}.jpg"),), picture_key=key * n) for n in range(1, 99)]
        )

    assert feed("here", "").shuffle_keys().tolist() == feed("there", "f").shuffle_keys().tolist()


def test_the_share_still_holds_after_a_person_has_picked_out_sarcastic_posts(feed):
    book = open_feed()
    truths = np.array([truth(post.text) for post in book.posts])
    aside = truths[book.waiting()[0]].mean()
    give([(row, 1) for row in np.flatnonzero(truths).tolist()], [], book)
    give([(row, 0) for row in book.waiting()[0].tolist()], book.waiting()[0].tolist(), book)
    shown = estimate(book, Predictions(np.zeros(600), 0.5, 0), 0.2)
    assert shown["sarcastic"] == 0 and shown["share"]["value"] == pytest.approx(max(aside, 0.1)) and aside > 0.05
    assert "no post is left to draw" in shown["advice"]["next"]


def test_the_advice_follows_the_labels_until_the_share_is_known():
    posts = [Post(str(n), f"post {n}") for n in range(300)]
    book, truths = Feed(Cache(CACHE, Dataset("d", [*posts, *posts[:9]]), {})), np.arange(309) < 39
    predictions = Predictions(2 * truths - 2 + np.random.default_rng(0).normal(size=309) / 4, 0.3, 0)

    def after(count, random_share=0.2):
        book.answer([(one, int(truths[one.row])) for one in book.next_posts(predictions.logits, count, 0.2)])
        return estimate(book, predictions, random_share)

    model, share, go_on = after(40)["advice"].values()
    assert model.startswith("Too few to score") and "takes 20 posts drawn at random, and you have 8" in share
    assert go_on == "Go on: a first estimate of the share takes about 60 more labels."
    assert after(0, random_share=0)["advice"]["next"].endswith("12 more labels with `--random-share 1`.")
    assert "% to " in after(160)["advice"]["share"]
    nearly = after(99)
    assert nearly["advice"]["share"] == (
        "By your labels, the share of sarcastic posts is at most 13.3% (95% interval: 13.0% to 13.3%)."
    )
    assert "beats guessing" in nearly["advice"]["model"]
    assert [*after(1)["advice"].values()][1:] == [
        "By your labels, the share of sarcastic posts is 13.0%.",
        "You are done: no post is left.",
    ]


def test_the_page_and_the_report_give_the_same_share_for_the_same_labels():
    """Among the labels are copies, copies that disagree, random ones in train, and one of an empty row."""
    rows = [{"text": f"post {n}", "sarcastic": "", "split": "", "drawn": ""} for n in range(400)]
    for number, row in enumerate(rows[:40]):
        row.update(sarcastic=int(number < 10), split="train" if number % 8 == 0 else "test", drawn="random")
    rows += [rows[1], rows[2] | {"sarcastic": 0}, rows[39] | {"text": ""}]
    posts = [Post(str(n), row["text"]) for n, row in enumerate(rows)]
    for number, row in enumerate(rows):
        if row["drawn"]:
            posts[number] = Post(str(number), row["text"], row["sarcastic"], row["split"], drawn=row["drawn"])
    shown = estimate(Feed(Cache(CACHE, Dataset("d", posts), {})), Predictions(np.zeros(403), 0.5, 0), 0.2)
    file = open_table(write_csv(Path("feed.csv"), rows), ReadingOptions())
    with closing(Tally(file, [], ReadingOptions(), None)) as tally:
        for row in file.rows:
            tally.add(row, {"label": 0, "probability": 0.1})
        different, labelled_posts, random, _ = tally.labels()
    share = true_share(different, labelled_posts, random)
    assert (different, labelled_posts, random, share.value) == (400, (40, 10), (40, 10), 0.25)
    assert shown["share"] == {"value": 0.25, "low": share.low, "high": share.high}
    assert share.in_words() in shown["advice"]["share"]


def test_the_estimate_rests_on_random_posts_alone_which_are_never_learnt(feed, start):
    with session(start, random_share=1) as opened:
        assert opened.show("tab")["estimate"]["auc"] is None and "Too few" in opened.show("tab")["estimate"]["note"]
        random, choosable = opened.feed.waiting()
        other = open_feed()  # Another process
        give([(row, truth(other.posts[row].text)) for row in random.tolist()], set(random.tolist()), other)
        shown = opened.show("tab")["estimate"]
        assert opened.predictions.learnt == 0 and shown["posts"] == len(random)
        assert shown["share"]["low"] < 0.1 < shown["share"]["high"]
        assert shown["auc"]["value"] == auc(other.labels[random], opened.predictions.logits[random])
        assert shown["auc"]["low"] < shown["auc"]["value"] and "go by the intervals" in shown["note"]
        assert label(opened, 3)["estimate"]["posts"] == len(random) and opened.show("tab")["post"]["row"] in choosable


def test_copies_are_offered_once_and_relatives_share_a_split(feed, cache_of):
    reposts = ["Lovely view", "lovely  view", "RT @me: lovely view https://t.co/1", "@you lovely view", "", "@me"]
    posts = [Post(str(n), text) for n, text in enumerate(reposts)]
    assert Feed(Cache(CACHE, Dataset("d", posts), {})).offered.tolist() == [1, 0, 0, 0, 0, 1]
    rows = [{**row, "group": number // 3} for number, row in enumerate(read_sheet(feed)[:150])]
    cache_of([*rows, *rows[:30]])
    book, offered = open_feed(), []
    while offers := book.next_posts(np.arange(180.0), 7, 0.2):
        book.answer([(one, one.row % 2) for one in offers])
        offered += offers
    assert sorted(one.row for one in offered) == list(range(150))
    splits = np.array([split for _, split in labelled().values()]).reshape(50, 3)
    assert (splits == splits[:, :1]).all() and len(set(splits.ravel())) == 3
    assert {splits.ravel()[one.row] for one in offered if one.drawn == "random"} == {"valid", "test"}
    assert {splits.ravel()[one.row] for one in offered if one.drawn == "chosen"} == {"train", "valid"}


def test_two_tabs_get_their_own_posts_and_undo_their_own_answers(feed, start):
    with session(start) as opened:
        left, right = (opened.show(tab)["post"] for tab in "ab")
        assert left != right and opened.show("a")["post"] == left
        assert left.keys() == {"row", "id", "text", "tags", "context", "pictures"}
        opened.answer("a", left["row"], 1)
        opened.answer("b", right["row"], 0)
        assert not opened.answer("a", left["row"], 1)["last"]["differs"] and len(opened.feed.log.answers) == 2
        assert opened.undo("a")["post"] == left and list(labelled()) == [right["text"]]
        assert opened.answer("a", left["row"], NO_LABEL)["progress"]["skipped"] == 1
    with session(start) as later:
        third = later.show("closed")["post"]
        assert third not in (left, right)
        later.answer("closed", third["row"], 1)
        assert [later.undo("reopened")["post"] for _ in range(3)] == [third, left, right] and not labelled()
        assert not later.show("reopened")["can_undo"]


def test_either_of_two_tabs_answers_the_last_post_and_the_other_is_told_what_is_stored(feed, start):
    give([(row, 0) for row in range(1, 600)])
    with session(start) as opened:
        post = opened.show("a")["post"]
        assert opened.show("b")["post"] == post == opened.show("a")["post"]
        assert opened.answer("a", 0, 1)["post"] is None and opened.show("b")["progress"]["left"] == 0
        last = opened.answer("b", 0, 0)["last"]
        assert (last["label"], last["differs"], labelled()[post["text"]][0]) == (1, True, 1)
        assert opened.undo("b")["post"] == post
        assert opened.answer("a", 0, 0)["progress"]["labelled"] == {"posts": 600, "sarcastic": 0}
        with pytest.raises(InputError, match="not offered"):
            opened.answer("a", 1, 1)


def test_doubts_are_gone_over_once_and_never_in_the_test_split(feed, cache_of, start, monkeypatch):
    monkeypatch.setattr("sarcasm_pipeline.training.recipe._MOST_EPOCHS", 12)
    rows = [row for number, row in enumerate(read_sheet(feed)) if number % 10 < 2]
    rows = [{**row, "label": truth(row["text"]), "split": "train"} for row in rows]
    rows[0] |= {"label": 0}
    rows[2] |= {"label": 0, "split": "test"}
    cache_of(rows)
    doubts = doubted_rows(open_feed(), "cpu")
    assert doubts == [0]
    with session(start, doubts=doubts) as opened:
        screen = opened.answer("tab", opened.show("tab")["post"]["row"], 1)
    assert screen["last"]["before"] == 0 and screen["post"] is None and labelled()[rows[0]["text"]] == (1, "train")
    with session(start, doubts=doubts) as opened:
        assert opened.show("tab")["post"] is None
