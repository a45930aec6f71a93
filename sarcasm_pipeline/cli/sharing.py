"""The command that makes a run fit to publish."""

import re
from pathlib import Path

import click

from sarcasm_pipeline.cli import options
from sarcasm_pipeline.cli.output import Reply, command


@command("pack")
@click.option("--run", required=True, metavar="RUN", help="The run's folder.")
@click.option("--out", required=True, type=options.PATH, help="A new or empty folder.")
@click.option("--language", metavar="CODE", help="Of its posts. With en, it notes a post that is not in English.")
def pack(run: str, out: Path, language: str | None) -> Reply:
    """Copy a run for publishing: with a model card, and with nothing of its posts."""
    if language and not re.fullmatch("[a-z]{2}", language := language.strip().lower()):
        raise click.UsageError("Give --language two letters, such as en.")
    from sarcasm_pipeline.runs.folder import Run
    from sarcasm_pipeline.runs.locate import locate_run
    from sarcasm_pipeline.sharing.packing import Pack

    files = Pack.of(Run(locate_run(run)), language).write(out)
    size = sum(path.stat().st_size for path in files)
    advice = f"Complete {out / 'README.md'}, then publish it with: hf upload OWNER/NAME {out}"
    return Reply(
        {"run": str(out), "files": list(map(str, files)), "bytes": size},
        [f"Packed {size / 1e6:,.1f} MB into {out}.", advice],
    )
