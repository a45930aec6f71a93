"""Sweeps as tables: each on its own, and all at a glance."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sarcasm_pipeline.core.benchmarks import protocol_title
from sarcasm_pipeline.core.wording import describe, in_a_line
from sarcasm_pipeline.report.conditions import dates, inputs_of, posts_of
from sarcasm_pipeline.report.published import published_settings
from sarcasm_pipeline.report.tables import (
    RULE,
    Table,
    holds_in_words,
    lead_in_words,
    percent,
    scores_table,
    span,
)
from sarcasm_pipeline.runs.comparison import Lead, best_of, compare_results, ranked
from sarcasm_pipeline.runs.predictions import Predictions
from sarcasm_pipeline.runs.results import Result, Study, read_seeds


def sweep_points(study: Study) -> list[Result]:
    return [result for result in study.results if result.split == "valid"]


def sweep_lead(study: Study, read: Callable[[Result], list[Predictions]] = read_seeds) -> Lead | None:
    """To choose the best point is to compare it with every other."""
    return compare_results(ranked(sweep_points(study)), read).lead


def sweep_title(study: Study) -> str:
    points = sweep_points(study)
    values = {key: list(dict.fromkeys(str(point.overrides[key]) for point in points)) for key in study.varied}
    varied = " and ".join(f"{key} ({in_a_line(of, 10)})" for key, of in values.items())
    protocol = protocol_title(study.results[-1].protocol)  # Its test's. Validation posts are of the training version.
    return f"Sweep of {_head(study)} over {varied}, under {protocol}"


def sweep_choice(study: Study) -> str:
    if len(tied := best_of(sweep_points(study))) == 1:
        return f"Chosen by validation macro F1: {study.chosen}."
    return f"There is no winner: {len(tied)} settings tie in validation macro F1 ({'; '.join(r.label for r in tied)})."


def sweep_tables(study: Study, lead: Lead | None) -> list[Table]:
    points, title = sweep_points(study), sweep_title(study)
    tie = len(best_of(points)) > 1
    notes = [sweep_choice(study), *([lead_in_words(lead), RULE] if lead and not tie else [])]
    if points[0].protocol != study.results[-1].protocol:
        trained, tested = points[0].protocol, study.results[-1].protocol
        notes.append(f"{tested} trains on {trained}, so these are the validation posts of {trained}.")
    if published := published_settings(points[0], study.varied):
        notes.append(f"The head's paper chose {published}.")
    tables = [scores_table(f"{title}, {posts_of(points[0])}", ranked(points), notes)]
    if test := [result for result in study.results if result.split == "test"]:
        which = "the first of the tied settings" if tie else "the chosen settings"
        tables.append(scores_table(f"{title}: {which}, {posts_of(test[0])}", test))
    return [replace(table, header=["settings", *table.header[1:]]) for table in tables]


def sweeps_overview(studies: Sequence[Study], leads: Sequence[Lead | None]) -> Table:
    """`leads` are those of each sweep's best point over its second."""
    rows, intervals = [], []
    several_inputs = len({(_head(study), inputs_of(study.results)) for study in studies}) > len({*map(_head, studies)})
    for study, lead in zip(studies, leads, strict=True):
        points, last = ranked(sweep_points(study)), study.results[-1]
        chosen = f"a tie in {' and '.join(study.varied)}" if best_of(points)[1:] else study.chosen or ""
        scored = [points[0], points[-1], last if last.split == "test" else None]
        figures = [percent(one, "macro_f1") if one else "" for one in scored]
        holds = holds_in_words(lead.difference) if lead else ""
        published = published_settings(points[0], study.varied)
        name = f"{_head(study)}, {last.protocol}" + f" [{inputs_of(points)}]" * several_inputs
        rows.append([name, chosen, holds, published, *figures])
        intervals.append(["", "", "", "", *(span(one.interval("macro_f1")) if one else "" for one in scored)])
    header = ["head", "chosen", "its lead holds", "in its paper", "validation, chosen", "validation, worst", "test"]
    notes = [
        "Macro F1 in percent, with its 95% interval. The lead is over the second-best setting, on validation posts. "
        "Only the chosen setting is tested. Each sweep's own table gives its seeds and inputs.",
        RULE,
        *dates([result for study in studies for result in study.results]),
    ]
    return Table("What the sweeps chose", header, rows, notes, range(4, 7), intervals)


def _head(study: Study) -> str:
    """With the settings that the sweep leaves as they are."""
    first = sweep_points(study)[0]
    fixed = {key: value for key, value in first.overrides.items() if key not in study.varied}
    return describe(first.head, first.preset, fixed)
