"""A table as Markdown and CSV. In each, a user's words stay words."""

import csv
import io
import re

from sarcasm_pipeline.core.wording import inert
from sarcasm_pipeline.report.tables import Table


def to_markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(cell.split()))

    def figure(row: int, column: int) -> str:
        cell, interval = text(table.rows[row][column]), table.intervals and table.intervals[row][column]
        return (f"**{cell}**" if (row, column) in table.best else cell) + (f" ({interval})" if interval else "")

    rule = ["---:" if number in table.figures else "---" for number in range(len(table.header))]
    rows = [[figure(row, column) for column in range(len(table.header))] for row in range(len(table.rows))]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in [map(text, table.header), rule, *rows])
    return "\n\n".join([f"### {text(table.title)}", grid, *map(text, table.notes)]) + "\n"


def to_csv(table: Table) -> str:
    """The notes fill a last column, so that the figures never travel without their conditions."""
    text = io.StringIO()
    spanned = [column for column, cells in enumerate(zip(*table.intervals, strict=True)) if any(cells)]
    rows = [[*table.header, *(f"{table.header[column]}, 95% interval" for column in spanned), "notes"]]
    for number, row in enumerate(table.rows):
        rows.append([*row, *(table.intervals[number][column] for column in spanned), " ".join(table.notes)])
    csv.writer(text).writerows([inert(cell) for cell in row] for row in rows)
    return text.getvalue()
