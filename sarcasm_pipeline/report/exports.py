"""A table as Markdown, CSV and LaTeX. In each, a user's words stay words."""

import csv
import io
import re

from sarcasm_pipeline.core.wording import inert
from sarcasm_pipeline.report.tables import Table

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": "$<$",
    ">": "$>$",
    "±": r"$\pm$",
    "→": r"$\to$",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
}


def to_markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(cell.split()))

    rule = ["---:" if number in table.figures else "---" for number in range(len(table.header))]
    header, *rows = ([text(cell) for cell in row] for row in [table.header, *table.rows])
    grid = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
    return "\n\n".join([f"### {text(table.title)}", grid, *map(text, table.notes)]) + "\n"


def to_csv(table: Table) -> str:
    """The notes fill a last column, so that the figures never travel without their conditions."""
    text = io.StringIO()
    rows = [[*table.header, "notes"], *([*row, " ".join(table.notes)] for row in table.rows)]
    csv.writer(text).writerows([inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def to_latex(table: Table) -> str:
    def text(cell: str) -> str:
        return cell.translate(str.maketrans(_LATEX))

    columns = "".join("r" if number in table.figures else "l" for number in range(len(table.header)))
    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in [table.header, *table.rows])
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        rf"\centering\caption{{{text(' '.join([f'{table.title}.', *table.notes]))}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


FORMATS = {".md": to_markdown, ".csv": to_csv, ".tex": to_latex}
