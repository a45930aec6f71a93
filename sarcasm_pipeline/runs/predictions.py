"""A run's output for each post of a split."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from sarcasm_pipeline.core.errors import DamagedError
from sarcasm_pipeline.core.files import atomic, list_digest, write_text

FUSED_POSTS = 1000
# Extras under cross-validation, where each post has its own fold's threshold and a rank in that fold
FOLD_THRESHOLD, FOLD_RANK = "fold/threshold", "fold/rank"


@dataclass(frozen=True)
class Predictions:
    ids: list[str]
    labels: np.ndarray
    probabilities: np.ndarray
    extras: dict[str, np.ndarray]
    fused: np.ndarray  # Of the posts at `fused_rows(len(ids))`: enough for a map.
    threshold: float = 0.5  # Not stored with them: whoever reads them has it from the run or the result.


@dataclass(frozen=True)
class Verdicts:
    """What each seed of a result said of each post."""

    labels: np.ndarray
    flagged: np.ndarray  # [posts, seeds]
    scores: np.ndarray  # [posts, seeds]: what ranks the posts

    @classmethod
    def of(cls, seeds: Sequence[Predictions]) -> Self:
        flagged = [seed.probabilities >= seed.extras.get(FOLD_THRESHOLD, seed.threshold) for seed in seeds]
        scores = [seed.extras.get(FOLD_RANK, seed.probabilities) for seed in seeds]
        return cls(seeds[0].labels, np.stack(flagged, axis=1), np.stack(scores, axis=1))


def labels_digest(split: str, labels: Iterable[tuple[str, int]]) -> dict[str, str]:
    """Of the ids and labels of a split, which a cache and its predictions both give."""
    return {f"labels/{split}": list_digest(sorted(labels))}


def fused_rows(posts: int) -> np.ndarray:
    return np.linspace(0, posts - 1, min(posts, FUSED_POSTS)).round().astype(int)


def write_predictions(path: Path, predictions: Predictions) -> None:
    """`path` gets a JSON line for each post, and a .safetensors file beside it gets the tensors."""
    tensors = {"fused": predictions.fused, **{f"extras/{name}": values for name, values in predictions.extras.items()}}
    with atomic(path.with_suffix(".safetensors")) as scratch:
        scratch.write_bytes(save({name: np.ascontiguousarray(values) for name, values in tensors.items()}))
    rows = zip(predictions.ids, predictions.labels.tolist(), predictions.probabilities.tolist(), strict=True)
    lines = (json.dumps({"id": id, "true_label": label, "probability": p}) + "\n" for id, label, p in rows)
    write_text(path, "".join(lines))


def read_predictions(path: Path, threshold: float = 0.5) -> Predictions:
    try:
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        tensors = load_file(path.with_suffix(".safetensors"))
    except (FileNotFoundError, SafetensorError, ValueError) as error:
        raise DamagedError(f"{path} is missing or damaged. Run the `sarc eval` that made it again.") from error
    ids, labels, probabilities = ([row[key] for row in rows] for key in ("id", "true_label", "probability"))
    fused = tensors.pop("fused")
    extras = {name.removeprefix("extras/"): values for name, values in tensors.items()}
    return Predictions(ids, np.array(labels), np.array(probabilities), extras, fused, threshold)
