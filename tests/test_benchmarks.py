"""The benchmarks compare like with like. Their timings are not tested."""

import pytest
import torch

from benchmarks import extraction, harness, training
from benchmarks.harness import Options
from sarcasm_pipeline.encoders.engine import Compute
from tests.support import cosines, features, sarc


@pytest.fixture
def options(tmp_path):
    return Options(tmp_path, None, 1, tmp_path)


@pytest.mark.parametrize("head", ["mmmoe", "rclmufn"])
def test_both_sides_of_a_training_case_start_from_one_loss_and_learn(options, head):
    pair = training.Pair(head, "fast", 128, options)
    weights = [pair.plain.classify.weight, pair.trainer.model.head.classify.weight]
    before = [weight.clone() for weight in weights]
    pair.step()
    pair.plain_steps([pair.plain_batch])
    assert not any(map(torch.equal, weights, before))


def test_the_timed_extraction_gives_the_commands_features(tmp_path, rows, posts, resnet):
    sarc("extract", "--encoder", resnet, "--data", posts)
    timed = extraction.Sarc(str(resnet), Compute("cpu"), [tmp_path / row["image"] for row in rows], tmp_path)()
    assert cosines(timed(), features("cache/posts.h5")["resnet:pixels"]).min() > 0.999


def test_contenders_that_disagree_stop_the_run():
    with pytest.raises(SystemExit, match="disagree"):
        harness.require_agreement("these", [[1.0, 0]], [[1.0, 0.1]], 0.9999)
