"""Our figures beside the published ones, with what makes them differ."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files

from sarcasm_pipeline.core.benchmarks import PROTOCOLS, protocol_title
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import assignments, in_points
from sarcasm_pipeline.data.sources import PUBLISHED_COUNTS
from sarcasm_pipeline.report.conditions import conditions, inputs_of, posts_of
from sarcasm_pipeline.report.tables import Table, differences_table, percent, scores_table, span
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
    notes = [*why_they_differ(results), *conditions(results)]
    if any(row["other_test_posts"] != "no" for row in published):
        notes.append("A method that uses other test posts can gain from their order, where that gives labels away.")
    return Table(title, header, rows, notes, range(1, 4), intervals)


def why_they_differ(results: Sequence[Result]) -> list[str]:
    """Of results on the benchmarks."""
    causes = {
        "other test posts than the papers'": not all(map(_on_published_posts, results)),
        "image tags in place of pictures": any(one.image_source == View.TAGS for one in results),
        "other encoders than CLIP": any("clip" not in " ".join(one.encoders.values()).casefold() for one in results),
        "other settings than those of `--preset paper`": any(one.preset != "paper" or one.overrides for one in results),
    }
    if not (found := [cause for cause, present in causes.items() if present]):
        return []
    return [f"A gap to a published figure does not refute it, since results here rest on: {'; '.join(found)}."]


def published_accuracy(result: Result) -> float | None:
    """As a share, if the result is of one of the two papers' own heads, unchanged, on a benchmark's test posts."""
    if result.overrides or not _on_published_posts(result):
        return None
    papers = {row["head"] for row in _read("published_ablations.csv")}
    rows = (row for row in _read("published.csv") if (row["head"], row["protocol"]) == (result.head, result.protocol))
    return next((float(row["accuracy"]) / 100 for row in rows if result.head in papers), None)


def published_settings(point: Result, settings: Sequence[str]) -> str:
    """What a head's paper chose for these settings. The protocol of a sweep's `point` is the dataset it trains on."""
    rows = (row for row in _read("published_settings.csv") if row["setting"] in settings)
    own = (row for row in rows if (row["head"], row["trained_on"]) == (point.head, point.protocol))
    return ", ".join(f"{row['symbol'] or row['setting']} = {row['value']}" for row in own)


def ablation_beside_published(results: Sequence[Result]) -> list[Table]:
    """The scores of an ablation of one head under one protocol, and their changes. The first is the whole head."""
    whole = results[0]
    published = {
        row["row"] or whole.label: row
        for row in _read("published_ablations.csv")
        if (row["head"], row["protocol"]) == (whole.head, whole.protocol)
    }
    scores, changes = ablation_table(results, _METRICS), differences_table(results)
    changes = replace(changes, title=f"Ablation, {changes.title}")
    if not published:
        return [scores, changes]
    macro = any(row["head"] == whole.head and row["f1_kind"].startswith("macro") for row in _read("published.csv"))
    f1, source = f"{'macro ' * macro}F1", f"Published: {published[whole.label]['source']}, on real pictures."
    shares = {label: float(row["f1"]) / 100 for label, row in published.items()}
    if not macro:  # Like beside like
        own = {row.label: in_points(row.mean("f1") - whole.mean("f1")) for row in results}
        changes = changes.with_column("in F1", own)
    for title, column in (("published accuracy", "accuracy"), (f"published {f1}", "f1")):
        scores = scores.with_column(title, {label: row[column] for label, row in published.items()})
    theirs = {label: in_points(share - shares[whole.label]) for label, share in shares.items()}
    changes = changes.with_column(f"published change in {f1}", theirs)
    return [replace(table, notes=[*table.notes, source]) for table in (scores, changes)]


def ablation_table(results: Sequence[Result], metrics: Sequence[str]) -> Table:
    """The whole head comes first. No row is the best: an ablation chooses nothing."""
    whole = results[0]
    title = f"Ablation of {whole.label}: {protocol_title(whole.protocol)}, {posts_of(whole)}"
    return replace(scores_table(title, results, ablation_notes(results), metrics), best=set())


def ablation_notes(results: Sequence[Result]) -> list[str]:
    """What each row after the first takes away. Of a user's head, only the settings are known."""
    whole, *rows = results
    meanings = {row["row"]: row["meaning"] for row in _read("ablations.csv") if row["head"] == whole.head}
    notes = []
    for row in rows:
        changes = assignments({key: value for key, value in row.overrides.items() if whole.overrides.get(key) != value})
        notes.append(f"{row.label}: {meanings.get(row.label) or ', '.join(changes)}")
    return notes


def _on_published_posts(result: Result) -> bool:
    """A sample is not, and nor is a user's file that only has a benchmark's name."""
    if result.protocol not in PROTOCOLS:
        return False
    *_, test = PUBLISHED_COUNTS[PROTOCOLS[result.protocol][1]]
    return (result.posts, result.sarcastic) == test


@cache
def _read(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((files("sarcasm_pipeline.report") / name).read_text("utf-8").splitlines()))
