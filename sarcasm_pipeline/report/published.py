"""Our figures beside the published ones, with what makes them differ."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

from sarcasm_pipeline.core.protocols import protocol_title
from sarcasm_pipeline.core.wording import assignments
from sarcasm_pipeline.report.conditions import conditions, inputs_of, posts_of
from sarcasm_pipeline.report.tables import Table, percent, scores_table, span
from sarcasm_pipeline.runs.results import Result

SOURCES = (
    "MM-MoE paper: “Beyond Spurious Cues: Adaptive Multi-Modal Fusion via Mixture-of-Experts for Robust Sarcasm "
    "Detection”. RCLMuFN paper: “RCLMuFN: Relational Context Learning and Multiplex Fusion Network for Multimodal "
    "Sarcasm Detection”."
)
_METRICS = ("accuracy", "f1", "macro_f1")


def beside_published(results: Sequence[Result]) -> Table | None:
    """Results of one protocol, each head followed by the published rows that it stands for."""
    protocol = results[0].protocol
    published = [row for row in _read("published.csv") if row["protocol"] == protocol]
    if not published:
        return None
    rows, intervals = [], []
    for head in dict.fromkeys([*(result.head for result in results), *(row["head"] for row in published)]):
        for result in results:
            if result.head == head:
                figures = [percent(result, metric) for metric in _METRICS]
                rows.append([result.label, *figures, inputs_of([result]), "no", "sarc"])
                intervals.append(["", *(span(result.interval(metric)) for metric in _METRICS), "", "", ""])
        for row in published:
            if row["head"] == head:
                kind = row["f1_kind"]
                f1 = ["", row["f1"]] if kind.startswith("macro") else [row["f1"], ""]
                source = row["source"] + ("" if kind in ("macro", "sarcastic class") else f" (kind of F1: {kind})")
                rows.append([row["method"], row["accuracy"], *f1, row["inputs"], row["other_test_posts"], source])
                intervals.append([""] * len(rows[-1]))
    header = ["method", "accuracy", "F1", "macro F1", "encoders and inputs", "uses other test posts", "source"]
    title = f"{protocol_title(protocol)} beside published results"
    return Table(title, header, rows, conditions(results), range(1, 4), intervals)


def ablation_beside_published(results: Sequence[Result]) -> Table:
    """An ablation of one head under one protocol. The first result is the whole head."""
    whole = results[0]
    published = {
        row["row"] or whole.label: row
        for row in _read("published_ablations.csv")
        if (row["head"], row["protocol"]) == (whole.head, whole.protocol)
    }
    table = ablation_table(results, _METRICS)
    if not published:
        return table
    macro = any(row["head"] == whole.head and row["f1_kind"].startswith("macro") for row in _read("published.csv"))
    return replace(
        table,
        header=[*table.header, "published accuracy", f"published {'macro ' * macro}F1"],
        rows=[[*row, published[row[0]]["accuracy"], published[row[0]]["f1"]] for row in table.rows],
        intervals=[[*row, "", ""] for row in table.intervals],
        notes=[*table.notes, f"Published: {published[whole.label]['source']}, on real pictures."],
    )


def ablation_table(results: Sequence[Result], metrics: Sequence[str]) -> Table:
    """The whole head comes first. No row is the best: an ablation chooses nothing."""
    whole = results[0]
    title = f"Ablation of {whole.label}: {protocol_title(whole.protocol)}, {posts_of(whole)}"
    return replace(scores_table(title, results, metrics, ablation_notes(results)), best=set())


def ablation_notes(results: Sequence[Result]) -> list[str]:
    """What each row after the first takes away. Of a user's head, only the settings are known."""
    whole, *rows = results
    meanings = {row["row"]: row["meaning"] for row in _read("ablations.csv") if row["head"] == whole.head}
    notes = []
    for row in rows:
        changes = assignments({key: value for key, value in row.overrides.items() if whole.overrides.get(key) != value})
        notes.append(f"{row.label}: {meanings.get(row.label) or ', '.join(changes)}")
    return notes


def _read(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((files("sarcasm_pipeline.report") / name).read_text("utf-8").splitlines()))
