"""`train --from`, and `train` without a head."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sarcasm_pipeline import Detector, evaluate, extract, train
from sarcasm_pipeline.audit.probe import Probe
from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.metrics import auc
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.store.index import read_cache
from sarcasm_pipeline.training.roles import same_inputs
from tests import tiny
from tests.labelling.feeds import CACHE, KNOWN, give, open_feed, read_sheet, texts, truth
from tests.support import ROOT, features, make_posts, noise, refusal, sarc, sarc_json, write_csv


def scored(run, cache=CACHE):
    return read_predictions(Path(evaluate(run, cache)["runs"][0]["predictions"]))


def test_200_labels_of_a_rare_class_improve_on_the_start_and_one_class_does_no_harm(feed, cache_of, start):
    rows = [{**row, "label": truth(row["text"])} for row in read_sheet(feed)]
    few = [row for number, row in enumerate(rows) if number % 20 != 10][:200]
    assert sum(row["label"] for row in few) == 11
    held = [{**row, "split": "test"} for row in rows[300:]]
    splits = [{**row, "split": "valid" if number % 7 == 0 else "train"} for number, row in enumerate(few)]
    cache_of([*splits, *held])
    before, run = scored(start), train(CACHE, start=start)
    after = scored(run)
    assert 1 - auc(after.labels, after.probabilities) < (1 - auc(before.labels, before.probabilities)) / 2
    assert evaluate(run, CACHE)["f1"] > 0.6 and 0.02 < after.probabilities.mean() < 0.2
    assert sarc_json("train", "--cache", CACHE, "--from", start)["reused"]
    (result,) = sarc_json("eval", "--cache", CACHE)["results"]
    assert result["label"] == "linear (warm)" and Path(result["runs"][0]["run"]) == run

    cache_of([*(row for row in splits[:30] if not row["label"]), *held])
    after = scored(train(CACHE, start=start))
    assert auc(after.labels, after.probabilities) > auc(before.labels, before.probabilities) - 0.02


def answer(count, random=0):
    """Picks posts of which half are sarcastic, where a tenth of the feed is. More are drawn at random."""
    labels = [truth(post.text) for post in read_cache(CACHE).dataset.posts]
    aside, others = (rows.tolist() for rows in open_feed().waiting())
    picked, drawn = [row for row in others if row % 5 == 0][:count], aside[:random]
    give([(row, labels[row]) for row in {*picked, *drawn}], drawn)


def test_picked_posts_are_learnt_from_and_give_no_score(feed, start):
    answer(80)
    picked = len(read_cache(CACHE).dataset.rows("valid"))
    done = sarc_json("train", "--cache", CACHE, "--from", start, "--out", "run")
    assert picked and done["counts"]["train"]["posts"] == 80
    assert done["outcome"]["valid"] is None and "auc" not in json.dumps(done)
    shown = sarc("info", "run").stdout
    assert "only `sarc eval` gives a fair score" in shown and "F1" not in shown
    assert "were picked" in refusal("predict", "--run", "run", "--text", "view", "--precision-target", 0.5)
    assert "learnt from" in refusal("eval", "--run", "run", "--cache", CACHE, "--split", "valid")
    sarc("pack", "--run", "run", "--out", "packed")
    card = Path("packed/README.md").read_text()
    assert "contains the model `start`" in card and "%" not in card
    assert Run(Path("packed")).outcome().valid is None


def test_only_posts_drawn_at_random_validate_a_run_from_a_start(feed, start):
    answer(80, random=80)
    valid = [post for post in read_cache(CACHE).dataset.posts if post.split == "valid"]
    random = sum(not post.picked for post in valid)
    run = Run(train(CACHE, start=start))
    assert 0 < len(run.seen().valid_labels) == random < len(valid)
    result = evaluate(run.path, CACHE, split="valid")
    assert result["posts"] == random and result["auc"] == pytest.approx(run.outcome().valid["auc"])


def test_posts_that_the_start_has_learnt_do_not_validate(cache_of, start):
    learnt = [post for post in read_cache(start.parent / "posts.h5").dataset.posts if post.split == "train"][:10]
    rows = [{"text": f"RT @x: {post.text}", "label": post.label, "split": "valid"} for post in learnt]
    new = texts(30, [KNOWN], every=2)
    rows += [
        {"text": one, "label": truth(one), "split": ("train", "valid", "test")[n % 3]} for n, one in enumerate(new)
    ]
    cache_of(rows)
    counts = Run(train(CACHE, start=start)).record().counts
    assert (counts["train"]["posts"], counts["valid"]["posts"]) == (20, 10)


def test_after_labelling_a_weak_head_flags_the_feeds_share_and_not_that_of_the_picked_posts(feed):
    answer(80, random=80)
    run = train(CACHE, "text-only", settings={"epochs": 1, "hidden": 8, "learning_rate": 1e-6})
    detector = Detector.from_pretrained(run, engine="torch")
    probabilities = detector.predict_proba([row["text"] for row in read_sheet(feed)])
    assert 0.04 < (probabilities >= detector.threshold).mean() < 0.18 and 0.04 < probabilities.mean() < 0.18


def test_stored_runs_from_a_start_score_as_they_did():
    for archive in ("stored/format-3.zip", "training/started-format-3.zip"):
        shutil.unpack_archive(ROOT / "tests" / archive)
    shutil.rmtree("runs")
    ids = [post.id for post in read_cache(CACHE).dataset.posts if post.split == "test"]
    for run, then in json.loads(Path("started/scores.json").read_text()).items():
        now = scored(run)
        assert now.probabilities == pytest.approx([then[ids.index(id)] for id in now.ids], abs=1e-4)


def test_a_stored_run_that_was_fitted_on_its_validation_posts_gives_no_score_of_them():
    shutil.unpack_archive(ROOT / "tests" / "training" / "started-format-3.zip")
    run, path = Run(Path("started/once")), Path("started/once/run.json")
    before, record = run.seen(), {**json.loads(path.read_text()), "chosen": 3}
    del record["sha256"]
    path.write_text(json.dumps({**record, "sha256": json_digest(record)}))
    assert "auc" not in sarc("info", run.path, "--json").stdout
    assert run.seen().train.tolist() == [*before.train, *before.valid] and not len(run.seen().valid_labels)


def test_what_a_start_has_learnt_is_neither_scored_nor_published(feed, cache_of, start):
    rows = [{**row, "label": truth(row["text"])} for row in read_sheet(feed)[:300]]
    cache_of(rows)
    voting = train(CACHE, "text-only", out="voting", settings={"epochs": 1, "neighbour_vote": 0.3})
    train(CACHE, start=voting, out="run")
    (result,) = sarc_json("eval", "--cache", CACHE, "--folds", 3)["results"]
    assert result["posts"] == evaluate(voting, CACHE)["posts"] < 50
    assert "Pack that model first" in refusal("pack", "--run", "run", "--out", "packed")
    sarc("pack", "--run", voting, "--out", "packed")
    warnings = evaluate(train(CACHE, start="packed", out="mine"), CACHE)["warnings"]
    assert "The model that mine was adapted from keeps no record" in " ".join(warnings)
    assert "one --cache" in refusal("train", "--cache", CACHE, "--cache", start.parent / "posts.h5", "--from", start)


def test_a_run_from_a_tuned_model_learns_pictures_and_predicts_on_its_own(bert, resnet, tmp_path, monkeypatch):
    rows = [{"text": text, "label": truth(text)} for text in texts(40, [KNOWN], every=2)]
    (corpus,) = extract(rows, bert, tune_blocks=1, name="corpus", engine="torch")
    ready = train(corpus, "text-only", out="packed", settings={"tune_blocks": 1, "epochs": 1, "ocr": True})
    for module in ("runs.locate", "training.start", "training.train", "training.choosing"):
        monkeypatch.setattr(f"sarcasm_pipeline.{module}.READY", ready.resolve())
    posts = [{**row, "ocr": "a view"} for row in make_posts(tmp_path, 48)]
    for number, post in enumerate(posts):
        tint = Image.new("RGB", (40, 30), ("blue", "red")[post["label"]])
        Image.blend(tint, noise(number), 0.2).save(post["image"])
    posts[-1]["text"] = rows[0]["text"]
    extract(write_csv(Path("posts.csv"), posts), resnet)

    done = sarc("train", "--cache", CACHE, "--from", "ready", "--out", "run")
    assert "Extraction adds that first" in done.stderr
    assert [one.stream.view for one in Run(Path("run")).record().inputs] == ["words", "pixels"]
    cached = scored("run")
    assert auc(cached.labels, cached.probabilities) == 1 and evaluate("run", CACHE)["left_out"]["seen"] == 1
    again = train(CACHE, start="run", out="again")
    shutil.rmtree("packed")
    for run in ("run", again):
        scores = Detector.from_pretrained(run).predict_proba([post for post in posts if post["id"] in cached.ids])
        assert np.allclose(scores, scored(run).probabilities, atol=2e-3)


def test_pictures_that_were_not_read_are_read_for_a_start_that_reads_their_words(bert, posts, monkeypatch):
    rows = [{"text": text, "label": truth(text)} for text in texts(40, [KNOWN], every=2)]
    (corpus,) = extract(rows, bert, name="corpus", engine="torch")
    on_words = train(corpus, "text-only", settings={"epochs": 1, "ocr": True})
    extract(posts, bert)
    monkeypatch.setattr(
        "sarcasm_pipeline.extraction.pictures._read_words",
        lambda new, had: had.add((key, "a view") for key in new) or {},
    )
    train(CACHE, start=on_words)
    assert {post.ocr for post in read_cache(CACHE).dataset.posts} == {"a view"}


def test_the_starts_encoder_takes_no_other_streams_place(start, tmp_path):
    rows = [{"text": text, "label": truth(text)} for text in texts(20, [KNOWN], every=2)]
    (tmp_path / "bert").mkdir()
    extract(rows, tiny.text_model(tmp_path / "bert", seed=1), engine="torch")
    before, run = features(CACHE), Run(train(CACHE, start=start))
    assert np.array_equal(features(CACHE)["bert:text"], before["bert:text"])
    _, own, output = features(CACHE)
    assert own.startswith("bert-") and output.startswith("start-log-odds-")
    assert [one.role for one in run.record().inputs] == ["text", "aux_text"]


def test_a_starts_output_outlasts_extraction_and_new_posts_get_theirs(thread_run, posts, bert, resnet):
    """No post has the context that this start reads."""
    rows = read_sheet(posts)
    for count in (len(rows) - 4, len(rows) - 4, len(rows)):
        extract(write_csv(posts, rows[:count]), [bert, resnet])
        notes = sarc("train", "--cache", CACHE, "--from", thread_run).stderr
        assert ("-log-odds-" in notes) != ("Reusing" in notes)
        (output,) = (values for name, values in features(CACHE).items() if name.endswith(":post"))
        assert len(output) == count and output.std() > 0


def test_posts_of_one_text_keep_their_own_imported_features_in_a_starts_output(bert):
    rows = [{"text": "such a view", "label": n % 2, "split": ("train", "valid")[n // 8]} for n in range(12)]
    rows = [{**row, "text": f"{row['text']} {'day ' * (n // 2)}"} for n, row in enumerate(rows)]
    (cache,) = extract(rows, bert)
    np.save("x.npy", [[row["label"], 1.0] for row in rows])
    np.save("x.ids.npy", [post.id for post in read_cache(cache).dataset.posts])
    sarc("cache", "import", "--cache", cache, "--stream", "other:text", "--from", "x.npy")
    first = train(cache, "text-only", roles={"text": "other"}, settings={"epochs": 2})
    train(cache, start=first)
    (output,) = (values for name, values in features(cache).items() if name.endswith(":post"))
    assert len(set(output[::2, 0])) == len(set(output[1::2, 0])) == 1 and output[0] != output[1]


def test_a_start_that_reads_context_serves_posts_without_any(thread_run, posts, bert, resnet):
    extract(posts, [bert, resnet])
    assert scored(train(CACHE, start=thread_run)).probabilities.std() > 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--head", "mmmoe"), "Leave out --head"), (("--epochs", 3), "Leave out --head"), ((), "`sarc label --cache")],
)
def test_what_a_warm_start_cannot_do_is_refused(feed, start, flags, message):
    assert message in refusal("train", "--cache", CACHE, "--from", start, *flags)


def test_without_a_head_train_compares_those_that_suit_and_says_why(bert, resnet, tmp_path):
    for number, row in enumerate(rows := make_posts(tmp_path, 64)):
        row["text"] = f"view {' '.join(str(number // 2))}"
        Image.new("RGB", (40, 30), (255 * row["label"], 3 * number, 0)).save(row["image"])
    extract(write_csv(Path("posts.csv"), rows), [bert, resnet])
    quick = ("train", "--cache", CACHE, "--epochs", 4, "--set", "batch_size=8", "--set", "lr=0.03")
    done = sarc_json(*quick)
    scores = {one["head"]: one["auc"] for one in done["choice"]["candidates"]}
    assert list(scores) == ["text-only", "linear"] and scores["linear"] > scores["text-only"] + 0.1
    assert done["head"] == "linear" and done["choice"]["posts"] == 48
    assert "The head is text-only, since it is the only one" in sarc(*quick, "--set", "hidden=4").stdout


def test_an_audit_rewrites_a_text_for_every_view_that_a_warm_run_reads(feed, cache_of, bert):
    rows = [{"text": text, "label": truth(text)} for text in texts(60, [KNOWN], every=2)]
    on_words = train(extract(rows, bert, name="first")[0], "text-only", settings={"ocr": True, "epochs": 2})
    cache_of([{**row, "label": truth(row["text"])} for row in read_sheet(feed)[:200]])
    run, cache = Run(train(CACHE, start=on_words)), read_cache(CACHE)
    assert len({one.stream.view for one in run.record().inputs}) == 2
    probe, tests = (
        Probe(run, None, cache, same_inputs(cache, run.record(), "test")),
        np.array(cache.dataset.rows("test")),
    )
    unchanged = {number: cache.dataset.posts[row].text for number, row in enumerate(tests)}
    assert probe.probabilities(tests, tests, unchanged) == pytest.approx(
        probe.probabilities(tests, tests, {}), abs=1e-3
    )


def test_picked_posts_are_counted_in_their_own_corpus(feed, bert):
    answer(80)
    other = extract(
        [{"text": text, "label": n % 2} for n, text in enumerate(texts(100, [KNOWN], 2, 700))], bert, name="b"
    )
    picked = len(read_cache(CACHE).dataset.rows("valid"))
    assert Run(train([CACHE, *other], "text-only", settings={"epochs": 1})).record().chosen == picked > 0
