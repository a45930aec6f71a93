"""Stored audits, which join the report."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.files import json_digest, read_document, write_document
from sarcasm_pipeline.runs.results import Snapshot, loaded_path, stored_path
from sarcasm_pipeline.runs.upgrades import upgraded_audit

VERSION = 2
FEWEST_GROUPS = 10  # With both labels, to say whether a run reads topics or sarcasm


@dataclass(frozen=True)
class Finding:
    check: str
    text: str
    next_step: str
    which: str  # What the posts of `ids` have in common
    ids: list[str]


@dataclass(frozen=True)
class Audit:
    kind: str  # "dataset" or "run"
    subject: str
    findings: list[Finding]
    measures: dict[str, Any]
    snapshot: Snapshot  # Of the cache, and then the run, that were audited. It is stored as `basis`.
    made: str = ""  # Once it is stored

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
    snapshot = {stored_path(path, runs): digests for path, digests in audit.snapshot.items()}
    digest = json_digest([audit.measures.get("split"), *snapshot])
    body = asdict(audit) | {"basis": snapshot, "made": datetime.now(UTC).isoformat()}
    del body["snapshot"]
    write_document(runs / "audits" / f"{audit.kind}-{digest[:12]}.json", "audit", VERSION, body)


def load_audits(runs: Path) -> list[Audit]:
    audits = []
    for file in (runs / "audits").glob("*.json"):
        body = upgraded_audit(read_document(file, "audit", VERSION))
        snapshot = {loaded_path(path, runs): digests for path, digests in body.pop("basis").items()}
        findings = [Finding(**one) for one in body.pop("findings")]
        audits.append(Audit(**body, findings=findings, snapshot=snapshot))
    return sorted(audits, key=lambda audit: (audit.kind, audit.subject))
