"""Write the report: stored studies arranged as one self-contained HTML page, and its tables as files."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from sarcasm_pipeline.core.benchmarks import protocol_title
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import write_text
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.core.wording import in_a_line
from sarcasm_pipeline.pages import style_sheet
from sarcasm_pipeline.report import plots, summary
from sarcasm_pipeline.report.audits import Findings, audit_parts
from sarcasm_pipeline.report.cards import Cards, confident_mistakes
from sarcasm_pipeline.report.conditions import date_in_words, inputs_of
from sarcasm_pipeline.report.exports import FIRST_LINE, to_csv, to_latex, to_markdown
from sarcasm_pipeline.report.published import SOURCES, ablation_beside_published, beside_published
from sarcasm_pipeline.report.selection import (
    StoredFiles,
    current_audits,
    current_studies,
    distinct_studies,
    main_comparisons,
)
from sarcasm_pipeline.report.sweeps import sweep_lead, sweep_points, sweep_tables, sweep_title, sweeps_overview
from sarcasm_pipeline.report.tables import Table, differences_table, overview_table, results_table
from sarcasm_pipeline.runs.audits import Audit, load_audits
from sarcasm_pipeline.runs.comparison import Lead, compare_results, ranked
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.results import Result, Study, load_studies

_ABOUT = "from stored results. The folder `tables` beside this page has its tables as Markdown, CSV and LaTeX."
_TERMS = (
    "A head is the small model that is trained on an encoder's features, and a seed is one training of it. "
    "A protocol says which dataset a head trains on and which it is tested on: A → B trains on A and tests on B. "
    "An ablation trains a head without (“w/o”) one of its parts, and a sweep tries several values of a setting. "
    "Precision is the share of flagged posts that are sarcastic, recall the share of sarcastic posts that are flagged, "
    "and F1 balances the two. Macro F1 is the mean of both classes' F1. AP is the average precision over all "
    "thresholds, and AUC is how often a sarcastic post outscores another. Every post is scored on its own, and is "
    "flagged from probability 0.5 unless a table says otherwise."
)
_FIRST_NAMED = "Each table compares with a head that a command named first. For `sarc reproduce` that is mmmoe."

Part = str | summary.Sentence | Table | plots.Plot | Cards | Findings


@dataclass(frozen=True)
class Section:
    title: str
    parts: list[Part]


def write_report(runs: Path, out: Path) -> list[Path]:
    """The files written, the page first."""
    studies, audits = load_studies(runs), load_audits(runs)
    if not studies and not audits:
        raise InputError(f"{runs} holds no results yet. Run `sarc eval` first, or name another --runs-dir.")
    sections = build_sections(studies, audits)
    files = {out / "report.html": render("sarc report", _ABOUT, sections)}
    for name, table in _named_tables(sections):
        forms = {"md": to_markdown(table), "csv": to_csv(table), "tex": to_latex(table, name)}
        files |= {out / "tables" / f"{name}.{suffix}": text for suffix, text in forms.items()}
    for path, text in files.items():
        write_text(path, text)
    _remove_earlier_tables(out / "tables", files)
    return list(files)


def render(title: str, about: str, sections: Sequence[Section]) -> str:
    """One page that needs no other file, and runs no script."""
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined)
    templates.filters["kind"] = lambda part: type(part).__name__
    templates.filters |= {"with_code": _with_code, "isolated": _isolated}
    about = f"Made on {date_in_words(datetime.now(UTC).isoformat())}, by sarc {VERSION} {about}"
    return templates.get_template("page.html").render(title=title, about=about, sections=sections, style=style_sheet())


def build_sections(studies: Sequence[Study], audits: Sequence[Audit]) -> list[Section]:
    stored = StoredFiles()
    (studies, old_studies), (audits, old_audits) = current_studies(studies, stored), current_audits(audits, stored)
    comparisons = main_comparisons(studies, stored)
    groups, leads = [ranked(one.results) for one in comparisons], [one.lead for one in comparisons]
    results = [result for group in groups for result in group]
    ablations, sweeps = (distinct_studies(studies, kind) for kind in ("ablation", "sweep"))
    scorings = [study for study in studies if study.kind == "scoring"]
    published = [table for group in groups if (table := beside_published(group))]
    differences = [differences_table(group) for group in groups if any(one.differences for one in group)]
    sweep_leads = [sweep_lead(study, stored.predictions) for study in sweeps]
    predictions = list(_predictions(groups, stored))
    parts: dict[str, Sequence[Part]] = {
        "Summary": [
            *summary.outdated_summary([*old_studies, *old_audits]),
            *summary.results_summary(groups, leads),
            *summary.scorings_summary(scorings),
            *summary.published_summary(groups),
            *summary.ablations_summary(ablations),
            *summary.sweeps_summary(sweeps, sweep_leads),
            *summary.audits_summary(audits),
            _TERMS,
        ],
        "Results": [*([overview_table(results)] if len(groups) > 1 else []), *map(results_table, groups, leads)],
        "Other scores": [part for study in scorings for part in _scoring(study, stored)],
        "Differences": [_FIRST_NAMED, *differences] if differences else [],
        "Published": [*published, SOURCES] if published else [],
        "Ablations": [part for study in ablations for part in _ablation(study, stored)],
        "Sweeps": list(_sweeps(sweeps, sweep_leads)),
        "Audits": [part for audit in audits for part in audit_parts(audit)],
        "Learning curves": list(_learning_curves(results)),
        "Confusion": [plots.confusion_matrices(*found) for found in predictions],
        "Gates": [_gates(results, stored)],
        "Parameters": list(_parameters(results)),
        "Features": [plots.feature_maps(*found) for found in predictions],
        "Errors": list(_mistakes(results, stored)),
        "Left out": list(dict.fromkeys([*(one.reason for one in (*old_studies, *old_audits)), *stored.problems])),
    }
    shown = {title: [p for p in of if not isinstance(p, plots.Plot) or p.panels] for title, of in parts.items()}
    return [Section(title, of) for title, of in shown.items() if of]


def _predictions(groups: Sequence[Sequence[Result]], stored: StoredFiles) -> Iterator[tuple[str, plots.Seeds]]:
    for group in groups:
        found = {result.label: seeds for result in group if (seeds := stored.predictions(result))}
        yield protocol_title(group[0].protocol), found


def _scoring(study: Study, stored: StoredFiles) -> Iterator[Part]:
    """Of an ensemble, a precision target, another split, or runs that were compared."""
    runs = in_a_line([Path(path).name for path, digests in study.snapshot.items() if "weights" in digests])
    table = results_table(study.results, compare_results(study.results, stored.predictions).lead)
    yield replace(table, title=f"{runs}: {table.title}")
    if study.results[1:]:
        yield differences_table(study.results)
    yield from _mistakes(study.results, stored)


def _ablation(study: Study, stored: StoredFiles) -> Iterator[Part]:
    yield from ablation_beside_published(study.results)
    yield plots.ablation_differences(study.results[1:])
    yield from (plots.feature_maps(*found) for found in _predictions([study.results], stored))


def _sweeps(studies: Sequence[Study], leads: Sequence[Lead | None]) -> Iterator[Part]:
    if studies[1:]:
        yield sweeps_overview(studies, leads)
    titles = Counter(map(sweep_title, studies))
    for study, lead in zip(studies, leads, strict=True):
        points = sweep_points(study)
        apart = f" [{inputs_of(points)}]" if titles[sweep_title(study)] > 1 else ""
        yield from (replace(table, title=table.title + apart) for table in sweep_tables(study, lead))
        yield plots.sweep_curve(points, study.varied)


def _learning_curves(results: Sequence[Result]) -> Iterator[Part]:
    histories: dict[str, dict[str, list]] = {}
    for result in results:
        runs = [Run(Path(run.run)) for run in result.runs if run.run]  # Cross-validation keeps none.
        if runs and all(seeds := [run.history() if run.exists() else [] for run in runs]):
            histories.setdefault(runs[0].record().dataset, {})[result.label] = seeds
    for dataset, of_heads in histories.items():
        yield from plots.learning_curves(dataset, of_heads)


def _gates(results: Sequence[Result], stored: StoredFiles) -> plots.Plot:
    """Of the first seed: an expert's number means nothing from one seed to the next."""
    heads = {}
    for result in results:
        if (seeds := stored.predictions(result)) and len(set(labels := seeds[0].labels)) > 1:
            heads[f"{result.label}, {protocol_title(result.protocol)}"] = {
                name.removeprefix("gate/"): [float(np.mean(values[labels == label])) for label in (0, 1)]
                for name, values in sorted(seeds[0].extras.items())
                if name.startswith("gate/")
            }
    return plots.gate_weights({title: weights for title, weights in heads.items() if weights})


def _parameters(results: Sequence[Result]) -> Iterator[Part]:
    if counts := {result.label: result.parameters for result in results}:
        notes = ["The MM-MoE paper gives 105.5 million for its own model and 139.4 million for Multi-view CLIP."]
        yield Table("Trained parameters", ["head", "parameters"], [[k, f"{n:,}"] for k, n in counts.items()], notes)
        yield plots.parameter_counts(counts)


def _mistakes(results: Sequence[Result], stored: StoredFiles) -> Iterator[Part]:
    for result in results:
        if seeds := stored.predictions(result):
            title = f"{result.label}, {protocol_title(result.protocol)}"
            yield confident_mistakes(title, seeds, stored.posts(result.cache))


def _with_code(words: str) -> Markup:
    """Our messages put a command between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(words))))


def _isolated(words: str) -> Markup:
    """A mention or a link does not decide in which direction a post is written."""
    parts = enumerate(re.split(r"(@[\w.@-]+|https?://\S+)", words))
    return Markup().join(Markup("<bdi>{}</bdi>").format(part) if number % 2 else part for number, part in parts)


def _named_tables(sections: Sequence[Section]) -> Iterator[tuple[str, Table]]:
    names: Counter[str] = Counter()
    for part in (part for section in sections for part in section.parts):
        if isinstance(table := part.table if isinstance(part, Findings) else part, Table):
            essence = re.sub(r"\(MMSD.*?\)|, [\d,]+ [\w-]+ posts", "", table.title)
            name = "-".join(re.findall(r"[a-z0-9]+", essence.lower()))[:80] or "table"
            names[name] += 1
            yield f"{name}-{names[name]}" if names[name] > 1 else name, table


def _remove_earlier_tables(folder: Path, current: Collection[Path]) -> None:
    """They would pass for current. A table is known as ours by its three forms, and by how the LaTeX begins."""
    for tex in folder.glob("*.tex"):
        forms = [tex.with_suffix(suffix) for suffix in (".md", ".csv", ".tex")]
        if tex not in current and all(map(Path.is_file, forms)) and tex.read_bytes().startswith(FIRST_LINE.encode()):
            for path in forms:
                path.unlink()
