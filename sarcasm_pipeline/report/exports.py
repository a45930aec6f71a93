"""A table as Markdown, CSV and LaTeX. In each, a user's words stay words."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable

from sarcasm_pipeline.core.wording import inert
from sarcasm_pipeline.report.tables import Table

FIRST_LINE = r"% Needs \usepackage{booktabs"
_LONGEST_UNWRAPPED = 40
_MOST_IN_ONE_COLUMN = 4  # Of a page that has two
_HEADS = {
    "mmmoe": "MM-MoE",
    "rclmufn": "RCLMuFN",
    "linear": "Linear",
    "text-only": "Text only",
    "image-only": "Image only",
    "concat-mlp": "Concat MLP",
    "late-fusion": "Late fusion",
    "textcnn": "TextCNN",
    "bilstm": "Bi-LSTM",
    "multiview-clip": "Multi-view CLIP",
}
_HEAD = re.compile(rf"(?<![\w=./-])({'|'.join(_HEADS)})(?![\w=/-]|\.\w)")
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"${character}$" for character in "<>"},
    **{character: f"{{{character}}}" for character in "[*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "→": r"$\to$",
    "×": r"$\times$",
    "α": r"$\alpha$",
    "β": r"$\beta$",
    "γ": r"$\gamma$",
    "λ": r"$\lambda$",
    "–": "--",
    "—": "---",
    "−": "$-$",
    "…": r"\dots{}",
    "“": "``",
    "”": "''",
    "‘": "`",
    "’": "'",
    '"': "''",
}
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308]|[cC]\u0327|[aA]\u030a|[ßæÆøØ]")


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
    return "\ufeff" + text.getvalue()  # Excel reads UTF-8 only after this mark.


def to_latex(table: Table, name: str) -> str:
    """For pdfLaTeX, as `tab:name`. The best figures are bold, and a table wider than the page shrinks to fit."""
    lines = [_line(map(_text, table.header))]
    for number, row in enumerate(table.rows):
        cells = [_cell(table, cell, column) for column, cell in enumerate(row)]
        lines.append(_line(rf"\textbf{{{c}}}" if (number, n) in table.best else c for n, c in enumerate(cells)))
        if table.intervals and any(table.intervals[number]):
            small = (cell and rf"{{\scriptsize {_text(cell)}}}" for cell in table.intervals[number])
            lines.append(_line(small) + "[3pt]")  # So that an interval is nearer to its own score than to the next
    header, *rows = lines
    environment = "table*" if len(table.header) > _MOST_IN_ONE_COLUMN else "table"
    caption = f"{table.title.rstrip('.')}." + " The best is in bold." * bool(table.best)
    caption, notes = (_text(_named(words) if _of_heads(table) else words) for words in (caption, " ".join(table.notes)))
    return "\n".join(
        [
            f"{FIRST_LINE},graphicx}}.",
            rf"\begin{{{environment}}}",
            r"\centering\small",
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{name}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(_column(table, number) for number in range(len(table.header)))}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            *[rf"\par\smallskip{{\footnotesize\raggedright {notes}\par}}"] * bool(notes),
            rf"\end{{{environment}}}",
            "",
        ]
    )


def _line(cells: Iterable[str]) -> str:
    return rf"{' & '.join(cells)} \\"


def _of_heads(table: Table) -> bool:
    return table.header[0] in ("head", "method", "settings")


def _named(text: str) -> str:
    """With the heads as papers spell them."""
    return _HEAD.sub(lambda head: _HEADS[head[0]], text)


def _cell(table: Table, cell: str, column: int) -> str:
    if column in table.figures:
        return _text(re.sub(r"-(?=\d)", "−", cell))
    if column or not _of_heads(table):
        return _text(cell)
    # Beside the published methods, a head's display name would be that of the row below.
    return _text(_named(cell) + " (sarc)" * (table.header[0] == "method" and _named(cell) != cell))


def _column(table: Table, number: int) -> str:
    if number in table.figures:
        return "r"
    return r"p{0.38\linewidth}" if any(len(row[number]) > _LONGEST_UNWRAPPED for row in table.rows) else "l"


def _text(cell: str) -> str:
    """A character that pdfLaTeX has no glyph for, such as an emoji, is given by its code point."""

    def escaped(character: str) -> str:
        if " " <= character <= "~" or _ACCENTED.fullmatch(unicodedata.normalize("NFD", character)):
            return _ESCAPES.get(character, character)
        return _ESCAPES.get(character, f"{{[}}U+{ord(character):04X}]\\allowbreak{{}}")

    words = re.sub("`(.*?)`", r"“\1”", " ".join(cell.split()))
    return "-{}-".join("".join(map(escaped, part)) for part in words.split("--"))
