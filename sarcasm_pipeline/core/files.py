"""Atomic writes, digests and versioned JSON documents."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import DamagedError, InputError
from sarcasm_pipeline.core.threads import chunks

SCRATCH_NAME = "." + "[0-9a-f]" * 32 + ".tmp"


@contextmanager
def scratch_file(folder: Path) -> Iterator[Path]:
    """A hidden name in `folder` to write to. Whatever still has that name afterwards is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f".{uuid.uuid4().hex}.tmp"
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def publish(scratch: Path, path: Path) -> None:
    """Flush a finished file to disk, then give it its name."""
    with scratch.open("r+b") as file:
        os.fsync(file.fileno())
    scratch.replace(path)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A name to write to that becomes `path` on success, so that readers see all of it or nothing."""
    with scratch_file(path.parent) as scratch:
        yield scratch
        publish(scratch, path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace", newline="")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def list_digest(values: Iterable[object]) -> str:
    """The `json_digest` of a list of `values`, without holding it."""
    digest = hashlib.sha256(b"[")
    for number, some in enumerate(chunks(values, 4096)):
        digest.update((", " * (number > 0) + json.dumps(some, sort_keys=True)[1:-1]).encode())
    digest.update(b"]")
    return digest.hexdigest()


def relative_path(path: Path | str, start: Path) -> str:
    """`path` as seen from the folder `start`, with forward slashes."""
    try:
        return os.path.relpath(path, start.resolve()).replace(os.sep, "/")
    except ValueError:  # Windows has no relative path between drives.
        return Path(path).as_posix()


def check_format(path: Path, header: Mapping[str, Any], kind: str, newest: int) -> None:
    """Refuse a file of another kind, or one from a later release."""
    if header.get("format") != f"sarc-{kind}":
        raise InputError(f"{path} is not a sarc {kind} file. Check the path.")
    if header["version"] > newest:
        raise InputError(
            f"{path} has {kind} format {header['version']}, and this sarc reads up to {newest}. Upgrade sarc."
        )


def write_document(path: Path, kind: str, version: int, body: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format": f"sarc-{kind}", "version": version, **body}, indent=1) + "\n")


def read_document(path: Path, kind: str, newest: int) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise DamagedError(f"{path} is damaged ({error}). Restore it, or delete it and rerun.") from error
    check_format(path, document if isinstance(document, dict) else {}, kind, newest)
    return {key: value for key, value in document.items() if key not in ("format", "version")}
