"""Results as rows of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from sarcasm_pipeline.core.benchmarks import PROTOCOLS, protocol_title
from sarcasm_pipeline.core.wording import in_points
from sarcasm_pipeline.metrics.comparison import SIGNIFICANCE, Difference
from sarcasm_pipeline.report.conditions import conditions, dates, posts_of, unequal_inputs
from sarcasm_pipeline.runs.comparison import Lead, highest, ranked
from sarcasm_pipeline.runs.results import Result

METRIC_TITLES = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "macro_f1": "macro F1",
    "average_precision": "AP",
    "auc": "AUC",
}
ONE_SEED = "With one seed, a difference may still be the luck of training. For heads, `--seeds 3` shows whether it is."
RULE = (
    f"A difference holds if each p is below {SIGNIFICANCE}, after Holm's correction for all the comparisons made on "
    "these posts. The p over posts (from the interval, a paired bootstrap) asks whether it would last on other posts, "
    "and the p over seeds (a paired t-test) whether it would last with other seeds."
)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    figures: range = range(1, 1000)  # The columns of numbers, which align right
    intervals: list[list[str]] = field(default_factory=list)  # If any: each cell's 95% interval, or ""
    best: set[tuple[int, int]] = field(default_factory=set)  # Rows and columns. Column 0 marks the best row.

    def flat(self) -> Self:
        """For the terminal: the best row is marked in words, and intervals have rows of their own."""
        rows = []
        for number, (name, *cells) in enumerate(self.rows):
            rows.append([name + " (best)" * ((number, 0) in self.best), *cells])
            if self.intervals and any(self.intervals[number]):
                rows.append(["  95%", *self.intervals[number][1:]])
        return replace(self, rows=rows, intervals=[], best=set())

    def with_column(self, title: str, cells: Mapping[str, str]) -> Self:
        """A last column, without intervals. `cells` go by the name of their row."""
        rows, intervals = [[*row, cells[row[0]]] for row in self.rows], [[*row, ""] for row in self.intervals]
        return replace(self, header=[*self.header, title], rows=rows, intervals=intervals)


def percent(result: Result, metric: str) -> str:
    if not result.has(metric):
        return "–"
    deviation = result.deviation(metric)
    return f"{100 * result.mean(metric):.2f}" + ("" if deviation is None else f" ± {100 * deviation:.2f}")


def span(interval: Sequence[float] | None) -> str:
    return f"{100 * interval[0]:.1f}–{100 * interval[1]:.1f}" if interval else ""


def holds_in_words(difference: Difference) -> str:
    return "no" if not difference.holds else "yes" if difference.seeds > 1 else "for this seed"


def lead_in_words(lead: Lead, best: str = "") -> str:
    """`best` is what to call the best, in place of its name."""
    if lead.tied:
        return f"{lead.best.label} and {lead.second.label} tie in macro F1."
    by = lead.difference
    tests = f"p over posts {_p(by.p_posts)}" + ("" if by.p_holm is None else f", over seeds {_p(by.p_holm)}")
    points = (
        f"{in_points(by.mean).lstrip('+')} points of macro F1 (95% interval: {in_points(by.low, by.high)}; {tests})"
    )
    if not by.holds:
        verdict = f"The lead does not hold: other {'seeds' if by.p_posts < SIGNIFICANCE else 'posts'} could reverse it."
    else:
        verdict = "The lead holds." if by.seeds > 1 else f"The lead would last on other posts. {ONE_SEED}"
    return f"{best or lead.best.label} is ahead of the second, {lead.second.label}, by {points}. {verdict}"


def scores_table(
    title: str, results: Sequence[Result], notes: Sequence[str] = (), metrics: Sequence[str] = (*METRIC_TITLES,)
) -> Table:
    """A row for each result, in their order, with the best of each metric marked."""
    rows = [[result.label, *(percent(result, metric) for metric in metrics)] for result in results]
    intervals = [["", *(span(result.interval(metric)) for metric in metrics)] for result in results]
    columns = [[result.mean(metric) if result.has(metric) else None for result in results] for metric in metrics]
    header, notes = ["head", *map(METRIC_TITLES.__getitem__, metrics)], [*notes, *conditions(results)]
    return Table(title, header, rows, notes, intervals=intervals, best=_best_cells(columns, metrics.index("macro_f1")))


def results_table(results: Sequence[Result], lead: Lead | None = None) -> Table:
    """Results of one protocol and split, the best macro F1 first."""
    title = f"{protocol_title(results[0].protocol)}, {posts_of(results[0])}"
    return scores_table(title, ranked(results), [lead_in_words(lead), RULE] if lead else [])


def caches_table(results: Sequence[Result]) -> Table:
    """One model on several caches. Scores on different posts are not ranked."""
    table = scores_table(f"{results[0].label} on each cache's {results[0].split} posts", results)
    rows = [[r.cache, f"{r.posts:,}", f"{r.sarcastic:,}", *row[1:]] for r, row in zip(results, table.rows, strict=True)]
    header, intervals = ["cache", "posts", "sarcastic", *table.header[1:]], [["", "", *row] for row in table.intervals]
    return replace(table, header=header, rows=rows, intervals=intervals, best=set())


def differences_table(results: Sequence[Result]) -> Table:
    """Results of one protocol against their reference, the best first."""
    compared = [result for result in ranked(results) if result.differences]
    changes = [result.differences["macro_f1"] for result in compared]
    columns = {
        "head": [result.label for result in compared],
        "difference": [in_points(one.mean) for one in changes],
        "95% interval": [in_points(one.low, one.high) for one in changes],
        "p over posts": [_p(one.p_posts) for one in changes],
    }
    if several := any(one.seeds > 1 for one in changes):
        columns["p over seeds"] = [_p(one.p_holm) for one in changes]
    if all("auc" in result.differences for result in compared):
        in_auc = [result.differences["auc"] for result in compared]
        columns["in AUC"] = [in_points(one.mean) for one in in_auc]
        columns["its 95% interval"] = [in_points(one.low, one.high) for one in in_auc]
    columns["holds in macro F1"] = list(map(holds_in_words, changes))
    title = f"{protocol_title(results[0].protocol)}: macro F1 against {compared[0].against}"
    notes = [f"In points. {RULE}" + f" {ONE_SEED}" * (not several), *unequal_inputs(results), *dates(results)]
    return Table(title, list(columns), [list(row) for row in zip(*columns.values(), strict=True)], notes)


def overview_table(results: Sequence[Result]) -> Table:
    """The best mean first. A head that lacks a protocol has no mean, and comes last. Only the benchmarks have one."""
    protocols = list(dict.fromkeys(result.protocol for result in results))
    heads: dict[str, list[Result | None]] = {}
    for result in results:
        heads.setdefault(result.label, [None] * len(protocols))[protocols.index(result.protocol)] = result
    scores = {label: [one.mean("macro_f1") if one else None for one in own] for label, own in heads.items()}
    means = {label: None if None in own else sum(filter(None, own)) / len(own) for label, own in scores.items()}
    if not (averaged := set(protocols) <= set(PROTOCOLS)):
        means = dict.fromkeys(means)
    labels = sorted(heads, key=lambda label: -(means[label] or 0))
    rows, intervals = [], []
    for label in labels:
        mean = "" if (value := means[label]) is None else f"{100 * value:.2f}"
        rows.append([label, *(percent(one, "macro_f1") if one else "" for one in heads[label]), mean])
        intervals.append(["", *(span(one.interval("macro_f1") if one else None) for one in heads[label]), ""])
    best = _best_cells(list(zip(*([*scores[label], means[label]] for label in labels), strict=True)), len(protocols))
    header = ["head", *map(protocol_title, protocols), "mean"]
    header, *rows = (row[: len(protocols) + 1 + averaged] for row in (header, *rows))
    intervals = [row[: len(header)] for row in intervals]
    return Table("Macro F1 by protocol", header, rows, conditions(results), intervals=intervals, best=best)


def _best_cells(columns: Sequence[Sequence[float | None]], deciding: int) -> set[tuple[int, int]]:
    """For the columns after the first. Nothing is the best where all are equal, and no row where some tie."""
    cells = set()
    for number, values in enumerate(columns):
        if len(rows := highest(values)) < sum(value is not None for value in values):
            cells |= {(row, number + 1) for row in rows}
            cells |= {(rows[0], 0)} if number == deciding and len(rows) == 1 else set()
    return cells


def _p(value: float | None) -> str:
    return "undefined" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"
