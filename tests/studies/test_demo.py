import pytest

from tests.support import assert_explains_the_demo, sarc_json


@pytest.mark.pretrained
def test_in_the_demo_only_a_head_with_both_sides_beats_chance_and_it_can_say_why(tmp_path):
    results = {result["head"]: result for result in sarc_json("demo")["results"]}
    assert results["mmmoe"]["encoders"] == {"text": "minilm", "image": "resnet50"}
    assert results["mmmoe"]["accuracy"] >= 0.9
    assert results["text-only"]["accuracy"] < 0.62 and results["image-only"]["accuracy"] < 0.62
    assert_explains_the_demo(results["mmmoe"]["runs"][0]["run"], tmp_path / "demo", posts=5)
