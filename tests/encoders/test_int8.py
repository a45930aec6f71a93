import copy
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch

from sarcasm_pipeline import Detector, extract, train
from sarcasm_pipeline.encoders.engine import FINE_INT8, OnnxEngine
from sarcasm_pipeline.encoders.families import FAMILIES
from sarcasm_pipeline.encoders.int8 import TorchInt8, find_outliers, quantize
from sarcasm_pipeline.encoders.torch_engine import compile_graph
from tests import tiny
from tests.support import QUICK, cosines, features, refusal, sarc, sarc_json, write_csv

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs AVX2")
INT8 = ("--precision", "int8")


def test_each_row_is_scaled_on_its_own():
    torch.manual_seed(0)
    linear = torch.nn.Linear(64, 32).requires_grad_(False)
    rows = torch.randn(5, 64) * torch.tensor([[1.0], [1000], [0.001], [0], [1]]) + torch.tensor([[0.0]] * 4 + [[50]])
    layer = TorchInt8(linear)
    assert torch.equal(layer(rows), torch.cat([layer(row[None]) for row in rows]))
    assert ((layer(rows) - linear(rows)).norm(dim=1) / linear(rows).norm(dim=1)).max() < 0.015


class OneBlock(torch.nn.Sequential):
    def forward(self, states):
        return {"states": super().forward(states)}


def test_an_input_that_dwarfs_the_others_is_found_and_kept_exact():
    torch.manual_seed(0)
    linear, rows = torch.nn.Linear(64, 64).requires_grad_(False), torch.randn(2, 10, 64)
    assert find_outliers(linear, lambda: linear(rows)) == {linear: []}
    rows[..., 7] += 60
    assert find_outliers(linear, lambda: linear(rows)) == {linear: [7]}

    def error(precision):
        (folder := Path(precision)).mkdir()
        inputs = {"rows": rows.numpy()}
        compile_graph(OneBlock(copy.deepcopy(linear)), [inputs, inputs], OnnxEngine, precision, folder)
        return np.linalg.norm(OnnxEngine(folder, precision).run(inputs)["states"] - linear(rows).numpy())

    assert error(FINE_INT8) < error("int8") / 4


def assert_close_to_fp32_and_independent_of_the_batch(encoder, rows, engine):
    command = ("extract", "--encoder", encoder, "--engine", engine, "--data")
    sarc(*command, "posts.csv")
    sarc(*command, "posts.csv", *INT8)
    sarc(*command, write_csv(Path("one.csv"), rows[3:4]), *INT8, "--cache-dir", "alone")
    together, alone = features("cache/posts.h5"), features("alone/one.h5")
    assert len(together) == 2 * len(alone)
    for name, values in alone.items():
        exact = together[name.replace("-int8", "")]
        assert cosines(together[name], exact).mean() >= 0.99 and not np.array_equal(together[name], exact)
        np.testing.assert_allclose(values[0], together[name][3], rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("model_type", [name for name in FAMILIES if name not in ("resnet", "convnext")])
@pytest.mark.parametrize("engine", ["onnx", "torch"])
def test_int8_is_close_to_fp32_and_independent_of_the_batch(model_type, engine, posts, rows, tmp_path):
    assert_close_to_fp32_and_independent_of_the_batch(tiny.model(tmp_path / "model", model_type), rows, engine)


@pytest.mark.pretrained
def test_so_it_is_with_real_weights(posts, rows):
    assert_close_to_fp32_and_independent_of_the_batch("minilm", rows, "onnx")


def test_an_int8_stream_keeps_its_engine(posts, rows, bert):
    command = ("extract", "--encoder", bert, "--data", posts, *INT8)
    sarc(*command, "--engine", "torch")
    sarc("train", "--head", "text-only", "--cache", "cache/posts.h5", "--out", "run", *QUICK)
    write_csv(posts, [*rows, {**rows[0], "id": "new", "text": "a new view"}])
    assert "with torch, in int8" in sarc(*command).stderr
    assert "and stay on it" in sarc("predict", "--run", "run", "--text", "view", "--engine", "onnx").stderr
    assert "with ONNX Runtime, in int8" in sarc(*command, "--cache-dir", "new").stderr
    assert "with torch, in int8" in sarc("eval", "--run", "run", "--cache", "new/posts.h5").stderr


def test_a_run_on_int8_features_refuses_others(posts, bert, resnet):
    command = ("extract", "--encoder", bert, "--encoder", resnet, "--data", posts)
    assert "resnet runs in fp32" in sarc(*command, *INT8).stderr
    about = sarc_json("train", "--head", "linear", "--cache", "cache/posts.h5", "--out", "run", *QUICK)
    assert about["encoders"] == {"text": "bert-int8", "image": "resnet"}
    sarc(*command, "--cache-dir", "exact")
    scoring = ("eval", "--run", "run", "--cache", "exact/posts.h5")
    sarc(*shlex.split(refusal(*scoring).splitlines()[-1])[1:])
    assert sarc_json(*scoring)["results"][0]["posts"] == 6


@pytest.mark.parametrize(("value", "halved"), [(0.25, True), (0.1, False)])
def test_the_table_of_words_is_halved_only_without_loss(value, halved):
    table, ids = torch.nn.Embedding.from_pretrained(torch.full((3, 2), value)), torch.tensor([2])
    model = torch.nn.ModuleDict({"inner": torch.nn.ModuleDict({"word_embeddings": table})})
    quantize(model, TorchInt8)
    assert (model.inner.word_embeddings is not table) == halved
    assert torch.equal(model.inner.word_embeddings(ids), table(ids))


def test_only_the_ready_model_turns_to_int8_and_fp32_is_exact(posts, bert, monkeypatch):
    (cache,) = extract(posts, bert, image_source="none", tune_blocks=1, engine="torch")
    run = train(cache, "text-only", settings={"epochs": 1, "tune_blocks": 1, "calibrate": False})
    texts = ["a lovely day", "awful view", "a"]
    exact = Detector.from_pretrained(run, device="cpu").predict_proba(texts)
    monkeypatch.setattr("sarcasm_pipeline.inference.ensemble.READY", run)
    rounded = (ready := Detector.from_pretrained(run, device="cpu")).predict_proba(texts)
    assert rounded == pytest.approx(exact, abs=0.02) and not np.array_equal(rounded, exact)
    assert rounded == pytest.approx([ready.predict_proba([text])[0] for text in texts], abs=1e-6)
    assert np.array_equal(Detector.from_pretrained(run, device="cpu", precision="fp32").predict_proba(texts), exact)
