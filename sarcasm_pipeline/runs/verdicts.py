"""What each seed of a result said of each post."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from sarcasm_pipeline.runs.predictions import Predictions, read_predictions
from sarcasm_pipeline.runs.results import Result

# Extras of predictions under cross-validation, where each post has its own fold's threshold and a rank in that fold
FOLD_THRESHOLD, FOLD_RANK = "fold/threshold", "fold/rank"


@dataclass(frozen=True)
class Verdicts:
    labels: np.ndarray
    flagged: np.ndarray  # [posts, seeds]
    scores: np.ndarray  # [posts, seeds]: what ranks the posts

    @classmethod
    def of(cls, seeds: Sequence[Predictions]) -> Self:
        flagged = [seed.probabilities >= seed.extras.get(FOLD_THRESHOLD, seed.threshold) for seed in seeds]
        scores = [seed.extras.get(FOLD_RANK, seed.probabilities) for seed in seeds]
        return cls(seeds[0].labels, np.stack(flagged, axis=1), np.stack(scores, axis=1))


def read_seeds(result: Result) -> list[Predictions]:
    return [read_predictions(Path(run.predictions), run.threshold) for run in result.runs if run.predictions]
