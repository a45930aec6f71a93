"""Copy a run for publishing: with a model card, and with nothing that tells of its posts or of this machine."""

import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Self

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from sarcasm_pipeline.core.errors import InputError, first_line
from sarcasm_pipeline.core.files import json_digest, write_text
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import assignments
from sarcasm_pipeline.metrics import decide, fit_calibration, log_odds, measure, wilson_interval
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.runs.record import Input, RunRecord
from sarcasm_pipeline.runs.seen import Seen
from sarcasm_pipeline.runs.validation import own_threshold
from sarcasm_pipeline.sharing.export import export


@dataclass(frozen=True)
class Pack:
    """What is published of `run`. Of its validation posts, thresholds need the labels and scores."""

    run: Run
    record: RunRecord
    weights: Mapping[str, Tensor]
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

    def write(self, out: Path, onnx: bool = False) -> list[Path]:
        """All of it, or nothing. With `onnx`, it also holds graphs that score without sarc."""
        if out.is_file() or any(out.glob("*")):
            raise InputError(f"{out} is in use. Give --out a new or empty folder.")
        out.resolve().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.resolve().parent, prefix=".") as scratch:
            self._fill(copy := Run(Path(scratch, "run")))
            write_text(copy.path / "README.md", model_card(copy, self._exported(copy) if onnx else []))
            out.mkdir(exist_ok=True)
            # A run is whole once it has its record.
            for path in sorted(copy.path.iterdir(), key=lambda path: path.name == "run.json"):
                path.replace(out / path.name)
        return sorted(path for path in out.rglob("*") if path.is_file())

    def _exported(self, copy: Run) -> list[str]:
        """The card's part on the graphs. A run that can have none is still of use to sarc."""
        try:
            return export(copy, self.run)
        except OSError:
            raise
        except Exception as error:  # The exporter's errors share no base class.
            shutil.rmtree(copy.path / "onnx", ignore_errors=True)
            (copy.path / "cleaning.py").unlink(missing_ok=True)
            note(f"Warning: The pack has no ONNX graphs ({first_line(error)}).")
            return []

    def _fill(self, copy: Run) -> None:
        outcome, order = self.run.outcome(), np.lexsort((self.labels, self.probabilities))
        # In place of the posts' hashes, one by which two packs are known to have different validation posts
        mark = int(json_digest([outcome.weights_sha256, outcome.seen_sha256])[:15], 16)
        seen = Seen(np.empty(0, np.int64), np.array([mark]), self.labels[order], self.probabilities[order])
        copy.finish(
            self.record,
            self.weights,
            self.run.history(),
            seen,
            best_epoch=outcome.best_epoch,
            valid=measure(self.labels, self.probabilities, self.threshold) if outcome.valid else None,
            parameters=outcome.parameters,
            threshold=self.threshold,
        )
        self.run.copy_parts(copy)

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
        mixed = (log_odds(valid.probabilities) - bias) / scale
        logits, rare = (mixed - share * valid.extras["logit/vote"]) / (1 - share), settings.get("rare_class", False)
        scale, bias = fit_calibration(logits, self.labels) if settings["calibrate"] else (1.0, 0.0)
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


def model_card(run: Run, without_sarc: Sequence[str]) -> str:
    """In the form that Hugging Face shows."""
    record, threshold = run.record(), run.outcome().threshold
    inputs = [one for part in (run, run.scene()) if part for one in part.record().inputs]
    views = {one.stream.view for one in inputs}
    flags = " --encoder FOLDER" * any(one.stream.fingerprint.local for one in record.inputs)
    flags += " --head FILE.py:CLASS" * bool(record.head_code)
    lines = [
        "---",
        "library_name: sarc",
        "tags: [sarcasm-detection]",
        *([f"language: {record.language!r}"] if record.language else []),
        "---",
        "# A sarcasm detector for sarc",
        "",
        "```sh",
        f'sarc predict --run OWNER/NAME{flags} --text "Oh good, the train is late again"',
        "```",
        "",
        *without_sarc,
        "## What it reads",
        "",
        *dict.fromkeys(_reading(one.stream) for one in inputs),
        *([] if View.PIXELS in views else ["", "It does not see the scene in a picture."]),
        "",
        "## Training",
        "",
        f"{_training(record)} This folder holds no post, id or feature of a post.",
        "",
        "## Scores",
        "",
        f"It calls a post sarcastic from probability {threshold:.3g}.",
        *_scores(run),
        "",
        "## Data and terms",
        "",
        "Before you publish this, say here where the posts came from, who labelled them, and under which terms the "
        "model may be used."
        + (f" It contains the model {_code(record.start.name)}, whose terms apply too." if record.start else ""),
    ]
    return "\n".join(lines) + "\n"


def _training(record: RunRecord) -> str:
    train = record.counts["train"]
    posts = (
        f"{train['posts']:,} training posts of {_code(record.dataset)}, of which {train['sarcastic']:,} are sarcastic"
    )
    if record.start:
        return f"It is the model {_code(record.start.name)}, with a linear correction that was learnt from {posts}."
    settings = "".join(f", with {_code(setting)}" for setting in assignments(record.overrides))
    return f"The head {_code(record.head)} learnt from {posts}. Its preset is {_code(record.preset)}{settings}."


def _scores(run: Run) -> list[str]:
    if (record := run.record()).chosen or not run.outcome().valid:
        return ["It has no validation posts that were drawn at random, and so no fair score. Add those of `sarc eval`."]
    labels = (seen := run.seen()).valid_labels.astype(bool)
    flagged = decide(seen.valid_probabilities, run.outcome().threshold)
    shares = {
        "Sarcastic posts that it finds": flagged[labels],
        "Other posts that it flags": flagged[~labels],
        "Flagged posts that are sarcastic": labels[flagged],
    }
    flattered = " Those also chose its epoch and its threshold, which flatters it." * record.from_scratch
    return [
        f"These figures are of its {len(labels):,} validation posts, {labels.sum():,} of them sarcastic.{flattered}",
        "Expect much less on posts of another kind.",
        "",
        "| | share | 95% interval | posts |",
        "|---|---:|---:|---:|",
        *(_row(name, int(hits.sum()), len(hits)) for name, hits in shares.items() if len(hits)),
    ]


def _reading(stream: Stream) -> str:
    fingerprint = stream.fingerprint
    what = "text, followed by the words in the picture" if stream.view.joins_ocr else stream.view.noun
    tuned = f", with its last blocks ({fingerprint.blocks}) tuned" * bool(fingerprint.tuned)
    elsewhere = ". That came from a folder, which users need a copy of" * stream.fingerprint.local
    return f"- The {what}, through {_code(stream.source)} at {_code(fingerprint.revision[:8])}{tuned}{elsewhere}."


def _row(name: str, hits: int, posts: int) -> str:
    low, high = wilson_interval(hits, posts)
    return f"| {name} | {hits / posts:.1%} | {low:.1%} to {high:.1%} | {posts:,} |"


def _code(name: str) -> str:
    """A user's name for something, which must not become markup."""
    return "`" + re.sub(r"[`\s]", " ", name) + "`"
