"""An encoder's last blocks as a module that training can tune, on the states that a cache keeps below them."""

import functools
import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sarcasm_pipeline.core.device import learning_precision
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.encoders.cutting import DOWN, UP, Top, last_blocks
from sarcasm_pipeline.encoders.spec import Spec

_STATES_AT_ONCE = 16384


class TunedBlocks(nn.Module):
    """Its parameters are only those that change: all of the blocks', or with a `rank` two thin factors of each matrix.

    The blocks have no dropout. With `tuning`, a finished run's file, they start from the weights in that.
    """

    def __init__(self, stream: Stream, device: torch.device, rank: int = 0, tuning: Path | None = None) -> None:
        from sarcasm_pipeline.encoders.pretrained import Pretrained  # Importing transformers takes seconds.

        super().__init__()
        spec = Spec.stored(stream.source, stream.fingerprint)
        pretrained = Pretrained(spec)
        with torch.random.fork_rng(devices=[]):  # Loading draws random numbers for layers that no feature passes.
            adapter = pretrained.adapter(tuning).to(device)
        changing = _changing(last_blocks(adapter, spec.blocks), rank)
        self._names, self.changing = list(changing), nn.ParameterList(changing.values())
        self._run_top, self._stand_ins = Top(adapter, spec.blocks).of, adapter.stand_ins
        self._pictures, self._patches = pretrained.description.pictures, pretrained.description.patches
        self.pooling, self.tokens_pooling = adapter.tuned_pooling(), spec.tokens_pooling
        self.width = pretrained.tuned_width

    def changes(self) -> dict[str, Tensor]:
        """What a run stores."""
        return dict(zip(self._names, self.changing, strict=True))

    def forward(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each post's pooled feature, token states, and their mask. Every post must have some `states`."""
        if not self._pictures:
            return *self._in_parts(states, mask), mask
        # A post's pictures follow each other. Its feature is the mean of theirs.
        present = mask[:, :: self._patches]
        pictures = states.unflatten(1, (-1, self._patches))[present]
        pooled, grids = self._in_parts(pictures, mask.new_ones(pictures.shape[:2]))
        shares = torch.eye(len(mask), device=mask.device)[:, present.nonzero()[:, 0]] / present.sum(1, keepdim=True)
        return shares @ pooled, torch.tensordot(shares, grids, 1), mask.new_ones(len(mask), grids.shape[1])

    def _in_parts(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        size = max(1, _STATES_AT_ONCE // states.shape[1])
        with learning_precision(states.shape[1], learning=self.training and torch.is_grad_enabled() and states.is_cpu):
            parts = [self._top(*part) for part in zip(states.split(size), mask.split(size), strict=True)]
        return torch.cat([pooled for pooled, _ in parts]).float(), torch.cat([tokens for _, tokens in parts]).float()

    def _top(self, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        if not self._pictures:
            return self._run_top(states.float(), self._stand_ins(mask))
        width, height = self._pictures.size
        return self._run_top(states.float(), (mask.new_zeros(len(mask), height, width, 3, dtype=torch.uint8),))


def _changing(blocks: nn.Module, rank: int) -> dict[str, nn.Parameter]:
    if not rank:
        return dict(blocks.requires_grad_().named_parameters())
    factors: dict[str, nn.Parameter] = {}
    for name, layer in blocks.named_modules():
        if isinstance(layer, nn.Linear):
            bound = 1 / math.sqrt(layer.in_features)
            down = nn.Parameter(layer.weight.new_empty(rank, layer.in_features).uniform_(-bound, bound))
            up = nn.Parameter(layer.weight.new_zeros(layer.out_features, rank))
            layer.register_forward_hook(functools.partial(_add_product, down, up))
            factors |= {f"{name}.weight{DOWN}": down, f"{name}.weight{UP}": up}
    return factors


def _add_product(down: Tensor, up: Tensor, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return torch.addmm(output.flatten(0, -2), F.linear(inputs[0], down).flatten(0, -2), up.T).view_as(output)
