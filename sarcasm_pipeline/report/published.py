"""Our figures beside the published ones, with what makes them differ."""

import csv
from collections.abc import Sequence
from importlib.resources import files

from sarcasm_pipeline.core.protocols import protocol_title
from sarcasm_pipeline.report.tables import Table, conditions, inputs_of, percent
from sarcasm_pipeline.runs.results import Result

SOURCES = (
    "MM-MoE paper: “Beyond Spurious Cues: Adaptive Multi-Modal Fusion via Mixture-of-Experts for Robust Sarcasm "
    "Detection”. RCLMuFN paper: “RCLMuFN: Relational Context Learning and Multiplex Fusion Network for Multimodal "
    "Sarcasm Detection”."
)


def beside_published(results: Sequence[Result]) -> Table | None:
    """Results of one protocol, each head followed by the published rows that it stands for."""
    protocol = results[0].protocol
    published = [row for row in _read("published.csv") if row["protocol"] == protocol]
    if not published:
        return None
    rows = []
    for head in dict.fromkeys([*(result.head for result in results), *(row["head"] for row in published)]):
        for result in results:
            if result.head == head:
                figures = [percent(result, metric) for metric in ("accuracy", "f1", "macro_f1")]
                rows.append([result.label, *figures, inputs_of([result]), "no", "sarc"])
        for row in published:
            if row["head"] == head:
                kind = row["f1_kind"]
                f1 = ["", row["f1"]] if kind.startswith("macro") else [row["f1"], ""]
                source = row["source"] + ("" if kind in ("macro", "sarcastic class") else f" (kind of F1: {kind})")
                rows.append([row["method"], row["accuracy"], *f1, row["inputs"], row["other_test_posts"], source])
    header = ["method", "accuracy", "F1", "macro F1", "encoders and inputs", "uses other test posts", "source"]
    return Table(f"{protocol_title(protocol)} beside published results", header, rows, conditions(results), range(1, 4))


def ablation_beside_published(results: Sequence[Result]) -> Table:
    """An ablation of one head under one protocol. The first result is the whole head."""
    whole = results[0]
    published = {
        row["row"] or whole.label: row
        for row in _read("published_ablations.csv")
        if (row["head"], row["protocol"]) == (whole.head, whole.protocol)
    }
    header = ["head", "accuracy", "F1", "macro F1"]
    rows = [[result.label, *(percent(result, key) for key in ("accuracy", "f1", "macro_f1"))] for result in results]
    notes = conditions(results)
    if published:
        header += ["published accuracy", "published F1"]
        rows = [[*row, published[row[0]]["accuracy"], published[row[0]]["f1"]] for row in rows]
        notes.append(f"Published: {published[whole.label]['source']}, on real pictures.")
    return Table(f"Ablation of {whole.label}: {protocol_title(whole.protocol)}", header, rows, notes)


def _read(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((files("sarcasm_pipeline.report") / name).read_text("utf-8").splitlines()))
