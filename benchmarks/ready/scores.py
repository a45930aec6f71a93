"""A run's scores on the test posts of the corpora, each with its 95% interval."""

from pathlib import Path

import numpy as np

from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.encoders.tuning import TunedBlocks
from sarcasm_pipeline.metrics import decide, measure, wilson_interval
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import Predictions
from sarcasm_pipeline.store.index import read_cache
from sarcasm_pipeline.training.examples import load_examples
from sarcasm_pipeline.training.roles import same_inputs
from sarcasm_pipeline.training.scoring import load_model
from sarcasm_pipeline.training.splits import predict

_RESAMPLES = 1000


def scored(run: Path, caches: list[Path], split: str) -> dict[str, Predictions]:
    model, record, predictions = (
        load_model(Run(run), device := head_device(None), blocks=TunedBlocks),
        Run(run).record(),
        {},
    )
    for cache in map(read_cache, caches):
        if cache.dataset.rows(split):
            (examples,) = load_examples(cache, same_inputs(cache, record, split), [split], device)
            predictions[cache.dataset.name] = predict(model, examples)
    return predictions


def describe(name: str, of: Predictions, threshold: float | None) -> str:
    labels, scores = of.labels, of.probabilities
    if name.endswith("pairs"):
        right = scores[labels == 1] > scores[labels == 0]
        return f"{name}: {len(right):,} pairs; right {_share(right)}"
    draws = np.random.default_rng(0).integers(len(labels), size=(_RESAMPLES, len(labels)))
    whole, *resampled = (measure(labels[rows], scores[rows], threshold or 0.5) for rows in (slice(None), *draws))
    parts = []
    for metric in ("auc", "f1", "recall") if threshold else ("auc",):
        low, high = np.percentile([one[metric] for one in resampled], [2.5, 97.5])
        parts.append(f"{metric} {100 * whole[metric]:.1f} ({100 * low:.1f} to {100 * high:.1f})")
    parts += [f"sincere flagged {_share(decide(scores[labels == 0], threshold))}"] if threshold else []
    return f"{name}: {len(labels):,} posts, {labels.sum():,} sarcastic; {'; '.join(parts)}"


def _share(hits: np.ndarray) -> str:
    low, high = wilson_interval(int(hits.sum()), len(hits))
    return f"{100 * hits.mean():.1f} ({100 * low:.1f} to {100 * high:.1f})"
