"""The model that learns while a person labels. It is the one that `sarc train --from` gives."""

from dataclasses import dataclass

import numpy as np
import torch

from sarcasm_pipeline.core.device import gpu_memory_explained
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import load_examples
from sarcasm_pipeline.training.start import Corrector, Start


@dataclass(frozen=True)
class Predictions:
    logits: np.ndarray  # Of every post
    threshold: float  # As a probability
    learnt: int  # From how many labels


class Learner:
    """The starting model reads each post once. After that only the correction is fitted and applied."""

    def __init__(self, start: Start, cache: Cache, device: torch.device) -> None:
        _, inputs = start.resolve(cache)
        self._corrector = Corrector(start.model(inputs, device), cache, inputs)
        (self._posts,) = load_examples(cache, inputs, [np.arange(len(cache.dataset.posts))], device)
        self._start_logits = self._corrector.start_logits(self._posts)

    @gpu_memory_explained()  # It runs in a thread of its own.
    def learn(self, rows: np.ndarray, labels: np.ndarray) -> Predictions:
        threshold = self._corrector.fit(self._posts, rows, self._start_logits, labels)
        return Predictions(self._corrector.logits(self._posts, self._start_logits), threshold, len(rows))
