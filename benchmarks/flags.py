"""Write the tables of flags into docs/commands.md, from the commands' own help: `python -m benchmarks.flags`."""

import re
from collections import defaultdict
from pathlib import Path

import click

from sarcasm_pipeline.cli import main

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
_SHARED = "Shared flags"
_TABLE = re.compile(r"\n\| flag \|.*\n(?:\|.*\n)+")
# Lists of names in the help, and the links to the pages that explain them
_LISTS = {
    r"mmmoe, .*FILE\.py:CLASS": "[A head](heads.md), built in or your own",
    r"clip-l14-336, .*multilingual": "[An encoder](encoders.md)",
    r"id, text, .* or ocr": "[a field](data.md#your-own-file)",
}


def with_flags(page: str) -> str:
    """Each section `## sarc NAME` ends in that command's own flags. Those that several take stand once, together."""
    tables = _tables()
    sections = re.split(r"\n(?=## )", _TABLE.sub("", page))
    page = "\n".join(section + tables.pop(section.partition("\n")[0].lstrip("# "), "") for section in sections)
    if tables:
        raise LookupError(f"{PAGE} needs a section `## {next(iter(tables))}`.")
    return page


def _tables() -> dict[str, str]:
    takers = defaultdict(list)
    for name, top in main.commands.items():
        for part, command in getattr(top, "commands", {"": top}).items():
            for option in command.params:
                if isinstance(option, click.Option) and "--json" not in option.opts:
                    takers[_cells(option, command)].append((name, part))
    rows: defaultdict[str, list[tuple[str, ...]]] = defaultdict(list)
    shared = defaultdict(list)
    for (flag, meaning), commands in takers.items():
        names, parts = zip(*commands, strict=True)
        if len(set(names)) > 1:
            shared[", ".join(dict.fromkeys(names))].append((flag, meaning))
        else:
            rows[f"sarc {names[0]}"].append((f"{flag} ({', '.join(parts)})" if any(parts) else flag, meaning))
    for names, flags in shared.items():
        rows[_SHARED] += [(f"**{names}**",), *flags]
    return {title: _table(own) for title, own in rows.items()}


def _cells(option: click.Option, command: click.Command) -> tuple[str, str]:
    flag, meaning = option.get_help_record(click.Context(command, show_default=True)) or ("", "")
    meaning = re.sub(r"(?<![`\w])--[a-z][\w-]*", r"`\g<0>`", meaning)
    meaning = re.sub(r"  \[(.*?)\]", _in_words, f"  {meaning}")
    for names, link in _LISTS.items():
        meaning = re.sub(names, link, meaning)
    return f"`{flag.removesuffix(' RANGE')}`", " ".join(meaning.split())


def _in_words(extras: re.Match[str]) -> str:
    """What click puts in brackets, without its ranges and empty defaults."""
    kept = (one for one in extras[1].split("; ") if re.match('required|default: (?!"")', one))
    return "".join(f" {one[0].upper()}{one[1:]}." for one in kept)


def _table(rows: list[tuple[str, ...]]) -> str:
    lines = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows)
    return f"\n| flag | meaning |\n|---|---|\n{''.join(lines)}"


if __name__ == "__main__":
    PAGE.write_text(with_flags(PAGE.read_text("utf-8")), "utf-8")
