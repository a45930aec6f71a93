"""Run a model over the posts of a split."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sarcasm_pipeline.core.device import autocast
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.files import list_digest
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.heads.registry import HeadKind, find_head, stored_head
from sarcasm_pipeline.metrics import THRESHOLD, threshold_for
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import Predictions, fused_rows
from sarcasm_pipeline.runs.record import Input
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import Examples, Padded
from sarcasm_pipeline.training.model import Model

_BATCH_SIZE = 256


@dataclass(frozen=True)
class Scores:
    """A head's raw outputs, in the split's order."""

    logits: Tensor
    extras: dict[str, np.ndarray]
    fused: np.ndarray


def load_model(run: Run, device: torch.device, named: HeadKind | None = None) -> Model:
    record = run.record()
    head = stored_head(record.head, record.head_code, named).type
    with torch.random.fork_rng(devices=[]):
        model = Model(head, record.inputs, head.settings_type.of(record.settings))
    model.load_state_dict(run.weights())
    return model.to(device).eval()


def named_heads(runs: Sequence[Run], head: str | None) -> list[HeadKind | None]:
    """`head`, the file of a user's head, for those of `runs` that need it."""
    own = [bool(run.record().head_code) for run in runs]
    named = find_head(head) if head else None
    # If none does, all get it, so that naming another head than the run's is refused.
    return [named if needed or not any(own) else None for needed in own]


def decision_threshold(runs: Sequence[Run], precision_target: float | None) -> float:
    """0.5, or where the runs' mean probability has that precision on their validation posts."""
    if precision_target is None:
        return THRESHOLD
    if not 0 < precision_target <= 1:
        raise InputError(f"The precision target is {precision_target}, and must be above 0 and at most 1.")
    first, *others = seen = [run.seen() for run in runs if run.outcome()]
    if not all(np.array_equal(first.valid, other.valid) for other in others):
        raise InputError("For a precision target, an ensemble's runs need the same validation posts. Use one cache.")
    return threshold_for(
        precision_target, first.valid_labels, np.mean([one.valid_probabilities for one in seen], axis=0)
    )


def score(model: Model, examples: Examples, view: int = 0) -> Scores:
    batches = examples.batches(_BATCH_SIZE)
    mapped = np.isin(np.arange(len(examples)), fused_rows(len(examples)))
    logits, fused, extras = [], [], defaultdict(list)
    model.eval()
    with torch.inference_mode(), autocast(model.calibration.device):
        for rows in batches:
            output = model(examples.take(rows + view * len(examples)))
            logits.append(output.logits.float())
            fused.append(output.fused[torch.from_numpy(mapped[rows])].float())
            for name, values in output.extras.items():
                extras[name].append(values.float())
    order = np.concatenate(batches)

    def in_order(parts: list[Tensor], rows: np.ndarray = order) -> np.ndarray:
        return torch.cat(parts).cpu().numpy()[np.argsort(rows)]

    named = {name: in_order(parts) for name, parts in extras.items()}
    scores = Scores(torch.from_numpy(in_order(logits)), named, in_order(fused, order[mapped[order]]))
    if not scores.logits.isfinite().all():
        raise SarcError("The head's scores are not finite. Train with a lower --set learning_rate=….")
    return scores


def score_vectors(
    model: Model, inputs: Sequence[Input], vectors: Mapping[Stream, Sequence[np.ndarray | None]]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The probabilities and extras of posts that are given as each one's vectors in each stream."""
    device = model.calibration.device
    with torch.inference_mode(), autocast(device):
        output = model([Padded.of(vectors[one.stream], one.width, device) for one in inputs])
    extras = {name: values.float().cpu().numpy() for name, values in output.extras.items()}
    return model.probabilities(output.logits).cpu().numpy(), extras


def predict(model: Model, examples: Examples) -> Predictions:
    scores = score(model, examples)
    probabilities = model.probabilities(scores.logits).numpy()
    return Predictions(examples.ids, examples.labels, probabilities, scores.extras, scores.fused)


def posts_digest(cache: Cache, inputs: Sequence[Input], splits: tuple[str, ...]) -> str:
    views = sorted({one.stream.view for one in inputs})
    posts = (post for post in cache.dataset.posts if post.split in splits)
    return list_digest((post.id, post.split, post.label, *map(post.key, views)) for post in posts)


def predictions_path(inputs: Sequence[Input], cache: Cache, split: str) -> Path:
    """Within a run's folder. Named by the posts too, so that two caches of one name do not overwrite each other's."""
    digest = posts_digest(cache, inputs, (split,))
    return Path("predictions") / f"{cache.dataset.name}-{split}-{digest[:8]}.jsonl"
