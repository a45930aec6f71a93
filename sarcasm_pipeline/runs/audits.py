"""Stored audits, which join the report."""

from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.files import json_digest, read_document, write_document
from sarcasm_pipeline.runs.basis import Basis, loaded_path, stored_path

VERSION = 2
FEWEST_GROUPS = 10  # With both labels, to say whether a run reads topics or sarcasm


@dataclass(frozen=True)
class Finding:
    check: str
    text: str
    # Format 1 has none of these.
    next_step: str = ""
    which: str = ""  # What the posts of `ids` have in common
    ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Audit:
    kind: str  # "dataset" or "run"
    subject: str
    findings: list[Finding]
    measures: dict[str, Any]
    # Format 1 has neither.
    basis: Basis = field(default_factory=dict)  # The cache, and then the run, that were audited
    made: str = ""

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
    basis = {stored_path(path, runs): state for path, state in audit.basis.items()}
    digest = json_digest([audit.measures.get("split"), *basis])
    body = asdict(replace(audit, basis=basis, made=datetime.now(UTC).isoformat()))
    write_document(runs / "audits" / f"{audit.kind}-{digest[:12]}.json", "audit", VERSION, body)


def load_audits(runs: Path) -> list[Audit]:
    audits = []
    for file in (runs / "audits").glob("*.json"):
        body = read_document(file, "audit", VERSION)
        basis = {loaded_path(path, runs): state for path, state in body.get("basis", {}).items()}
        audits.append(Audit(**{**body, "findings": [Finding(**one) for one in body["findings"]], "basis": basis}))
    return sorted(audits, key=lambda audit: (audit.kind, audit.subject))
