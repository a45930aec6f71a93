"""Results as rows of text, for the terminal and the report alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sarcasm_pipeline.core.protocols import protocol_title
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.metrics import THRESHOLD
from sarcasm_pipeline.runs.results import Result, Study, describe_support

METRIC_TITLES = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "macro_f1": "macro F1",
    "average_precision": "AP",
    "auc": "AUC",
}
_IMAGE_SOURCES = {
    "tags": "image tags in place of pictures",
    "pixels": "pictures",
    "pixels+tags": "pictures and image tags",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    figures: range = range(1, 1000)  # The columns of numbers, which align right


def percent(result: Result, metric: str) -> str:
    if not result.has(metric):
        return "–"
    deviation = result.deviation(metric)
    return f"{100 * result.mean(metric):.2f}" + ("" if deviation is None else f" ± {100 * deviation:.2f}")


def inputs_of(results: Sequence[Result]) -> str:
    encoders = dict.fromkeys(encoder for result in results for encoder in result.encoders.values())
    text = ["text"] if any("text" in result.encoders for result in results) else []
    images = dict.fromkeys(_IMAGE_SOURCES[r.image_source] for r in results if r.image_source != "none")
    ocr = ["the text inside pictures, where ocr=true"] if any(View.OCR in one.encoders for one in results) else []
    without = [one.label for one in results if View.CONTEXT not in one.encoders]
    context = ["context" + f" (not {', '.join(without)})" * bool(without)] if len(without) < len(results) else []
    return f"frozen {', '.join(encoders)}; {' and '.join([*text, *context, *images, *ocr])}"


def by_protocol(results: Sequence[Result]) -> list[list[Result]]:
    """Results that may share a table. Those of other posts, such as a sample, stand apart."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.protocol, result.data_digest), []).append(result)
    return list(groups.values())


def conditions(results: Sequence[Result]) -> list[str]:
    """What a reader must know to judge these figures."""
    seeds = " or ".join(map(str, sorted({len(result.runs) for result in results})))
    spread = "1 seed" if seeds == "1" else f"mean ± standard deviation over {seeds} seeds"
    notes = [f"Percent, {spread}. Inputs: {inputs_of(results)}."]
    if any(result.sample for result in results):
        notes.append("A sample (--limit): not comparable with results on all posts.")
    for result in results:
        if result.skipped or result.skipped_in_training:
            notes.append(
                f"{result.protocol}: skipped for bad pictures: {result.skipped:,} {result.split} posts, "
                f"and {result.skipped_in_training:,} in training."
            )
        if result.threshold_support:
            notes.append(describe_support(result.threshold, result.threshold_support))
        elif any(run.threshold != THRESHOLD for run in result.runs):
            alone = len(results) == len(result.runs) == 1
            threshold = f"probability {result.threshold:.3g}" if alone else "each run's own threshold"
            notes.append(f"Sarcastic from {threshold}, as chosen on the validation posts for a rare class.")
        if result.seen_in_training:
            notes.append(
                f"Leak: {result.label} was trained or validated on {result.seen_in_training:,} of these posts."
            )
        if result.repeated_texts and result.image_source == "none":
            notes.append(
                f"{result.protocol}: {result.repeated_texts:,} posts repeat the text of another post in train or "
                "valid. A head that reads only text cannot tell them apart."
            )
        notes += [f"Warning: {warning}" for warning in result.warnings]
    return list(dict.fromkeys(notes))


def results_table(results: Sequence[Result], title: str = "") -> Table:
    """Results of one protocol and split."""
    first = results[0]
    title = f"{title}{protocol_title(first.protocol)}, {first.posts:,} {first.split} posts"
    rows = [[result.label, *(percent(result, metric) for metric in METRIC_TITLES)] for result in results]
    return Table(title, ["head", *METRIC_TITLES.values()], rows, conditions(results))


def differences_table(results: Sequence[Result]) -> Table:
    """The macro F1 of results of one protocol, against their reference."""
    compared = [(result, result.differences["macro_f1"]) for result in results if result.differences]
    header = ["head", "difference", "95% interval"]
    rows = [[r.label, f"{100 * d.mean:+.2f}", f"{100 * d.low:+.2f} to {100 * d.high:+.2f}"] for r, d in compared]
    notes = ["The interval is a paired bootstrap over posts."]
    if len(results[0].runs) > 1:
        header += ["p", "p (Holm)"]
        rows = [[*row, _p(d.p), _p(d.p_holm)] for row, (_, d) in zip(rows, compared, strict=True)]
        notes[0] += " p is a two-tailed paired t-test over seeds."
    title = f"{protocol_title(results[0].protocol)}: macro F1 against {compared[0][0].against}"
    return Table(title, header, rows, notes)


def protocol_tables(results: Sequence[Result]) -> list[Table]:
    tables = []
    for own in by_protocol(results):
        tables.append(results_table(own))
        if any(result.differences for result in own):
            tables.append(differences_table(own))
    return tables


def overview_table(results: Sequence[Result]) -> Table:
    protocols = list(dict.fromkeys(result.protocol for result in results))
    rows = []
    for label in dict.fromkeys(result.label for result in results):
        own = {result.protocol: result for result in results if result.label == label}
        means = [result.mean("macro_f1") for result in own.values()]
        mean = f"{100 * sum(means) / len(means):.2f}" if len(own) == len(protocols) else ""
        rows.append([label, *(percent(own[name], "macro_f1") if name in own else "" for name in protocols), mean])
    return Table("Macro F1 by protocol", ["head", *map(protocol_title, protocols), "mean"], rows, conditions(results))


def sweep_tables(study: Study) -> list[Table]:
    valid, test = ([result for result in study.results if result.split == split] for split in ("valid", "test"))
    points = results_table(valid, f"Sweep of {valid[0].head}: ")
    points.header[0] = "settings"
    points.notes.append(f"Chosen by validation macro F1: {study.chosen}.")
    return [points, *([results_table(test, "The chosen settings: ")] if test else [])]


def _p(value: float | None) -> str:
    return "undefined" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"
