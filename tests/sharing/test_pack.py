"""A run made fit to publish."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sarcasm_pipeline import Detector, evaluate, extract, train
from sarcasm_pipeline.runs.folder import Run
from tests.support import refusal, sarc, sarc_json

TEXTS = [
    " a  LOVELY view",
    "RT @ann: awful &amp; day https://t.co/x",
    "day 🙄🙄 👍👍🏽 [SEP] view",
    "a lovely day, " * 30,
]


def scored_as_the_card_shows(folder):
    lines = Path(folder, "README.md").read_text("utf-8").split("```python\n")[1].partition("```")[0]
    barred = "import sys\nsys.modules.update(dict.fromkeys(['sarcasm_pipeline', 'torch', 'transformers', 'emoji']))"
    program = f"{barred}\n{lines}\nprint([probability(text) for text in {TEXTS!a}])"
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=environment)
    scores = json.loads(printed.splitlines()[-1])
    assert len(set(scores)) == len(TEXTS)
    return scores


def test_the_cards_lines_clean_a_text_and_serve_a_head_on_tokens_and_pictures(demo_cache):
    run = Run(train(demo_cache, "multiview-clip", settings={"epochs": 1, "calibrate": False}))
    run.write_record(replace(run.record(), text_convention="clean"))
    sarc("pack", "--run", run.path, "--out", "shared")
    expected = Detector.from_pretrained(run.path, engine="torch").predict_proba(TEXTS)
    assert scored_as_the_card_shows("shared") == pytest.approx(expected, abs=1e-4)
    assert Path("shared/onnx/image/graph.onnx").is_file() and Path("shared/cleaning.py").is_file()


def test_a_packed_run_scores_the_same_and_tells_nothing_of_its_posts(bert, rows, posts, tmp_path):
    (cache,) = extract(posts, bert, image_source="none", tune_blocks=1, engine="torch")
    settings = {"epochs": 2, "batch_size": 4, "tune_blocks": 1, "tune_rank": 2, "ocr": True, "calibrate": False}
    run = train(cache, "text-only", settings=settings)
    files = [Path(one) for one in sarc_json("pack", "--run", run, "--out", "shared", "--language", "EN")["files"]]
    assert set(files) == set(filter(Path.is_file, Path("shared").rglob("*"))) and len(files) == 11
    everything, seen = b"".join(map(Path.read_bytes, files)), Run(run).seen()
    secrets = [tmp_path.name, str(bert.parent), str(Path(__file__).parents[2]), '"p1', ".jpg", ".h5"]
    marks = [mark.tobytes() for mark in np.concatenate([seen.train, seen.valid, seen.train_content[:, 0]])]
    assert not [secret for secret in (*map(str.encode, secrets), *marks) if secret in everything]
    assert [path.name for path in files if b"lovely" in path.read_bytes()] == ["tokenizer.json"]  # As one of its words
    card = Path("shared/README.md").read_text()
    assert "12 training posts" in card and "does not see the scene" in card and "--encoder FOLDER" in card

    assert "--encoder FOLDER" in refusal("predict", "--run", "shared", "--text", "a view")
    texts, ocr = [row["text"] for row in rows], ["awful", None] * 12
    before = Detector.from_pretrained(run, engine="torch")
    after = Detector.from_pretrained("shared", encoders=[bert], engine="torch")
    assert np.array_equal(after.predict_proba(texts, ocr=ocr), before.predict_proba(texts, ocr=ocr))
    assert after.predict_proba([None], ocr=["awful"]) == after.predict_proba(["awful"]) != after.predict_proba(["a"])
    assert after.explain("какой чудесный сегодня день")["notes"] == ["not in English"]
    assert scored_as_the_card_shows("shared") == pytest.approx(before.predict_proba(TEXTS), abs=1e-4)
    packed = evaluate("shared", cache)
    assert packed["auc"] == evaluate(run, cache)["auc"] and "cannot tell whether it learnt" in str(packed["warnings"])
    assert "is in use" in refusal("pack", "--run", run, "--out", "shared")


def test_the_neighbours_stay_behind_and_the_head_is_calibrated_alone(demo_cache):
    asked = {"head": "concat-mlp", "roles": {"text": "bert", "image": "resnet"}}
    voting = train(demo_cache, settings={"epochs": 2, "neighbour_vote": 0.4}, **asked)
    alone = Run(train(demo_cache, settings={"epochs": 2}, **asked))
    assert "vote is left out" in sarc("pack", "--run", voting, "--out", "shared", "--no-onnx").stderr
    packed = Run(Path("shared"))
    assert not Path("shared/onnx").exists() and "onnx" not in Path("shared/README.md").read_text()
    assert packed.weights().keys() == alone.weights().keys() < Run(voting).weights().keys()
    assert packed.seen().valid_probabilities == pytest.approx(np.sort(alone.seen().valid_probabilities), abs=1e-3)
    assert evaluate("shared", demo_cache)["accuracy"] == evaluate(alone.path, demo_cache)["accuracy"]
