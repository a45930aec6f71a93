"""Write the report: one self-contained HTML page, and its tables as files."""

import re
from collections import Counter
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import write_text
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.report.exports import FORMATS
from sarcasm_pipeline.report.sections import build_sections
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
    files = {out / "report.html": templates.get_template("page.html").render(sections=sections, version=VERSION)}
    names: Counter[str] = Counter()
    for table in (part for section in sections for part in section.parts if isinstance(part, Table)):
        name = _file_name(table.title)
        names[name] += 1
        name += f"-{names[name]}" if names[name] > 1 else ""
        files |= {out / "tables" / f"{name}{suffix}": convert(table) for suffix, convert in FORMATS.items()}
    for path, text in files.items():
        write_text(path, text)
    return list(files)


def _file_name(title: str) -> str:
    essence = re.sub(r"\(MMSD.*?\)|, [\d,]+ \w+ posts", "", title)
    return "-".join(re.findall(r"[a-z0-9]+", essence.lower()))[:80] or "table"
