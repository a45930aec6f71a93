"""Bring what earlier releases left in a runs folder to today's format, on loading. Nothing else knows the old ones."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open

from sarcasm_pipeline.core.duplicates import content_marks
from sarcasm_pipeline.core.errors import DamagedError, SarcError
from sarcasm_pipeline.core.files import file_digest, json_digest
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.metrics.comparison import Difference, corrected
from sarcasm_pipeline.runs.predictions import labels_digest, read_predictions
from sarcasm_pipeline.runs.record import OPTIONAL_SETTINGS, RunRecord
from sarcasm_pipeline.store.upgrades import Arrays, Json, upgraded_stream

if TYPE_CHECKING:
    from sarcasm_pipeline.store.index import Cache

Weights = TypeVar("Weights")


def with_checksum(document: Json) -> Json:
    """A `run.json` of format 1 or 2 has none."""
    return {"sha256": json_digest(document), **document} if document.get("version") in (None, 1, 2) else document


def upgraded_record(body: Json, version: int, folder: Path) -> Json:
    """What formats 1 to 3 lack has the value that gives their behaviour."""
    if version >= 4:
        return body
    body = {"start": None, "chosen": 0, **body, "settings": {**OPTIONAL_SETTINGS, **body["settings"]}}
    for one in [*body["inputs"], *(body.get("tuned_inputs") or ())]:
        one["stream"] = upgraded_stream(one["stream"])
    if outcome := body["outcome"]:
        outcome.setdefault("threshold", 0.5)
        if not outcome.get("seen_sha256"):
            outcome["seen_sha256"] = file_digest(seen) if (seen := folder / "seen.safetensors").is_file() else ""
        outcome["valid"] = outcome["valid"] and {"auc": None, **outcome["valid"]}
        if body["start"] and body["chosen"]:  # It was fitted on the validation posts that it scored.
            outcome["valid"] = None
        if _ranks_backwards(folder):  # It scores as it did, but no training takes it for its own result.
            body["posts_digest"] = json_digest([body["posts_digest"], "calibrated in reverse"])
    return body


def upgraded_weights(weights: Mapping[str, Weights]) -> dict[str, Weights]:
    """Format 3 kept the weight of a start's log-odds beside the head, and not in it."""
    return {re.sub(r"^((start\.)*)trust$", r"\1head.trust", name): value for name, value in weights.items()}


def upgraded_checkpoint(metadata: dict[str, str], checksum: str) -> dict[str, str]:
    """That of formats 1 and 2 has no checksum."""
    return metadata | {"sha256": checksum} if metadata.keys() == {"state"} else metadata


def upgraded_seen(arrays: Arrays, record: RunRecord, cache: "Cache | None", own: Path | None) -> Arrays:
    """Formats 1 and 2 know a post only by its mark, and format 3 also by its exact parts.

    The rest is taken from those of the posts that `cache` holds, or the run's `own` cache.
    """
    if "incomplete" not in arrays:
        arrays = _with_content(arrays, record)
    if not (cache and (wanted := set(arrays["incomplete"].tolist()))):
        return arrays
    found = {mark: post for post in _at_hand(cache, own) if (mark := post.mark()) in wanted}
    of_valid = set(arrays["valid"].tolist())
    for split in ("train", "valid"):
        posts = [post for mark, post in found.items() if (mark in of_valid) == (split == "valid")]
        arrays[f"{split}_content"] = np.vstack([arrays[f"{split}_content"], content_marks(posts)])
    return arrays | {"incomplete": np.array(sorted(wanted - found.keys()), dtype=np.int64)}


def content_of_format_3(exact: np.ndarray) -> np.ndarray:
    """It has the first five of today's columns, which stand in for the plain context and text, and the bytes' tie."""
    content = np.zeros((len(exact), content_marks([]).shape[1]), np.int64)
    content[:, [0, 1, 2, 3, 4, 5, 6, 11]] = exact[:, [0, 1, 2, 3, 4, 1, 0, 2]]
    return content


def upgraded_results(body: Json, runs: Path) -> Json:
    """Formats 1 and 2 corrected only the test over seeds. Where they have no snapshot, the predictions give one."""
    if "snapshot" in body:
        return body
    reference, *others = body["results"]
    seeds, basis = len(reference["runs"]), body.pop("basis", {})
    differences = [{of: Difference(**one, seeds=seeds) for of, one in r["differences"].items()} for r in others]
    for result, own in zip(others, corrected(differences), strict=True):
        result["differences"] = {metric: asdict(one) for metric, one in own.items()}
    snapshot = basis
    for result in body["results"]:
        result["reads_ocr"] = "ocr" in result["encoders"] or bool(result["overrides"].get("ocr"))
        for run in result["runs"]:
            run["metrics"].setdefault("auc", None)
        with suppress(DamagedError):  # The report names what is missing.
            if not basis and (file := result["runs"][0]["predictions"]):
                scored = read_predictions(runs / file)
                result["sarcastic"] = int(scored.labels.sum())
                labels = labels_digest(result["split"], zip(scored.ids, scored.labels.tolist(), strict=True))
                snapshot = snapshot or {result["cache"]: labels}
    return body | {"snapshot": snapshot}


def upgraded_audit(body: Json) -> Json:
    """Format 1 lacks some keys."""
    findings = [{"next_step": "", "which": "", "ids": [], **one} for one in body["findings"]]
    measures = {"unlabelled": 0, **body["measures"]}
    if body["kind"] == "run":
        measures = {"threshold": 0.5, "pairs": None, "left_out": {}, "intervals": {}, **body["measures"]}
        measures["metrics"].setdefault("auc", None)
        for part in ("changes", "slices"):
            measures[part] = [{"auc": None, "intervals": {}, **one} for one in measures[part]]
    return {"basis": {}, **body, "findings": findings, "measures": measures}


def _ranks_backwards(folder: Path) -> bool:
    with suppress(OSError, SafetensorError), safe_open(folder / "model.safetensors", "np") as file:
        return bool(file.get_tensor("calibration")[0] < 0)
    return False  # Whatever loads the weights names their damage.


def _with_content(arrays: Arrays, record: RunRecord) -> Arrays:
    arrays.pop("valid_corpora", None)
    marks, exact = np.concatenate([arrays["train"], arrays["valid"]]), arrays.pop("content", np.empty((0, 5)))
    # Format 3 lists picked posts under validation, though a run with a start was fitted on them.
    if record.outcome and record.outcome.valid is None:
        arrays = {name: values[:0] for name, values in arrays.items()} | {"train": marks}
    train, valid = np.split(content_of_format_3(exact), [max(0, len(exact) - len(arrays["valid"]))])
    incomplete = marks[:0] if record.packed else marks
    return arrays | {"train_content": train, "valid_content": valid, "incomplete": incomplete}


def _at_hand(cache: "Cache", own: Path | None) -> Iterator[Post]:
    from sarcasm_pipeline.store.index import read_cache  # Scoring a post does not wait for h5py.

    yield from cache.dataset.posts
    if own and own != cache.path.resolve():
        with suppress(OSError, SarcError):
            yield from read_cache(own).dataset.posts
