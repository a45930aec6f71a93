"""Try a user's head on a few posts before it trains, so that a leak never reaches a table."""

import numpy as np
import torch
from torch import Tensor

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.heads.base import Output
from sarcasm_pipeline.training.examples import Examples
from sarcasm_pipeline.training.model import Model


def check_head(model: Model, examples: Examples) -> None:
    rows = np.unique(np.linspace(0, len(examples) - 1, 8).astype(int))
    model.eval()
    with torch.no_grad():
        together = _logits(model, examples, rows)
        alone = torch.cat([_logits(model, examples, rows[[number]]) for number in range(len(rows))])
    tolerance = 1e-2 if together.is_cuda else 1e-4  # cuDNN rounds to TF32.
    if not torch.allclose(together, alone, rtol=tolerance, atol=tolerance):
        raise InputError(
            f"{type(model.head).__name__} scores a post differently alone and in a batch (by up to "
            f"{(together - alone).abs().max():.2g}), which leaks labels from sorted test files. Look for "
            "attention over 2-D tensors or without batch_first, batch statistics, and unmasked padding."
        )


def _logits(model: Model, examples: Examples, rows: np.ndarray) -> Tensor:
    output = model(examples.take(rows))
    if not (
        isinstance(output, Output)
        and output.fused.dim() == 2
        and all(values.shape == rows.shape for values in (output.logits, *output.extras.values()))
    ):
        raise InputError(
            f"{type(model.head).__name__}.forward must return Output(logits, fused, extras): logits and each "
            "extra of shape [posts], also for one post, and fused of shape [posts, width]."
        )
    return output.logits
