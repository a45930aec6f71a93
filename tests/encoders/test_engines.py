import logging
from pathlib import Path

import numpy as np
import pytest
import torch

import sarcasm_pipeline
from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders import engine as engines
from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.encoders.encoder import Encoder
from sarcasm_pipeline.encoders.engine import OnnxEngine
from sarcasm_pipeline.extraction.encode import time_to_expect
from tests.support import cosines, features, refusal, sarc

CPU = torch.device("cpu")


@pytest.fixture
def extract(posts, bert, monkeypatch):
    """With a folder of graphs of its own. Gives the notes."""
    monkeypatch.setenv("SARC_GRAPHS", "graphs")
    return lambda *flags: sarc("extract", "--encoder", bert, "--data", posts, "--device", "cpu", *flags).stderr


def test_a_graph_is_compiled_once_and_again_if_a_bit_of_it_changes(extract):
    assert "Compiling" in extract("--cache-dir", "a") and "Compiling" not in extract("--cache-dir", "b")
    for number, path in enumerate(sorted(Path("graphs").glob("*/*"))):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 64
        path.write_bytes(data)
        assert "Compiling" in extract("--cache-dir", number), path
        np.testing.assert_equal(features(f"{number}/posts.h5"), features("a/posts.h5"))
    assert number == 3


def test_torch_steps_in_where_no_graph_can_be_kept_unless_an_engine_was_named(extract, posts, bert):
    Path("graphs").touch()
    notes = extract()
    assert "Could not compile" in notes and "on the CPU with torch" in notes
    named = ("extract", "--encoder", bert, "--data", posts, "--cache-dir", "other", "--engine", "onnx")
    assert "use --engine torch" in refusal(*named, status=1)


def test_a_graph_that_disagrees_with_torch_is_never_used(extract, monkeypatch):
    forward = OnnxEngine._forward
    monkeypatch.setattr(OnnxEngine, "_forward", lambda *call: {k: v + 0.1 for k, v in forward(*call).items()})
    notes = extract()
    assert "a cosine of only" in notes and "with torch" in notes and not list(Path("graphs").glob("*/*"))


@pytest.mark.parametrize("engine", ["onnx", "openvino", "torch"])
def test_batches_side_by_side_give_the_same_features_and_restore_the_threads(bert, engine):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        encoder = Encoder(find_checkpoint(str(bert)).stream(View.TEXT), CPU, engine)
        batches = [dict(enumerate(encoder.inputs.prepare(["a view " * n]))) for n in range(1, 12)]
        together = list(encoder.encode(batches))
        assert torch.get_num_threads() == encoder.engine.lanes == 2
        for batch, own in zip(batches, together, strict=True):
            assert own[0].pooled == pytest.approx(encoder.run(batch)[0].pooled, abs=1e-5)
    finally:
        torch.set_num_threads(before)


def test_a_batch_that_does_not_fit_is_halved(bert):
    encoder = Encoder(find_checkpoint(str(bert)).stream(View.TEXT), CPU, "torch", tokens=True)
    texts = dict(enumerate(encoder.inputs.prepare([f"view {' '.join(str(number))}" for number in range(20)])))
    expected, sizes, room = encoder.run(texts), [], 6

    def cramped(module, arguments):
        sizes.append(len(arguments[0]))
        if sizes[-1] > room:
            raise torch.OutOfMemoryError

    encoder.engine.module.register_forward_pre_hook(cramped)
    assert all(cosines(one.tokens, expected[key].tokens).min() > 0.99999 for key, one in encoder.run(texts).items())
    assert sizes == [20, 10, 5, 5, 5, 5]
    room = 0
    with pytest.raises(SarcError, match="does not fit"):
        encoder.run(texts)


def test_what_cannot_run_here_is_refused_with_the_fix(posts, bert, monkeypatch):
    monkeypatch.setattr(engines, "cpu_has_bf16", lambda: False)
    for flags, fix in [
        (("--device", "cuda:99"), "one of: auto"),
        (("--device", "cuda", "--engine", "onnx"), "run on the CPU"),
        (("--precision", "bf16", "--engine", "onnx"), "openvino or torch"),
        (("--precision", "bf16", "--device", "cpu"), "no bf16 instructions"),
    ]:
        assert fix in refusal("extract", "--encoder", bert, "--data", posts, *flags)


def test_a_bf16_stream_keeps_its_precision_on_a_cpu_without_it(extract, monkeypatch):
    monkeypatch.setattr(engines, "cpu_has_bf16", lambda: False)
    extract("--precision", "bf16", "--engine", "torch")
    run = sarcasm_pipeline.train("cache/posts.h5", "text-only", settings={"epochs": 1})
    notes = sarc("predict", "--run", run, "--text", "view", "--device", "cpu").stderr
    assert "imitates" in notes and list(features("cache/posts.h5")) == ["bert-bf16:text"]


def test_a_day_on_the_cpu_is_a_warning():
    assert time_to_expect("They", 700, CPU) == "They will take about 12 min."
    assert time_to_expect("They", 86400, CPU).startswith("Warning: They will take about 24.0 hours. That is on the CPU")


def test_as_a_library_sarc_reports_through_logging(posts, bert, caplog, capsys, monkeypatch):
    logger = logging.getLogger("sarcasm_pipeline")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    sarcasm_pipeline.extract(posts, bert)
    assert "Running the text encoder" in caplog.text and "Running" not in capsys.readouterr().err
