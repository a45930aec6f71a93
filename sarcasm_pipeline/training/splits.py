"""Run a model over the cached posts of a split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.files import list_digest
from sarcasm_pipeline.runs.predictions import Predictions, fused_rows
from sarcasm_pipeline.runs.record import Input
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import Examples
from sarcasm_pipeline.training.model import Model

_BATCH_SIZE = 256


@dataclass(frozen=True)
class Scores:
    """A head's raw outputs, in the split's order."""

    logits: Tensor
    extras: dict[str, np.ndarray]
    fused: np.ndarray


def score(model: Model, examples: Examples, form: int = 0) -> Scores:
    batches = examples.batches(_BATCH_SIZE)
    mapped = np.isin(np.arange(len(examples)), fused_rows(len(examples)))
    logits, fused, extras = [], [], defaultdict(list)
    for rows in batches:
        output = model.score(examples.take(rows + form * len(examples)))
        logits.append(output.logits)
        fused.append(output.fused[torch.from_numpy(mapped[rows])])
        for name, values in output.extras.items():
            extras[name].append(values)
    order = np.concatenate(batches)

    def in_order(parts: list[Tensor], rows: np.ndarray = order) -> np.ndarray:
        return torch.cat(parts).cpu().numpy()[np.argsort(rows)]

    named = {name: in_order(parts) for name, parts in extras.items()}
    scores = Scores(torch.from_numpy(in_order(logits)), named, in_order(fused, order[mapped[order]]))
    if not scores.logits.isfinite().all():
        raise SarcError("The head's scores are not finite. Train with a lower --set learning_rate=….")
    return scores


def predict(model: Model, examples: Examples) -> Predictions:
    scores = score(model, examples)
    probabilities = model.probabilities(scores.logits).numpy()
    return Predictions(examples.ids, examples.labels, probabilities, scores.extras, scores.fused)


def posts_digest(cache: Cache, inputs: Sequence[Input], splits: tuple[str, ...]) -> str:
    views = sorted({one.stream.view for one in inputs})
    posts = (post for post in cache.dataset.posts if post.split in splits)
    # Imported features do not follow from the posts, so their places count too. A shard is named by its content.
    places = [cache.streams[one.stream] for one in inputs if one.stream.fingerprint.imported]
    imported = [(place.shards, place.shard.tolist(), place.row.tolist()) for place in places]
    return list_digest(chain(((p.id, p.split, p.label, *map(p.key, views)) for p in posts), imported))


def predictions_path(inputs: Sequence[Input], cache: Cache, split: str) -> Path:
    """Within a run's folder. Named by the posts too, so that two caches of one name do not overwrite each other's."""
    digest = posts_digest(cache, inputs, (split,))
    return Path("predictions") / f"{cache.dataset.name}-{split}-{digest[:8]}.jsonl"
