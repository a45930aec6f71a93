"""A run's folder: its record, history, checkpoint and weights."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from sarcasm_pipeline.core.errors import DamagedError, InputError, SarcError
from sarcasm_pipeline.core.files import SCRATCH_NAME, atomic, file_digest, read_document, write_document
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.runs.record import Outcome, RunRecord

VERSION = 2
_HISTORY_VERSION = 1

History = list[dict[str, Any]]


@dataclass(frozen=True)
class Seen:
    """The posts that a run has learnt from, by their marks, and what it made of the validation posts."""

    train: np.ndarray
    valid: np.ndarray
    valid_labels: np.ndarray
    valid_probabilities: np.ndarray

    def count(self, marks: Sequence[int]) -> int:
        """How many of these posts it was trained or validated on."""
        return int(np.isin(marks, np.concatenate([self.train, self.valid])).sum())


@dataclass(frozen=True)
class Run:
    path: Path

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def record(self) -> RunRecord:
        if not self.exists():
            raise InputError(f"{self.path} is not a run: it has no run.json. `sarc train` prints each run's folder.")
        try:
            return RunRecord.from_json(read_document(self.path / "run.json", "run", VERSION))
        except (KeyError, TypeError) as error:
            raise DamagedError(f"{self.path}/run.json is damaged ({error}). Restore it, or train again.") from error

    @contextmanager
    def claim(self, record: RunRecord) -> Iterator[RunRecord]:
        """Hold the folder for training `record`. Yields what it holds: that run, new, begun or finished."""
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
                self._write_record(record)
            if (held := self.record()).outcome is None:
                for leftover in self.path.glob(SCRATCH_NAME):  # Of a killed training
                    leftover.unlink()
            yield held
        finally:
            lock.release()

    def save_checkpoint(self, tensors: Mapping[str, Tensor], state: Mapping[str, Any]) -> None:
        write_tensors(self.path / "checkpoint.safetensors", tensors, {"state": json.dumps(state)})
        write_document(self.path / "history.json", "history", _HISTORY_VERSION, {"epochs": state["history"]})

    def checkpoint(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        path = self.path / "checkpoint.safetensors"
        if not path.exists():
            return None
        try:
            with safe_open(path, "pt") as file:
                state = json.loads(file.metadata()["state"])
            return load_file(path), state
        except (SafetensorError, ValueError) as error:
            raise DamagedError(f"{path} is damaged ({error}). Delete it to train from the start.") from error

    def history(self) -> History:
        path = self.path / "history.json"
        return read_document(path, "history", _HISTORY_VERSION)["epochs"] if path.exists() else []

    def finish(
        self, weights: Mapping[str, Tensor], history: History, best_epoch: int, valid: dict[str, float], parameters: int
    ) -> None:
        """The record is written last: a run that has an outcome is whole."""
        path = self.path / "model.safetensors"
        write_tensors(path, weights)
        write_document(self.path / "history.json", "history", _HISTORY_VERSION, {"epochs": history})
        outcome = Outcome(best_epoch, valid, parameters, file_digest(path))
        self._write_record(replace(self.record(), outcome=outcome))
        (self.path / "checkpoint.safetensors").unlink(missing_ok=True)

    def remember(self, seen: Seen) -> None:
        write_tensors(self.path / "seen.safetensors", {name: torch.tensor(of) for name, of in vars(seen).items()})

    def seen(self) -> Seen:
        path = self.path / "seen.safetensors"
        try:
            return Seen(**{name: values.numpy() for name, values in load_file(path).items()})
        except (FileNotFoundError, SafetensorError) as error:
            raise self._damaged(path) from error

    def outcome(self) -> Outcome:
        """Of a run that is finished, and whose weights are whole."""
        if (outcome := self.record().outcome) is None:
            raise SarcError(f"{self.path} has not finished training. Run the same `sarc train` to resume it.")
        path = self.path / "model.safetensors"
        if not path.is_file() or file_digest(path) != outcome.weights_sha256:
            raise self._damaged(path)
        return outcome

    def weights(self) -> dict[str, Tensor]:
        self.outcome()
        return load_file(self.path / "model.safetensors")

    def _damaged(self, path: Path) -> DamagedError:
        return DamagedError(f"{path} is missing or damaged. Restore it, or delete {self.path} and train again.")

    def _write_record(self, record: RunRecord) -> None:
        write_document(self.path / "run.json", "run", VERSION, record.to_json())

    def _refuse_other_content(self, record: RunRecord) -> None:
        if self.exists():
            if self.record().identity != record.identity:
                raise InputError(f"{self.path} holds a different run. Choose another --out, or delete it first.")
        elif self.path.is_file() or any(not path.name.startswith(".") for path in self.path.glob("*")):
            raise InputError(f"{self.path} is in use, and is not a run. Give --out a new or empty folder.")


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    # Copies, because safetensors refuses tensors that share memory, as an LSTM's do on CUDA.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(copies, metadata))
