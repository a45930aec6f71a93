"""The CUDA path: autocast, loss scaling and deterministic kernels."""

from pathlib import Path

import pytest
import torch

from sarcasm_pipeline.heads.registry import HEADS
from sarcasm_pipeline.runs.folder import Run
from tests.support import QUICK, cosines, features, sarc, sarc_json

pytestmark = pytest.mark.gpu


def test_fp16_features_agree_with_the_cpus(posts, clip, bert, resnet):
    command = ("extract", "--encoder", clip, "--encoder", bert, "--encoder", resnet, "--data", posts, "--tokens")
    sarc(*command, "--cache-dir", "gpu")
    assert {stream["fingerprint"]["precision"] for stream in sarc_json("info", "gpu/posts.h5")["streams"]} == {"fp16"}
    sarc(*command, "--cache-dir", "cpu", "--device", "cpu")
    on_cpu = features("cpu/posts.h5")
    assert all(cosines(values, on_cpu[name]).min() > 0.999 for name, values in features("gpu/posts.h5").items())


def test_predict_in_fp32_gives_the_cpus_scores(demo_run):
    command = ("predict", "--run", demo_run, "--text", "such a lovely view")
    assert "on cuda with torch, in fp32" in sarc(*command, "--precision", "fp32").stderr
    exact, on_cpu = (
        sarc_json(*command, *flags)["predictions"][0] for flags in (("--precision", "fp32"), ("--device", "cpu"))
    )
    assert exact["probability"] == pytest.approx(on_cpu["probability"], abs=1e-3)


@pytest.mark.parametrize(("head", "kind"), [(name, kind) for name, head in HEADS.items() for kind in head.reads])
def test_a_seed_gives_the_same_weights_twice(demo_cache, head, kind):
    command = ("train", "--head", head, "--cache", demo_cache, *QUICK, "--set", f"tokens={kind == 'tokens'}")
    assert sarc_json(*command, "--out", "a")["provenance"]["device"] == torch.cuda.get_device_name()
    sarc(*command, "--out", "b", "--memory", 0)
    assert Run(Path("a")).outcome() == Run(Path("b")).outcome()
