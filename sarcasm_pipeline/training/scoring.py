"""Open finished runs, and score posts that are given as vectors. Nothing here reads a cache, so it imports quickly."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.heads.registry import HeadKind, find_head, stored_head
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.record import Input
from sarcasm_pipeline.runs.results import describe_support
from sarcasm_pipeline.training.model import Model
from sarcasm_pipeline.training.padding import Padded
from sarcasm_pipeline.training.thresholds import choose_threshold
from sarcasm_pipeline.training.tuning import BlocksMaker, Tuning
from sarcasm_pipeline.training.warm import model_of


def load_model(
    run: Run, device: torch.device, named: HeadKind | None = None, blocks: BlocksMaker | None = None
) -> Model:
    """It takes the run's `served_inputs` or, given `blocks`, the `inputs` on which it was trained."""
    record = run.record()
    head = stored_head(record.head, record.head_code, named).type
    settings = head.settings_type.of(record.settings)
    with torch.random.fork_rng(devices=[]):
        model = model_of(head, record.served_inputs, settings, record.start)
    model.load_state_dict(run.weights())
    if blocks and record.tuned_inputs:
        files, tuned = run.tunings(), (one.stream.fingerprint for one in record.tuned_inputs)
        trained = {replace(one.cut_below(one.blocks), tuned=""): files[one.tuned] for one in tuned if one.tuned}
        model.tuning = Tuning(record.inputs, settings, device, blocks, trained)
    return model.to(device).eval()


def named_heads(runs: Sequence[Run], head: str | None) -> list[HeadKind | None]:
    """`head`, the file of a user's head, for those of `runs` that need it."""
    own = [bool(run.record().head_code) for run in runs]
    named = find_head(head) if head else None
    # If none does, all get it, so that naming another head than the run's is refused.
    return [named if needed or not any(own) else None for needed in own]


def decision_threshold(runs: Sequence[Run], precision_target: float | None) -> float:
    """The probability from which `runs` together call a post sarcastic. Notes say what a precision target rests on."""
    threshold = choose_threshold(runs, precision_target)
    if threshold.support:
        note(describe_support(threshold.value, threshold.support))
    for warning in threshold.warnings:
        note(f"Warning: {warning}")
    return threshold.value


def score_vectors(
    model: Model, inputs: Sequence[Input], vectors: Mapping[Stream, Sequence[np.ndarray | None]]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The probabilities and extras of posts that are given as each one's vectors in each stream."""
    output = model.score([Padded.of(vectors[one.stream], one.width, model.calibration.device) for one in inputs])
    extras = {name: values.cpu().numpy() for name, values in output.extras.items()}
    return model.probabilities(output.logits).cpu().numpy(), extras
