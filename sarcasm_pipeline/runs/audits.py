"""Stored audits, which join the report."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.files import json_digest, read_document, relative_path, write_document

VERSION = 1


@dataclass(frozen=True)
class Finding:
    check: str
    text: str


@dataclass(frozen=True)
class Audit:
    kind: str  # "dataset" or "run"
    subject: str
    findings: list[Finding]
    measures: dict[str, Any]
    files: Sequence[Path] = ()  # What was audited. It names the stored file, and is not stored.

    @property
    def verdict(self) -> str:
        title = f"Audit of {self.subject}{' (a sample)' * self.measures['sample']}"
        if count := len(self.findings):
            return f"{title}: {count} finding{'s' * (count > 1)}."
        return f"{title}: passed. None of the checks found anything."

    def to_json(self) -> dict[str, Any]:
        about = {"kind": self.kind, "subject": self.subject, "passed": not self.findings, "verdict": self.verdict}
        return {**about, "findings": list(map(asdict, self.findings)), **self.measures}


def save_audit(runs: Path, audit: Audit) -> None:
    """A new audit of the same files and split replaces the old one."""
    digest = json_digest([audit.measures.get("split"), *(relative_path(path.resolve(), runs) for path in audit.files)])
    body = {key: value for key, value in asdict(audit).items() if key != "files"}
    write_document(runs / "audits" / f"{audit.kind}-{digest[:12]}.json", "audit", VERSION, body)


def load_audits(runs: Path) -> list[Audit]:
    bodies = (read_document(path, "audit", VERSION) for path in (runs / "audits").glob("*.json"))
    audits = (Audit(**{**body, "findings": [Finding(**one) for one in body["findings"]]}) for body in bodies)
    return sorted(audits, key=lambda audit: (audit.kind, audit.subject))
