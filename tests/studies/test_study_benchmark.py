import pytest

from benchmarks import training
from benchmarks.harness import Options


@pytest.mark.parametrize("head", ["mmmoe", "rclmufn"])
def test_both_sides_of_the_study_case_score_every_seed(tmp_path, head):
    contenders = training.study(head, Options(tmp_path, None, 1, tmp_path), posts=(128, 32, 32), seeds=2)
    scores = [contender() for contender in contenders.values()]
    assert [len(of) for of in scores] == [2, 2] and all(0 < score < 1 for of in scores for score in of)
