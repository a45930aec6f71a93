"""A run's folder: its record, history, checkpoint and weights. torch is imported only to handle the last two."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from sarcasm_pipeline.core.errors import DamagedError, InputError, SarcError
from sarcasm_pipeline.core.files import (
    SCRATCH_NAME,
    atomic,
    check_format,
    file_digest,
    json_digest,
    publish,
    read_document,
    scratch_file,
    write_document,
)
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.runs import upgrades
from sarcasm_pipeline.runs.record import Outcome, RunRecord
from sarcasm_pipeline.runs.seen import Seen

if TYPE_CHECKING:
    from torch import Tensor

    from sarcasm_pipeline.store.index import Cache

VERSION, _HISTORY_VERSION = 4, 1

History = list[dict[str, Any]]
Tensors = Mapping[str, "Tensor"]


@dataclass(frozen=True)
class Run:
    path: Path

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def record(self) -> RunRecord:
        if not self.exists():
            raise InputError(f"{self.path} is not a run: it has no run.json. `sarc train` prints each run's folder.")
        try:
            return _read_record(self.path / "run.json")
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedError(
                f"{self.path / 'run.json'} is damaged ({error}). Restore it, or delete {self.path} and train again."
            ) from error

    def write_record(self, record: RunRecord) -> None:
        """It carries its own checksum, so that a changed bit is an error and never another result."""
        checksum = json_digest({"format": "sarc-run", "version": VERSION, **(body := record.to_json())})
        write_document(self.path / "run.json", "run", VERSION, {**body, "sha256": checksum})

    def own_cache(self, cache_dir: Path) -> Path | None:
        """The cache that it was trained on, or one of that name in `cache_dir`."""
        record = self.record()
        places = [*([self.path / record.cache] if record.cache else []), cache_dir / f"{record.dataset}.h5"]
        return next((path.resolve() for path in places if path.is_file()), None)

    @contextmanager
    def claim(self, record: RunRecord) -> Iterator[RunRecord]:
        """Hold the folder for training `record`. Yields what it holds: that run, new, unfinished or finished."""
        self._refuse_other_content(record)
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            note(f"Waiting for another process that is training {self.path}")
            lock.acquire()
        try:
            self._refuse_other_content(record)
            if not self.exists():
                self.write_record(record)
            if (held := self.record()).outcome is None:
                for leftover in self.path.glob(SCRATCH_NAME):  # Of a killed training
                    leftover.unlink()
            yield held
        finally:
            lock.release()

    def save_checkpoint(self, tensors: Tensors, state: Mapping[str, Any]) -> None:
        text = json.dumps(state)
        write_tensors(self.path / "checkpoint.safetensors", tensors, {"state": text, "sha256": _digest(tensors, text)})
        self._write_history(state["history"])

    def has_checkpoint(self) -> bool:
        return (self.path / "checkpoint.safetensors").exists()

    def checkpoint(self) -> tuple[Tensors, dict[str, Any]] | None:
        path = self.path / "checkpoint.safetensors"
        if not path.exists():
            return None
        try:
            metadata, tensors = _read_tensors(path)
            checksum = _digest(tensors, metadata["state"])
            if upgrades.upgraded_checkpoint(metadata, checksum).get("sha256") != checksum:
                raise ValueError("its checksum does not match")
            return tensors, json.loads(metadata["state"])
        except (SafetensorError, AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise DamagedError(f"{path} is damaged ({error}). Delete it to train from the start.") from error

    def history(self) -> History:
        """Empty for a run that had no validation posts."""
        path = self.path / "history.json"
        if (outcome := self.record().outcome) and outcome.valid is None:
            return []
        return read_document(path, "history", _HISTORY_VERSION)["epochs"] if path.exists() else []

    def finish(self, record: RunRecord, weights: Tensors, history: History, seen: Seen, **outcome: Any) -> None:
        """`outcome` is an `Outcome` without its checksums. The record is written last: a run that has one is whole."""
        model, marks = self.path / "model.safetensors", self.path / "seen.safetensors"
        write_tensors(model, weights)
        write_tensors(marks, vars(seen))
        self._write_history(history)
        whole = Outcome(**outcome, weights_sha256=file_digest(model), seen_sha256=file_digest(marks))
        self.write_record(replace(record, outcome=whole))
        (self.path / "checkpoint.safetensors").unlink(missing_ok=True)

    def add_tuning(self, changes: Tensors) -> str:
        """Store the changed weights of one encoder's blocks, and return the SHA-256 by which a stream names them."""
        with scratch_file(self.path) as scratch:
            write_tensors(scratch, changes)
            publish(scratch, self._tuning_path(digest := file_digest(scratch)))
        return digest

    def tunings(self) -> dict[str, Path]:
        """The files of changed weights that its encoders need, by their SHA-256."""
        for digest, path in (paths := self._tuning_paths()).items():
            if not path.is_file() or file_digest(path) != digest:
                raise self._damaged(path)
        return paths

    def scene(self) -> "Run | None":
        """The run inside it that sees whether a post's words clash with its picture."""
        return Run(self.path / "scene") if self.record().has_scene else None

    def parts(self) -> list[Path]:
        """The files that a score needs besides its record and weights, as seen from its folder."""
        scene = [Path("scene", name) for name in ("run.json", "model.safetensors") if self.scene()]
        return [*(Path(path.name) for path in self._tuning_paths().values()), *scene]

    def copy_parts(self, other: "Run") -> None:
        self.tunings()  # It checks them.
        for name in self.parts():
            with atomic(other.path / name) as scratch:
                shutil.copyfile(self.path / name, scratch)

    def _tuning_paths(self) -> dict[str, Path]:
        digests = {one.stream.fingerprint.tuned for one in self.record().served_inputs} - {""}
        return {digest: self._tuning_path(digest).absolute() for digest in digests}

    def seen(self, cache: "Cache | None" = None) -> Seen:
        """Give the `cache` in which its posts are to be known again."""
        path, outcome = self.path / "seen.safetensors", self._finished()
        if not path.is_file() or file_digest(path) != outcome.seen_sha256:
            raise self._damaged(path)
        own = self.own_cache(cache.path.parent) if cache else None
        try:
            return Seen(**upgrades.upgraded_seen(load(path.read_bytes()), self.record(), cache, own))
        except (SafetensorError, KeyError, TypeError) as error:
            raise self._damaged(path) from error

    def outcome(self) -> Outcome:
        """Of a run that is finished, and whose weights are whole."""
        path, outcome = self.path / "model.safetensors", self._finished()
        if not path.is_file() or file_digest(path) != outcome.weights_sha256:
            raise self._damaged(path)
        return outcome

    def weights(self) -> Tensors:
        self.outcome()
        return upgrades.upgraded_weights(_read_tensors(self.path / "model.safetensors")[1])

    def _finished(self) -> Outcome:
        if (outcome := self.record().outcome) is None:
            raise SarcError(f"{self.path} has not finished training. Run the same `sarc train` to resume it.")
        return outcome

    def _tuning_path(self, digest: str) -> Path:
        return self.path / f"tuned-{digest[:16]}.safetensors"

    def _write_history(self, history: History) -> None:
        write_document(self.path / "history.json", "history", _HISTORY_VERSION, {"epochs": history})

    def _damaged(self, path: Path) -> DamagedError:
        return DamagedError(f"{path} is missing or damaged. Restore it, or delete {self.path} and train again.")

    def _refuse_other_content(self, record: RunRecord) -> None:
        if self.exists():
            if self.record().identity != record.identity:
                raise InputError(f"{self.path} holds a different run. Choose another --out, or delete it first.")
        elif self.path.is_file() or any(not path.name.startswith(".") for path in self.path.glob("*")):
            raise InputError(f"{self.path} is in use, and is not a run. Give --out a new or empty folder.")


def tunings_of(runs: Iterable[Run]) -> dict[str, Path]:
    return {digest: path for run in runs for digest, path in run.tunings().items()}


def _read_record(path: Path) -> RunRecord:
    """Raises ValueError, KeyError or TypeError if the file is damaged."""
    document = json.loads(path.read_bytes())
    document = upgrades.with_checksum(document if isinstance(document, dict) else {})
    checksum, version = document.pop("sha256", None), document.get("version")
    if isinstance(version, int) and version > VERSION:
        # A later format may be checked in another way. But a digit that undoes a checksum of ours was one of ours.
        whole = version > 9 or checksum not in (json_digest({**document, "version": n + 1}) for n in range(VERSION))
    else:
        whole = checksum == json_digest(document)
    if not whole:
        raise ValueError("its checksum does not match")
    check_format(path, document, "run", VERSION)
    body = {key: value for key, value in document.items() if key not in ("format", "version")}
    return RunRecord.from_json(upgrades.upgraded_record(body, document["version"], path.parent))


def write_tensors(
    path: Path, tensors: Mapping[str, "Tensor | np.ndarray"], metadata: dict[str, str] | None = None
) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(save({name: _array(tensor) for name, tensor in tensors.items()}, metadata))


def _read_tensors(path: Path) -> tuple[dict[str, str], Tensors]:
    """Copies, because Windows refuses to replace a file that is still mapped."""
    with safe_open(path, "pt") as file:
        names = file.keys()
        return file.metadata(), {name: file.get_tensor(name).clone() for name in names}


def _array(tensor: "Tensor | np.ndarray") -> np.ndarray:
    if not isinstance(tensor, np.ndarray):
        numpy_lacks_it = str(tensor.dtype) == "torch.bfloat16"
        tensor = (tensor.float() if numpy_lacks_it else tensor).numpy(force=True)
    return np.asarray(tensor, order="C")


def _digest(tensors: Tensors, state: str) -> str:
    digest = hashlib.sha256(state.encode())
    for name in sorted(tensors):
        values = _array(tensors[name])
        digest.update(json.dumps([name, values.dtype.name, values.shape]).encode() + values.tobytes())
    return digest.hexdigest()
