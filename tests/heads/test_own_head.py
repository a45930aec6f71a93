"""The manual's example of a new head, and what guards a user's head."""

import shlex
from pathlib import Path

import pytest

from tests.support import QUICK, code_blocks, refusal, sarc, sarc_json

HEAD = "clash.py:Clash"


@pytest.fixture
def file():
    path = Path("clash.py")
    path.write_text(code_blocks("heads.md", "python")[0])
    return path


def test_the_manuals_head_learns_the_demo_posts(file, demo_cache):
    (result,) = sarc_json("eval", "--cache", demo_cache, "--head", HEAD, "--role", "text=bert")["results"]
    assert result["head"] == HEAD and result["accuracy"] >= 0.9


def test_the_manuals_commands_run(file, benchmarks):
    lines = code_blocks("heads.md", "sh")[0].splitlines()
    shown = [sarc(*shlex.split(line.replace("--seeds 10", "--seeds 2"))[1:], *QUICK).stdout for line in lines]
    assert "Holm's correction" in shown[-1] and HEAD in shown[-1]


def test_it_can_be_compared_with_its_own_robust_preset(file, benchmarks):
    results = sarc_json("eval", "--protocol", "mmsd3", "--head", HEAD, "--head", f"{HEAD}@robust", *QUICK)["results"]
    assert [(result["head"], result["preset"]) for result in results] == [(HEAD, "fast"), (HEAD, "robust")]


def test_opening_a_run_never_runs_the_file_unless_it_is_named_again(file, benchmarks):
    file.write_text(file.read_text() + "\nopen('ran', 'w').close()\n")
    sarc("train", "--head", HEAD, "--cache", "cache/mmsd.h5", "--out", "runs/own", *QUICK)
    scoring = ("eval", "--run", "runs/own", "--cache", "cache/mmsd.h5")
    sarc(*scoring, "--head", HEAD)
    Path("ran").unlink()
    sarc("info", "runs/own")
    sarc("report")
    assert f"--head {HEAD}" in refusal(*scoring)
    assert f"--head {HEAD}" in refusal("eval", "--protocol", "mmsd")
    assert not Path("ran").exists()


def test_an_edited_head_is_not_mistaken_for_the_old_one(file, benchmarks):
    command = ("train", "--head", HEAD, "--cache", "cache/mmsd.h5", *QUICK)
    old = sarc_json(*command)
    file.write_text(file.read_text().replace("GELU", "ReLU"))
    assert sarc_json(*command)["outcome"]["weights_sha256"] != old["outcome"]["weights_sha256"]
    assert "has changed" in refusal("eval", "--run", old["run"], "--cache", "cache/mmsd.h5", "--head", HEAD)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("self.mix(clash)", "self.mix(clash + clash.mean(0))", "differently alone and in a batch"),
        (".squeeze(1)", "", "must return Output"),
        ("class Clash(", "class Other(", "Choose from: Other"),
        ("import torch", "import torch,", "SyntaxError"),
    ],
)
def test_a_faulty_head_is_refused_before_it_trains(file, demo_cache, old, new, message):
    file.write_text(file.read_text().replace(old, new))
    assert message in refusal("train", "--head", HEAD, "--cache", demo_cache)


def test_a_leak_behind_weights_of_zero_is_found_after_training(file, demo_cache):
    source = file.read_text().replace("self.mix(clash)", "self.mix(clash + clash.mean(0))")
    file.write_text(
        source.replace("\n    def forward", "        nn.init.zeros_(self.classify.weight)\n\n    def forward")
    )
    assert "alone and in a batch" in refusal("train", "--head", HEAD, "--cache", demo_cache, *QUICK, "--out", "run")
    assert not sarc_json("info", "run")["finished"]


def test_the_report_shows_only_the_edited_head_whatever_it_outputs(file, benchmarks):
    command = ("eval", "--protocol", "mmsd", "--head", "linear", "--head", HEAD, *QUICK)
    sarc(*command)
    file.write_text(file.read_text().replace(", fused)", ', 1e9 * fused, {"fused": fused[:, 0]})'))
    sarc(*command)
    tables = [Path(path).name for path in sarc_json("report")["tables"] if "against" in path]
    assert len(tables) == 3 and "An earlier clash.py:Clash" in Path("report/report.html").read_text()
