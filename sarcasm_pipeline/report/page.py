"""Write the report: one self-contained HTML page, and its tables as files."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import write_text
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.pages import style_sheet
from sarcasm_pipeline.report.audits import Findings
from sarcasm_pipeline.report.conditions import date_in_words
from sarcasm_pipeline.report.exports import to_csv, to_markdown
from sarcasm_pipeline.report.latex import FIRST_LINE, to_latex
from sarcasm_pipeline.report.sections import Section, build_sections
from sarcasm_pipeline.report.tables import Table
from sarcasm_pipeline.runs.audits import load_audits
from sarcasm_pipeline.runs.results import load_studies


def write_report(runs: Path, out: Path) -> list[Path]:
    """The files written, the page first."""
    studies, audits = load_studies(runs), load_audits(runs)
    if not studies and not audits:
        raise InputError(f"{runs} holds no results yet. Run `sarc eval` first, or name another --runs-dir.")
    sections = build_sections(studies, audits)
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined)
    templates.filters["kind"] = lambda part: type(part).__name__
    templates.filters["with_code"] = _with_code
    about = {"version": VERSION, "made": date_in_words(datetime.now(UTC).isoformat()), "style": style_sheet()}
    files = {out / "report.html": templates.get_template("page.html").render(sections=sections, **about)}
    for name, table in _named_tables(sections):
        forms = {"md": to_markdown(table), "csv": to_csv(table), "tex": to_latex(table, name)}
        files |= {out / "tables" / f"{name}.{suffix}": text for suffix, text in forms.items()}
    for path, text in files.items():
        write_text(path, text)
    _remove_earlier_tables(out / "tables", files)
    return list(files)


def _with_code(words: str) -> Markup:
    """Our messages put a command between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(words))))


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
