"""Copy a run without anything that tells of its posts, or of the machine on which it was trained."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Self

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import json_digest, write_text
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.metrics import fit_calibration, measure
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.runs.record import Input, RunRecord
from sarcasm_pipeline.runs.seen import Seen
from sarcasm_pipeline.sharing.card import model_card
from sarcasm_pipeline.training.thresholds import own_threshold


@dataclass(frozen=True)
class Pack:
    """What is published of `run`. Of its validation posts, thresholds and shares need the labels and scores."""

    run: Run
    record: RunRecord
    weights: dict[str, Tensor]
    labels: np.ndarray
    probabilities: np.ndarray
    threshold: float

    @classmethod
    def of(cls, run: Run, language: str | None = None) -> Self:
        record, seen = run.record(), run.seen()
        if any("start.neighbours." in name for name in run.weights()):
            raise InputError(
                f"{run.path} holds the model that it started from, whose neighbours are features of training posts. "
                "Pack that model first, and train again with --from its pack."
            )
        inputs = list(map(_without_path, record.served_inputs))
        record = replace(
            record, inputs=inputs, tuned_inputs=None, cache=None, packed=True, language=language or record.language
        )
        pack = cls(run, record, run.weights(), seen.valid_labels, seen.valid_probabilities, run.outcome().threshold)
        return pack._without_vote() if record.settings.get("neighbour_vote") else pack

    def write(self, out: Path) -> list[Path]:
        """All of it, or nothing."""
        if out.is_file() or any(out.glob("*")):
            raise InputError(f"{out} is in use. Give --out a new or empty folder.")
        out.resolve().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.resolve().parent, prefix=".") as scratch:
            self._fill(Run(Path(scratch, "run")))
            out.mkdir(exist_ok=True)
            # A run is whole once it has its record.
            files = sorted(Path(scratch, "run").iterdir(), key=lambda path: (path.name == "run.json", path.name))
            return [path.replace(out / path.name) for path in files]

    def _fill(self, copy: Run) -> None:
        outcome, order = self.run.outcome(), np.lexsort((self.labels, self.probabilities))
        # In place of the posts' hashes, one by which two packs are known to have different validation posts
        mark = int(json_digest([outcome.weights_sha256, outcome.seen_sha256])[:15], 16)
        nothing = np.empty((0, 5), np.int64)
        corpora = None if (had := self.run.seen().valid_corpora) is None else had[order]
        seen = Seen(nothing[:, 0], np.array([mark]), self.labels[order], self.probabilities[order], nothing, corpora)
        copy.finish(
            self.record,
            self.weights,
            self.run.history(),
            seen,
            best_epoch=outcome.best_epoch,
            valid=measure(self.labels, self.probabilities, self.threshold),
            parameters=outcome.parameters,
            threshold=self.threshold,
        )
        for path in self.run.tunings().values():
            shutil.copyfile(path, copy.path / path.name)
        write_text(copy.path / "README.md", model_card(copy))

    def _without_vote(self) -> Self:
        """The neighbours are features of training posts. The head alone needs a calibration of its own."""
        settings, weights = self.record.settings, self.weights
        share, stored = (
            settings["neighbour_vote"],
            map(read_predictions, self.run.path.glob("predictions/*-valid-*.jsonl")),
        )
        own = (one for one in stored if len(one.labels) == len(self.labels))
        valid = next((one for one in own if np.allclose(one.probabilities, self.probabilities, atol=1e-3)), None)
        scale, bias = weights["calibration"].tolist()
        if share == 1 or not valid or not scale:
            raise InputError(
                f"{self.run.path} cannot do without its neighbours, which are features of its training posts. "
                "Train it again with --set neighbour_vote=0."
            )
        mixed = (logit(valid.probabilities.clip(1e-15, 1 - 1e-15)) - bias) / scale
        logits, rare = (mixed - share * valid.extras["logit/vote"]) / (1 - share), settings.get("rare_class", False)
        scale, bias = fit_calibration(logits, self.labels, rare) if settings["calibrate"] else (1.0, 0.0)
        probabilities = expit(scale * logits + bias)
        note(
            "The neighbours' vote is left out, so the packed run scores a little differently. Its card has its scores."
        )
        kept = {name: values for name, values in weights.items() if not name.startswith("neighbours.")}
        without = {"neighbour_vote": 0.0}
        return replace(
            self,
            record=replace(self.record, settings=settings | without, overrides=self.record.overrides | without),
            weights={**kept, "calibration": torch.tensor([scale, bias], dtype=torch.float32)},
            probabilities=probabilities,
            threshold=own_threshold(rare, self.labels, probabilities),
        )


def _without_path(one: Input) -> Input:
    """An encoder from a folder keeps only the folder's name. `--encoder` says where it is now."""
    if not one.stream.fingerprint.local:
        return one
    return replace(one, stream=replace(one.stream, source=PurePath(one.stream.source).name))
