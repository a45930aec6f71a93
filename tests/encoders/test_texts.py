"""A text is read by the rules that its stream has stored."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from sarcasm_pipeline import Detector, InputError, evaluate, extract, train
from sarcasm_pipeline.core.streams import Spec, Stream, TextRules
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders import checkpoints
from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.encoders.encoder import Encoder
from sarcasm_pipeline.encoders.families import NAMED, text_rules
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.store.index import read_cache
from sarcasm_pipeline.store.upgrades import upgraded_stream
from sarcasm_pipeline.training.roles import assign_roles
from tests.support import cosines, features, sarc, sarc_json, write_csv

THAI = "สวัสดีครับ วันนี้อากาศดี"


def ids_of(encoder, *texts, **rules):
    stream = find_checkpoint(str(encoder)).stream(View.TEXT)
    spec = replace(stream.fingerprint, preprocessing=replace(stream.fingerprint.text, **rules))
    return [tokens.ids for tokens in Encoder(replace(stream, fingerprint=spec), "cpu", "torch").inputs.prepare(texts)]


def stream_of(rules):
    spec = Spec("owner/model", "abc", "text", rules, "projected embedding", "fp32")
    return Stream("model", "owner/model", View.TEXT, spec)


@given(st.builds(TextRules, st.integers(1, 999), st.sampled_from(["", "query: ", "it's: "]), *[st.booleans()] * 3))
def test_a_spec_comes_back_from_its_stored_form_and_from_that_of_older_formats(rules):
    stream, older = stream_of(rules), asdict(stream_of(str(rules)))
    assert Stream.from_json(json.loads(json.dumps(asdict(stream)))) == stream
    assert Stream.from_json(upgraded_stream(older)) == stream


def test_the_keys_of_older_formats_stay():
    assert stream_of(TextRules()).fingerprint.digest == "b9ca4fdbd2dc26d0"
    assert stream_of(TextRules(clean=True)).fingerprint.digest != "b9ca4fdbd2dc26d0"
    unknown = asdict(stream_of("whitespace collapsed, cut at 77 tokens, stemmed"))
    assert upgraded_stream(unknown) == unknown


def test_prescribed_preprocessing_goes_by_the_models_name():
    rules = {name: text_rules(model_type, Path(source).name) for name, (source, model_type) in NAMED.items()}
    assert {name for name, of in rules.items() if of.prefix == "query: "} == {"e5-small"}
    assert {name for name, of in rules.items() if of.lower_case} == {"siglip2-b16"}
    assert rules["clip-l14-336"] == TextRules()


def test_each_rule_changes_the_tokens(bert, tmp_path):
    assert ids_of(bert, "view", prefix="such a ") == ids_of(bert, "such a view")
    assert ids_of(bert, "such a lovely view", limit=4) == ids_of(bert, "such a")
    posted = "RT @al: such a <b>view</b> https://t.co/x"
    assert ids_of(bert, posted, clean=True) == ids_of(bert, "such a view") != ids_of(bert, posted)
    cased = shutil.copytree(bert, tmp_path / "cased")
    transformers.AutoTokenizer.from_pretrained(bert, do_lower_case=False).save_pretrained(cased)
    assert ids_of(cased, "VIEW", lower_case=True) == ids_of(cased, "view") != ids_of(cased, "VIEW")


def test_unknown_emoji_are_spelled_out_and_a_run_of_one_only_once(bert, clip):
    assert ids_of(bert, "view🙄🙄🙄 👍🏽") == ids_of(bert, "view face with rolling eyes thumbs up medium skin tone")
    assert len(set(ids_of(bert, "view 😍", "view 🙄", spell_emoji=False))) == 1
    assert ids_of(clip, "view 😍") != ids_of(clip, "view smiling face with heart-eyes")


@pytest.mark.pretrained
def test_minilm_tells_emoji_apart_and_multilingual_reads_thai_and_a_typed_end_token():
    rows = [{"text": f"great {emoji}", "label": 0, "split": "test"} for emoji in "😍🙄😭"]
    extract(write_csv(Path("posts.csv"), rows), "minilm")
    first, *others = features("cache/posts.h5")["minilm:text"]
    assert cosines(first, others).max() < 0.9
    typed, thai, other_thai = ids_of("multilingual", "so </s> <s> good", THAI, "ขอบคุณมาก")
    assert not {0, 2} & set(typed[1:-1]) and thai != other_thai and 3 not in thai


def test_a_text_of_mostly_unknown_tokens_gets_a_note_with_the_fix(rows, bert):
    rows[0]["text"], rows[1]["text"] = THAI, f"such a lovely view {THAI}"
    command = ("extract", "--encoder", bert, "--data", write_csv(Path("posts.csv"), rows))
    assert "1 texts are mostly unknown to bert" in sarc(*command).stderr
    run = train("cache/posts.h5", "text-only", settings={"epochs": 1})
    first, second, *_ = sarc_json("predict", "--run", run, "--data", "posts.csv")["predictions"]
    assert (first["notes"], second["notes"]) == (
        ["text mostly unknown to bert (train with --encoder multilingual)"],
        [],
    )


def test_a_run_encodes_by_the_preprocessing_that_it_stored(posts, bert, monkeypatch):
    run = train(extract(posts, bert)[0], "text-only", settings={"epochs": 1})
    record = Run(run).record()
    texts = ["such a lovely view", "such a hideous day"]

    def scores(**changes):
        (one,) = record.inputs
        stream = replace(one.stream, fingerprint=replace(one.stream.fingerprint, **changes))
        monkeypatch.setattr(Run, "record", lambda run: replace(record, inputs=[replace(one, stream=stream)]))
        return Detector.from_pretrained(run).predict_proba(texts)

    assert np.ptp(scores()) > 1e-4 and np.ptp(scores(preprocessing=TextRules(limit=4))) < 1e-6
    for changes in ({"preprocessing": "cut at 4 tokens"}, {"pooling": "maximum"}, {"precision": "int4"}):
        with pytest.raises(InputError, match="Upgrade sarc"):
            scores(**changes)


def test_a_cache_and_a_run_from_before_the_emoji_rule_keep_working(rows, bert, monkeypatch):
    posts = write_csv(Path("posts.csv"), [{**row, "text": f"{row['text']} 🙄"} for row in rows])
    with monkeypatch.context() as earlier:
        earlier.setattr(checkpoints, "text_rules", lambda *model: TextRules())
        run = train(extract(posts, bert)[0], "text-only", settings={"epochs": 1})
    again = sarc("extract", "--encoder", bert, "--data", posts, "--json")
    assert json.loads(again.stdout)["encoded"] == 0 and "A new --cache-dir gets" in again.stderr
    (new,) = extract(posts, bert, cache_dir="new")
    assert cosines(features(new)["bert:text"], features("cache/posts.h5")["bert:text"]).max() < 0.999
    before, after = (
        read_predictions(Path(evaluate(run, one)["runs"][0]["predictions"])) for one in ("cache/posts.h5", new)
    )
    assert after.probabilities == pytest.approx(before.probabilities, abs=1e-4)
    with pytest.raises(InputError, match="no stream for the role aux_text"):  # What `eval` added is no second encoder.
        assign_roles(read_cache(new), ["text", "aux_text"], {}, tokens=False)
