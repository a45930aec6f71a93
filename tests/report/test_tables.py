"""Ranking, ties and exports, on results that are made up."""

import csv
import io
import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from sarcasm_pipeline.heads.registry import HEADS
from sarcasm_pipeline.metrics import decide, measure
from sarcasm_pipeline.metrics.comparison import Difference, corrected
from sarcasm_pipeline.metrics.intervals import intervals
from sarcasm_pipeline.report import plots
from sarcasm_pipeline.report.cards import confident_mistakes
from sarcasm_pipeline.report.conditions import conditions, inputs_of, leaks, unequal_inputs
from sarcasm_pipeline.report.exports import to_csv, to_latex, to_markdown
from sarcasm_pipeline.report.page import build_sections
from sarcasm_pipeline.report.published import (
    ablation_beside_published,
    ablation_notes,
    beside_published,
    published_settings,
)
from sarcasm_pipeline.report.summary import ablations_summary, published_summary, results_summary, sweeps_summary
from sarcasm_pipeline.report.sweeps import sweep_tables, sweeps_overview
from sarcasm_pipeline.report.tables import Table, differences_table, lead_in_words, results_table
from sarcasm_pipeline.runs.comparison import compare_results
from sarcasm_pipeline.runs.predictions import Predictions, write_predictions
from sarcasm_pipeline.runs.results import (
    Result,
    SeedResult,
    Study,
    load_studies,
    read_seeds,
    save_study,
)

LABELS = np.arange(200) % 2


def result(head, *wrong, label=None, split="test", **overrides):
    """Each seed is narrowly wrong about one slice of the posts."""
    runs = []
    for seed, rows in enumerate(wrong):
        scores = np.where(LABELS, 0.9, 0.1)
        scores[rows] = np.where(LABELS, 0.45, 0.55)[rows]
        path = Path(f"{head}-{len(list(Path().iterdir()))}.jsonl")
        write_predictions(path, Predictions(list(map(str, range(200))), LABELS, scores, {}, np.empty((0, 0))))
        spans = intervals(LABELS, decide(scores), scores)
        runs.append(SeedResult(seed, "", str(path), measure(LABELS, scores), intervals=spans))
    about = ("posts", head, "fast", overrides, label or head, split, "posts.h5", "", "", 200, 0, 0, 0, False, "none")
    return Result(*about, {"text": "bert"}, "pooled", 1, runs)


def lead_of(results):
    return compare_results(results).lead


def test_the_best_is_compared_with_the_second_in_whatever_order_they_come():
    results = [result("linear", slice(60)), result("mmmoe", slice(20)), result("rclmufn", slice(5, 21))]
    lead = lead_of(results)
    assert (lead.best.label, lead.second.label, lead.difference.holds) == ("rclmufn", "mmmoe", False)
    assert lead.difference.mean == pytest.approx(0.02) and "other posts could reverse it" in lead_in_words(lead)
    assert "would last on other posts. With one seed" in lead_in_words(lead_of(results[:2]))
    rows = results_table(results).flat().rows
    assert [row[0].strip() for row in rows] == ["rclmufn (best)", "95%", "mmmoe", "95%", "linear", "95%"]


def test_a_lead_must_also_outlast_the_seeds():
    steady = result("linear", slice(40), slice(42), slice(44))
    assert lead_in_words(lead_of([steady, result("mmmoe", slice(10), slice(14), slice(11))])).endswith(
        "The lead holds."
    )
    lucky = lead_of([steady, result("mmmoe", slice(2), slice(44), slice(44))])
    assert (
        lucky.difference.low > 0
        and not lucky.difference.holds
        and "other seeds could reverse it" in lead_in_words(lucky)
    )


@pytest.mark.parametrize("commands", [1, 2])
@pytest.mark.parametrize("best_first", [False, True])
@pytest.mark.parametrize(("more_heads", "holds"), [(0, True), (5, False)])
def test_a_lead_has_one_verdict_everywhere_which_allows_for_all_comparisons(more_heads, holds, best_first, commands):
    """Over the seeds, the lead has p = 0.020 on its own."""
    best = result("mmmoe", slice(10), slice(10), slice(10))
    second = result("linear", slice(30), slice(36), slice(43))
    others = [result(f"head{n}", slice(11), slice(14), slice(90 + n)) for n in range(more_heads)]
    pair = [best, second] if best_first else [second, best]
    terminal = compare_results([*pair, *others])
    stored = [terminal.results] if commands == 1 else [compare_results(pair).results, others]
    page = {one.title: one.parts for one in build_sections([Study("comparison", of) for of in stored], [])}
    assert terminal.lead.second.label == "linear" and terminal.lead.difference.p < 0.05
    assert terminal.lead.to_json()["holds"] == terminal.results[1].differences["macro_f1"].holds == holds
    assert ("The lead holds" in page["Summary"][0].text) == ("The lead holds" in page["Results"][0].notes[0]) == holds
    assert page["Differences"][1].rows[0][-1] == ("yes" if holds else "no")


def test_with_one_seed_the_test_over_posts_is_corrected_too():
    whole, worse = result("mmmoe", slice(20)), result("linear", slice(4, 34))
    alike = [result(f"head{n}", slice(n + 1, n + 21)) for n in range(7)]
    alone, among = (
        compare_results(of).results[1].differences["macro_f1"] for of in ([whole, worse], [whole, worse, *alike])
    )
    assert alone.high == among.high < 0 and alone.holds and not among.holds


def test_differences_stored_in_format_2_get_todays_verdicts():
    rows = [result("mmmoe", slice(20)), result("clear", slice(80)), result("narrow", slice(4, 34))]
    rows = compare_results([*rows, *(result(f"head{n}", slice(n + 1, n + 21)) for n in range(7))], with_lead=False)
    save_study(Path("runs"), Study("ablation", rows.results, snapshot={"posts.h5": {"posts": "1"}}))
    (path,) = Path("runs/results").iterdir()
    body = json.loads(path.read_text())
    body |= {"version": 2, "basis": body.pop("snapshot")}
    for difference in (one for row in body["results"] for one in row["differences"].values()):
        del difference["p_posts"], difference["seeds"]
    path.write_text(json.dumps(body))
    (study,) = load_studies(Path("runs"))
    assert [row.differences for row in study.results] == [row.differences for row in rows.results]
    assert [row.label for row in study.results[1:] if row.differences["macro_f1"].holds] == ["clear"]
    assert list(study.snapshot.values()) == [{"posts": "1"}]


def test_errors_that_the_mean_of_the_seeds_would_hide_are_listed():
    seeds = read_seeds(result("linear", slice(6), slice(6, 12), slice(11, 18)))
    mistakes = confident_mistakes("linear", seeds, [])
    assert mistakes.count == "Its 3 seeds gave 19 wrong verdicts, on 18 of 200 posts. These are 8 of them."
    first = mistakes.posts[0]
    assert (first.id, first.verdict) == ("11", "Labelled sarcastic, but predicted not sarcastic by 2 of 3 seeds.")


def test_a_tied_sweep_names_no_winner_and_each_sweep_has_its_own_title():
    def swept(key, *wrong):
        points = [result("linear", w, label=f"{key}={n}", split="valid", **{key: n}) for n, w in enumerate(wrong)]
        return sweep_tables(Study("sweep", points, [key], f"{key}=0"), None)[0]

    tied, won = swept("patience", slice(10), slice(10)), swept("warmup", slice(10), slice(20))
    assert tied.notes[0].startswith("There is no winner") and not tied.best
    assert won.notes[0] == "Chosen by validation macro F1: warmup=0." and (0, 0) in won.best
    assert "over patience (0, 1)" in tied.title and "over warmup (0, 1)" in won.title


def test_an_ablation_is_named_only_if_its_difference_holds():
    changes = {
        "worse": (-0.02, -0.03, -0.01, 0.01, 0.04, 0.001),
        "luck": (-0.02, -0.03, -0.01, 0.03, 0.9, 0.001),
        "better": (0.02, 0.01, 0.03, 0.01, 0.04, 0.001),
    }
    rows = [replace(result("a", label=row), differences={"macro_f1": Difference(*of)}) for row, of in changes.items()]
    (sentence,) = ablations_summary([Study("ablation", [result("a", slice(1), slice(2)), *rows])])
    assert sentence.text.endswith("these change macro F1 reliably: worse (-2.00), better (+2.00).")


def test_a_table_of_differences_says_which_hold_and_rounds_no_end_to_zero():
    changes = {"clear": (0.02, 0.00004, 0.03), "unclear": (0.01, -0.00004, 0.02), "same": (0, -1e-17, 0)}
    rows = [
        replace(
            result("a", slice(1), label=row),
            differences=corrected([{"macro_f1": Difference(*of, None)}])[0],
            against="a",
        )
        for row, of in changes.items()
    ]
    assert differences_table(rows).rows == [
        ["clear", "+2.00", "+0.004 to +3.00", "0.050", "for this seed"],
        ["unclear", "+1.00", "-0.004 to +2.00", "0.051", "no"],
        ["same", "+0.00", "+0.00 to +0.00", "1.000", "no"],
    ]


def test_the_summary_calls_a_head_the_best_only_if_its_lead_holds():
    def answer(*group):
        return next(results_summary([group], [lead_of(group)])).answer

    first = result("rclmufn", slice(5, 21))
    assert answer(first, result("linear", slice(60))) == "On posts, rclmufn is the best of 2 heads, for this seed."
    assert "cannot be checked" in next(results_summary([[first, result("linear", slice(60))]], [None])).answer
    assert answer(first, result("mmmoe", slice(20))).endswith("has the highest score of 2 heads, but no clear lead.")


def test_an_encoder_that_not_every_head_reads_is_named():
    heads = [result(head, slice(1)) for head in ("linear", "mmmoe", "rclmufn")]
    assert unequal_inputs(heads) == []
    second = [replace(one, encoders={"text": "bert", "aux_text": "e5"}) for one in heads]
    assert "only rclmufn reads e5. So a difference" in " ".join(conditions([*heads[:2], second[2]]))
    assert "linear does not read e5." in unequal_inputs([heads[0], *second[1:]])[0]
    assert "only a reads token features" in unequal_inputs([*heads, replace(result("a"), features="tokens")])[0]
    assert unequal_inputs([heads[0], replace(second[1], protocol="others")]) == []


def test_a_side_that_is_read_in_another_way_is_named_but_not_a_side_that_is_left_out():
    both = replace(result("a"), encoders={"text": "clip", "image": "clip"}, image_source="pixels")
    other = replace(both, label="b")
    assert unequal_inputs([both, replace(other, encoders={"text": "clip"}, image_source="none")]) == []
    for change, what in [
        ({"image_source": "tags"}, "image tags"),
        ({"overrides": {"tune_blocks": 2}}, "tuned blocks"),
        ({"encoders": {**both.encoders, "ocr": "clip"}, "reads_ocr": True}, "the words in pictures"),
        ({"reads_ocr": True}, "the words in pictures"),
        ({"encoders": {**both.encoders, "context": "clip"}}, "the context"),
    ]:
        assert f"only b reads {what}" in unequal_inputs([both, replace(other, **change)])[0]


def test_a_leak_is_told_once_and_only_of_the_models_that_have_it():
    def seen(head, count, protocol="mmsd"):
        return replace(result(head), seen_in_training=count, protocol=protocol)

    def told(*results):
        return [
            leak.replace("trained or validated on copies of scored posts, which can flatter a score", "…")
            for leak in leaks(results)
        ]

    assert told(seen("a", 3), seen("b", 3), seen("a", 1, "mmsd2"), seen("b", 1, "mmsd2")) == [
        "Leak: every model was …: 3 of 200 under mmsd, 1 of 200 under mmsd2."
    ]
    assert told(seen("a", 3), seen("b", 0), seen("c", 3), seen("d", 9)) == [
        "Leak: a, c were …: 3 of 200.",
        "Leak: d was …: 9 of 200.",
    ]
    namesake = replace(seen("a", 4), cache="b/posts.h5", data_digest="others")
    assert told(seen("a", 200), namesake) == ["Leak: a was …: 200 of 200 in posts.h5, 4 of 200 in b/posts.h5."]


def test_sweeps_are_summed_up_with_how_surely_each_chose():
    def swept(*wrong, test=()):
        points = [result("linear", w, label=f"lr={n}", split="valid", lr=n) for n, w in enumerate(wrong)]
        return Study("sweep", [*points, *(result("linear", w, lr=0) for w in test)], ["lr"], "lr=0"), lead_of(points)

    clear = swept(slice(10), slice(60), slice(40), test=[slice(20)])
    studies, leads = zip(clear, swept(slice(10), slice(12)), swept(slice(10), slice(10)), strict=True)
    assert [row[1:] for row in sweeps_overview(studies, leads).rows] == [
        ["lr=0", "for this seed", "", "95.00", "70.00", "90.00"],
        ["lr=0", "no", "", "95.00", "94.00", ""],
        ["a tie in lr", "no", "", "95.00", "95.00", ""],
    ]
    assert ["does not hold" in one.text for one in sweeps_summary(studies, leads)] == [False, True, False]
    assert next(sweeps_summary(studies * 2, leads * 2)).text.endswith("in 2 of them, in 2 for one seed only.")
    assert next(sweeps_summary(studies * 2, [None] * 5 + [leads[1]])).text.endswith(
        "none of the 1 that could be checked."
    )
    assert "holds" not in next(sweeps_summary(studies * 2, [None] * 6)).text


def test_a_papers_head_is_set_against_its_paper_with_why_they_differ():
    group = [result(head, slice(wrong)) for head, wrong in (("textcnn", 20), ("mmmoe", 40))]
    group = [replace(one, protocol="mmsd3", image_source="tags", posts=2409, sarcastic=1037) for one in group]
    standing, caveat = published_summary([group])
    assert standing.text.endswith("mmmoe's accuracy in points is -1.6 on mmsd3. By macro F1, it ranks 2 of 2.")
    assert all(cause in caveat.text for cause in ("image tags", "other encoders", "other settings"))
    as_published = replace(group[1], preset="paper", image_source="pixels", encoders={"text": "clip-l14-336"})
    assert len(list(published_summary([[as_published]]))) == 1
    for change in ({"protocol": "posts"}, {"posts": 48}, {"overrides": {"gating": False}}):
        assert not list(published_summary([[replace(as_published, **change)]]))
    assert "other test posts" in beside_published([replace(as_published, posts=48)]).notes[0]
    latex = to_latex(beside_published(group), "published")
    assert "MM-MoE (sarc) & 80.00" in latex and "MM-MoE & 81.61" in latex and r"\begin{table*}" in latex
    assert "Preset: fast." in latex

    change = {"macro_f1": Difference(0, -0.01, 0.01, None)}
    ablation = [group[1], replace(group[1], label="w/o All Cross", differences=change, against="mmmoe")]
    assert ablation_beside_published(ablation)[1].rows[0][-1] == "-9.25"
    whole, row = (replace(result("rclmufn", slice(wrong)), protocol="mmsd2") for wrong in (20, 40))
    changes = ablation_beside_published([whole, replace(row, label="w/o RCLM", differences=change)])[1]
    assert (changes.header[-2:], changes.rows[0][-2:]) == (["in F1", "published change in F1"], ["-10.00", "-4.07"])
    assert [
        published_settings(replace(result("rclmufn"), protocol=on), ["alpha"]) for on in ("mmsd", "mmsd2", "x")
    ] == [
        "α = 0.9",
        "α = 0.6",
        "",
    ]


def test_a_tuned_encoder_is_not_called_frozen():
    assert [inputs_of([result("a", tune_blocks=n)]) for n in (0, 2)] == ["frozen bert; text", "tuned bert; text"]


@pytest.mark.parametrize("head", ["mmmoe", "rclmufn"])
def test_every_ablation_is_explained_in_words(head):
    rows = [result(head, label=label, **changes) for label, changes in HEADS[head].ablations.items()]
    notes = ablation_notes([result(head), *rows, result(head, label="thin", hidden=8)])
    assert all(note.endswith(".") for note in notes[:-1]) and notes[-1] == "thin: hidden=8"


def test_a_table_for_a_paper_has_display_names_the_best_in_bold_and_a_label():
    table = results_table([result("text-only", slice(60)), result("mmmoe", slice(20))])
    latex = to_latex(table, "posts")
    assert r"\textbf{MM-MoE} & \textbf{90.00}" in latex and "Text only & 70.00" in latex
    assert r"\label{tab:posts}" in latex and r"{\scriptsize 85.1--93.4}" in latex
    assert "| **mmmoe** | **90.00** (85.1–93.4) |" in to_markdown(table)
    best = next(csv.DictReader(io.StringIO(to_csv(table).removeprefix("\ufeff"))))
    assert (best["head"], best["accuracy"], best["accuracy, 95% interval"]) == ("mmmoe", "90.00", "85.1–93.4")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_whatever_a_table_holds():
    odd = "[a] *b* \\input{x} 50% é ß ą « 🙃 يوم 日本 → λ “q” #_&$~^|<>\x07"
    tables = [results_table([result("linear", slice(60)), result("mmmoe", slice(20))])]
    tables.append(Table(odd, [odd, "n"], [[odd, "-1.0"], ["*", odd]], [odd]))
    body = "".join(to_latex(table, str(number)) for number, table in enumerate(tables))
    Path("a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}", "utf-8"
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "a.tex"], capture_output=True, check=False)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_an_error_has_its_threshold_beside_its_probability():
    seed = Predictions(["a", "b"], np.array([0, 0]), np.array([0.276, 0.25001]), {}, np.empty((0, 0)), 0.25)
    assert [card.probabilities for card in confident_mistakes("", [seed], []).posts] == [
        "Probability of sarcasm: 0.276 (threshold 0.25).",
        "Probability of sarcasm: 0.25001 (threshold 0.25).",
    ]
    in_folds = replace(seed, extras={"fold/threshold": np.array([0.1, 0.9])})
    assert [card.probabilities[-16:] for card in confident_mistakes("", [in_folds], []).posts] == ["(threshold 0.1)."]


@pytest.fixture
def panels(monkeypatch):
    """The axes of each figure that is drawn."""
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.extend(figure.axes))
    return drawn


def test_an_ablations_plot_has_the_order_and_the_verdicts_of_its_table(panels):
    wrong = {"whole": slice(0), "clear": slice(60), "doubtful": slice(4), **{name: slice(1) for name in "abcdef"}}
    results = compare_results([result("mmmoe", of, label=name) for name, of in wrong.items()], with_lead=False).results
    assert results[2].differences["macro_f1"].high < 0  # Only the correction for many comparisons denies it.
    plot, table = plots.ablation_differences(results[1:]), differences_table(results)
    assert [label.get_text() for label in panels[0].get_yticklabels()] == [row[0] for row in table.rows]
    verdicts = {colour: name for name, colour in plot.legend.items()}
    drawn = [verdicts[line.get_color()] for line in panels[0].lines if line.get_marker() == "o"]
    assert drawn == ["does not hold"] * 7 + ["holds for this seed"]
    assert [row[-1] for row in table.rows] == ["no"] * 7 + ["for this seed"]


def test_a_sweeps_curve_runs_over_sorted_values(panels):
    points = [result("linear", slice(n), learning_rate=rate) for n, rate in enumerate((0.01, 0.00001, 0.001))]
    plots.sweep_curve(points, ["learning_rate"])
    assert [label.get_text() for label in panels[0].get_xticklabels()] == ["1e-05", "0.001", "0.01"]
    assert list(panels[0].lines[0].get_ydata()) == [100 * points[n].mean("macro_f1") for n in (1, 2, 0)]
