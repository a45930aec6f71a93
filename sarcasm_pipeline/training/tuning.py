"""Tuned blocks, which stand between the cached states and the head. Callers hand in the class that makes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sarcasm_pipeline.core.streams import Fingerprint, Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.runs.record import Input
from sarcasm_pipeline.training.padding import Padded

# From a stream that is cut, a device, a rank and any file of changed weights, to a module like `encoders.tuning`'s
BlocksMaker = Callable[[Stream, torch.device, int, Path | None], Any]


class Tuning(nn.Module):
    """Inputs that one tower has read, such as a text and its context, share its blocks."""

    def __init__(
        self,
        inputs: Sequence[Input],
        settings: Settings,
        device: torch.device,
        make: BlocksMaker,
        trained: Mapping[Fingerprint, Path] | None = None,
    ) -> None:
        """`trained` has a finished run's file for each tower."""
        super().__init__()
        self._inputs, self._tokens = inputs, settings.tokens
        towers = {one.stream.fingerprint: one.stream for one in inputs if one.stream.fingerprint.cut}
        self._blocks = {
            tower: make(stream, device, 0, trained[tower])
            if trained
            else make(stream, device, settings.tune_rank, None)
            for tower, stream in towers.items()
        }
        self.towers = nn.ModuleList(self._blocks.values())
        self.learning_rate = settings.tune_learning_rate or (1e-3 if settings.tune_rank else 2e-4)

    def outputs(self, store: Callable[[Mapping[str, Tensor]], str] = lambda changes: "unstored") -> list[Input]:
        """The inputs as the head gets them. `store` keeps a tower's changed weights, and returns their SHA-256."""
        digests = {tower: store(blocks.changes()) for tower, blocks in self._blocks.items()}
        outputs = []
        for one in self._inputs:
            if (tower := one.stream.fingerprint) not in self._blocks:
                outputs.append(one)
                continue
            blocks, name = self._blocks[tower], f"{one.stream.encoder}-tuned-{digests[tower][:6]}"
            kinds = [(blocks.pooling, blocks.width), (blocks.tokens_pooling, one.width)]
            for pooling, width in kinds[: self._count(one)]:
                fingerprint = replace(tower, pooling=pooling, tuned=digests[tower])
                outputs.append(Input(one.role, replace(one.stream, encoder=name, fingerprint=fingerprint), width))
        return outputs

    def forward(self, stored: Sequence[Padded]) -> list[Padded]:
        outputs = []
        for one, given in zip(self._inputs, stored, strict=True):
            blocks = self._blocks.get(one.stream.fingerprint)
            outputs += _through(blocks, given)[: self._count(one)] if blocks else [given]
        return outputs

    def _count(self, one: Input) -> int:
        """Pooled alone, or with tokens."""
        return 1 + (self._tokens and one.stream.view != View.OCR)


def _through(blocks: Any, stored: Padded) -> list[Padded]:
    """Posts that lack this side skip the blocks."""
    present = stored.mask[:, 0]
    rows = present.nonzero()[:, 0]
    if not len(rows):
        nothing = stored.values.new_zeros(len(present), 1, blocks.width)
        return [Padded(nothing, present[:, None]), Padded(stored.values[:, :1], present[:, None])]
    pooled, tokens, mask = blocks(stored.values[rows], stored.mask[rows])
    places = (present.cumsum(0) - 1).clamp(min=0)
    return [Padded(pooled[places, None], present[:, None]), Padded(tokens[places], mask[places] & present[:, None])]
