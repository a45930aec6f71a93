"""An audit as tables, for the terminal and the report alike."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sarcasm_pipeline.core.posts import CLASSES, SPLITS
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import in_a_line, in_points, shortened
from sarcasm_pipeline.metrics import THRESHOLD
from sarcasm_pipeline.report.conditions import date_in_words, not_scored
from sarcasm_pipeline.report.tables import Table, span
from sarcasm_pipeline.runs.audits import FEWEST_GROUPS, Audit, Finding

_SUSPECTS_SHOWN = 10
_IDS_SHOWN = 12
_LONGEST_TEXT = 100


@dataclass(frozen=True)
class Findings:
    """A page lists the rows of this table, which are sentences."""

    table: Table


def audit_tables(audit: Audit) -> list[Table]:
    tables = _dataset_tables if audit.kind == "dataset" else _run_tables
    return [table for table in tables(audit.measures) if table.rows]


def audit_parts(audit: Audit) -> list[Findings | Table]:
    """For the report: the findings, then the figures, each under a title that can stand alone."""
    rows = [[one.text, one.next_step, _posts_in_words(one)] for one in audit.findings]
    undated = "This audit has no date, and may be out of date. Run `sarc audit` again."
    notes = [f"Audited on {date_in_words(audit.made)}." if audit.made else undated]
    findings = Findings(Table(audit.verdict, ["finding", "what to do", "posts"], rows, notes, range(0)))
    return [findings, *(replace(table, title=f"{table.title}: {audit.subject}") for table in audit_tables(audit))]


def finding_lines(finding: Finding) -> list[str]:
    """For the terminal."""
    posts = [f"  {_posts_in_words(finding)}"] if finding.ids else []
    return [f"- {finding.text}", f"  What to do: {finding.next_step}", *posts]


def _posts_in_words(finding: Finding) -> str:
    rest = " `sarc audit` lists all with --json." * (len(finding.ids) > _IDS_SHOWN)
    return f"{finding.which}: {in_a_line(finding.ids, _IDS_SHOWN)}.{rest}" if finding.ids else ""


def _dataset_tables(measures: dict[str, Any]) -> Iterator[Table]:
    rows = [
        [split, f"{of['posts']:,}", f"{of['sarcastic']:,}", _percent(of["sarcastic"] / of["posts"], 1)]
        for split, of in measures["splits"].items()
        if of["posts"]
    ]
    notes = [f"Left out: {count:,} unlabelled posts."] if (count := measures["unlabelled"]) else []
    yield Table("Class balance", ["split", "posts", "sarcastic", "percent"], rows, notes)
    yield _duplicates_table(measures)
    rows = [
        [
            one["name"],
            *(
                f"{_percent(one['accuracy'][s])} ({_percent(one['chance'][s], 0)})" if s in one["chance"] else ""
                for s in SPLITS
            ),
            " / ".join(_percent(rate, 1) for rate in one["rates"] or ()),
            one["rule"],
        ]
        for one in measures["shortcuts"]
    ]
    notes = [
        "Accuracy in percent, with chance in brackets. Rules are fitted on train, and `rates` are a trait's among its "
        "other and its sarcastic posts. A trait that every post has, or none, is left out."
    ]
    yield Table("Shortcuts", ["shortcut", *SPLITS, "rates", "rule"], rows, notes, range(1, 5))
    rows = [
        [one["kind"], one["token"], f"{one['posts']:,}", _percent(one["sarcastic"], 0), f"{one['z']:+.1f}"]
        for one in measures["tokens"]
    ]
    notes = [
        "In train. z is that percentage's distance from all posts', in standard errors; beyond ±4 is hardly chance."
    ]
    yield Table("Telling tokens", ["kind", "token", "posts", "percent sarcastic", "z"], rows, notes, range(2, 5))
    if wrong := measures["wrong_labels"]:
        rows = [
            [
                one["id"],
                one["split"],
                CLASSES[one["label"]],
                f"{one['probability']:.3f}",
                shortened(one["text"], _LONGEST_TEXT),
            ]
            for one in wrong["posts"][:_SUSPECTS_SHOWN]
        ]
        notes = [
            f"{wrong['count']:,} in all, by {wrong['head']} under cross-validation (accuracy "
            f"{wrong['accuracy']:.1%}). These are a model's doubts: read them before you relabel."
        ]
        yield Table("Likely wrong labels", ["id", "split", "label", "probability", "text"], rows, notes, range(3, 4))


def _duplicates_table(measures: dict[str, Any]) -> Table:
    cells: dict[str, dict[str, str]] = {}
    for one in measures["duplicates"]:
        name = "a relative" if one["what"] == "family" else f"{'nearly ' * one['near']}the same {one['what']}"
        sample = f" of {one['compared']:,}" if one["compared"] < measures["splits"][one["split"]]["posts"] else ""
        cell = f"{one['posts']:,}{sample} ({one['other_label']:,})"
        cells.setdefault(name, {})[f"{one['split']} in {one['also_in']}"] = cell
    for one in measures["conflicts"]:
        cells.setdefault(f"the same {one['what']}", {})["copies with both labels"] = f"{one['posts']:,}"
    header = list(dict.fromkeys(column for row in cells.values() for column in row))
    rows = [[name, *(row.get(column, "") for column in header)] for name, row in cells.items()]
    return Table("Duplicates", ["posts with", *header], rows, ["In brackets, those whose copy has the other label."])


def _run_tables(measures: dict[str, Any]) -> Iterator[Table]:
    rows = [["none", "", *_scores(measures["metrics"]), "", "", ""]]
    for one in measures["changes"]:
        mean, low, high = (one["difference"][key] for key in ("mean", "low", "high"))
        moved = [in_points(mean), in_points(low, high), _percent(one["flipped"], 1)]
        rows.append([one["name"], f"{one['posts_changed']:,}", *_scores(one), *moved])
    header = [
        "change",
        "posts changed",
        "accuracy",
        "macro F1",
        "AUC",
        "difference",
        "95% interval",
        "verdicts flipped",
    ]
    tags = " Image tags stand in place of pictures." if View.TAGS in measures["image_source"] else ""
    notes = [f"Percent, on {measures['posts']:,} {measures['split']} posts.{tags} The difference is in macro F1."]
    notes += not_scored(measures["left_out"])
    if (threshold := measures["threshold"]) != THRESHOLD:
        notes.append(f"Sarcastic from probability {threshold:.3g}, the run's own threshold.")
    notes += ["Under each score is its 95% interval."] * bool(measures["intervals"])
    spans = [["", "", *_spans(one), "", "", ""] for one in (measures, *measures["changes"])]
    yield Table("Changed posts", header, rows, notes, intervals=spans)
    if pairs := measures["pairs"]:
        rows = [["with both labels", f"{pairs['groups']:,}", _percent(pairs["right"], 1)]]
        notes = [
            "Posts of a group share their topic, so a model that knows only topics is right half of the time."
            + f" Fewer than {FEWEST_GROUPS} groups are too few to tell." * (pairs["groups"] < FEWEST_GROUPS)
        ]
        header = ["groups", "count", "percent where the sarcastic post scores higher"]
        yield Table("Topic or sarcasm", header, rows, notes, intervals=[["", "", span((pairs["low"], pairs["high"]))]])
    rows = [[s["name"], f"{s['posts']:,}", _percent(s["sarcastic"], 0), *_scores(s)] for s in measures["slices"]]
    header = ["slice", "posts", "percent sarcastic", "accuracy", "macro F1", "AUC"]
    yield Table("Slices", header, rows, intervals=[["", "", "", *_spans(one)] for one in measures["slices"]])
    calibration = measures["calibration"]
    rows = [
        [
            f"{b['low']:.1f} to {b['high']:.1f}",
            f"{b['posts']:,}",
            _percent(b["probability"], 1),
            _percent(b["sarcastic"], 1),
        ]
        for b in calibration["bins"]
    ]
    notes = [
        f"Expected calibration error {_percent(calibration['error'], 1)} points, of which chance explains up to "
        f"{_percent(calibration['noise'], 1)}. Brier score {calibration['brier']:.3f}."
    ]
    yield Table("Calibration", ["probability", "posts", "percent expected", "percent sarcastic"], rows, notes)


def _scores(metrics: dict[str, float]) -> list[str]:
    auc = metrics["auc"]
    return [_percent(metrics["accuracy"]), _percent(metrics["macro_f1"]), "–" if auc is None else _percent(auc)]


def _spans(measured: dict[str, Any]) -> list[str]:
    return [span(measured["intervals"].get(metric)) for metric in ("accuracy", "macro_f1", "auc")]


def _percent(share: float, digits: int = 2) -> str:
    return f"{100 * share:.{digits}f}"
