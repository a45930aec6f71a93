import json
from pathlib import Path

from sarcasm_pipeline.heads.registry import HEADS
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.results import load_studies
from sarcasm_pipeline.studies import reproduce
from tests.support import QUICK, refusal, sarc, sarc_json

TINY = ("--seeds", 1, "--epochs", 1)


def test_an_ablation_trains_each_row_once(benchmarks):
    command = ("ablate", "--head", "mmmoe", "--protocol", "mmsd3", *TINY)
    whole, *rows = sarc_json(*command)["results"]
    assert [row["label"] for row in rows] == list(HEADS["mmmoe"].ablations)
    assert {row["against"] for row in rows} == {whole["label"]}
    assert len({Run(Path(row["runs"][0]["run"])).outcome().weights_sha256 for row in [whole, *rows]}) == 8
    assert "Training" not in sarc(*command).stderr
    assert "no ablations" in refusal("ablate", "--head", "linear", "--protocol", "mmsd")


def test_a_sweep_chooses_on_the_training_versions_validation_posts(benchmarks):
    command = ("sweep", "--head", "mmmoe", "--protocol", "mmsd3", "--vary", "lr=1e-9,0.01", "--vary", "λ=0,1", *QUICK)
    swept = sarc_json(*command)
    assert [(result["cache"], result["split"]) for result in swept["results"]] == [("cache/mmsd.h5", "valid")] * 4
    best = max(swept["results"], key=lambda result: result["macro_f1"])
    assert swept["chosen"] == best["label"] and best["overrides"]["learning_rate"] == 0.01
    assert not list(Path("runs").rglob("*-test-*"))
    tested = sarc_json(*command, "--test")["results"][-1]
    assert (tested["label"], tested["cache"], tested["split"]) == (swept["chosen"], "cache/mmsd2.h5", "test")
    assert len(list(Path("runs").rglob("*-test-*.jsonl"))) == 1


def test_a_bad_value_stops_a_sweep_before_it_trains(benchmarks):
    assert "from 0 to 1" in refusal("sweep", "--head", "rclmufn", "--protocol", "mmsd", "--vary", "alpha=0.5,2")
    assert not Path("runs").exists()


def test_reproduce_runs_both_papers_and_writes_the_report(benchmarks, monkeypatch):
    short = {
        head: (protocols[:1], {setting: values[:2] for setting, values in sweeps.items()})
        for head, (protocols, sweeps) in reproduce.PAPERS.items()
    }
    monkeypatch.setattr(reproduce, "PAPERS", short)
    printed = sarc("reproduce", *TINY, "--json")
    done = json.loads(printed.stdout)
    assert "Experiment 8 of 8: the sweep of rclmufn's gamma under mmsd." in printed.stderr
    assert {(result["head"], result["protocol"]) for result in done["results"]} == {
        (head, protocol) for head in HEADS for protocol in ("mmsd", "mmsd2", "mmsd3", "mmsd4")
    }
    studies = load_studies(Path("runs"))
    assert [len(study.results) for study in studies if study.kind == "ablation"] == [8, 9]
    swept = [setting for study in studies for setting in study.varied]
    assert swept == ["mismatch_weight", "experts_per_type", "alpha", "beta", "gamma"]
    page = Path(done["report"]).read_text()
    sections = "Results Differences Published Ablations Sweeps Confusion Gates Parameters Features Errors"
    assert all(f">{title}</h2>" in page for title in [*sections.split(), "Learning curves"])
    assert page.index("over alpha") < page.index("over beta") < page.index("over gamma")
    assert all(figure in page for figure in ("91.57", "81.26", "attends across the batch", "74.19"))
