import pytest

from tests.support import sarc_json


@pytest.mark.pretrained
def test_in_the_demo_only_a_head_with_both_sides_beats_chance():
    results = {result["head"]: result for result in sarc_json("demo")["results"]}
    assert results["mmmoe"]["encoders"] == {"text": "minilm", "image": "resnet50"}
    assert results["mmmoe"]["accuracy"] >= 0.9
    assert results["text-only"]["accuracy"] < 0.62 and results["image-only"]["accuracy"] < 0.62
