"""The folder of all runs: which ones exist, and which was asked for last."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.files import read_document, relative_path, write_document
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.record import RunRecord

VERSION = 1


@dataclass(frozen=True)
class Library:
    path: Path

    def place(self, record: RunRecord) -> Run:
        """A finished run that matches `record` if there is one, under any name, or else its own folder."""
        name = f"{record.dataset}-{record.head}-{record.preset}-seed{record.seed}-{record.identity[:8]}"
        own = Run(self.path / re.sub(r"[^\w.-]", "_", name))
        if own.exists():
            return own
        others = [path.parent for path in sorted(self.path.glob("*/run.json"))]
        if latest := self.latest():
            others.append(self.path / latest["run"])
        return next((run for run in map(Run, others) if _finished_as(run, record)), own)

    def remember(self, run: Run, request: dict[str, Any]) -> None:
        """Keep what `sarc train` was asked for, since `sarc eval --protocol` asks for the same."""
        body = {"run": relative_path(run.path.resolve(), self.path), **request}
        write_document(self.path / "latest.json", "latest", VERSION, body)

    def latest(self) -> dict[str, Any] | None:
        path = self.path / "latest.json"
        return read_document(path, "latest", VERSION) if path.is_file() else None


def _finished_as(run: Run, wanted: RunRecord) -> bool:
    try:
        record = run.record()
    except SarcError:  # Someone else's trouble: a damaged run, or one from a later release.
        return False
    return record.outcome is not None and record.identity == wanted.identity
