"""Cut an encoder below its last blocks, so that training can tune those on the states that a cache keeps.

It works for any model that is a row of blocks.
"""

import functools
import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from sarcasm_pipeline.core.device import cpu_has_bf16
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.encoders.families import Adapter

_STATES_AT_ONCE = 16384
_PLAIN_ATTENTION_UP_TO = 128  # Tokens. In bf16, the fused kernel's backward pass is slow on short sequences.
# In a file of changed weights, a weight has its name in `last_blocks`. One that changed by a product of low rank,
# up @ down, is stored as those two.
UP, DOWN = ".up", ".down"


class _Cut(nn.Module):
    def __init__(self, adapter: Adapter, blocks: int) -> None:
        super().__init__()
        self.adapter, self._own = adapter, threading.local()
        row_of_blocks(adapter)[-blocks].register_forward_pre_hook(self._enter)

    def _enter(self, block: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        self._own.below = arguments[0]
        return arguments

    def _run(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The pooled feature, the states below the blocks, and the token states above them."""
        pooled, above = self.adapter(*inputs)
        return pooled, vars(self._own).pop("below"), above


class Below(_Cut):
    """Gives the states below the blocks in place of token states. Without `pooled`, the blocks need not run."""

    def __init__(self, adapter: Adapter, blocks: int, pooled: bool) -> None:
        super().__init__(adapter, blocks)
        self._pooled = pooled
        if not pooled:  # The first stays for its hook. An exported graph drops that one too.
            row = row_of_blocks(adapter)
            del row[len(row) - blocks + 1 :]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        pooled, below, _ = self._run(*inputs)
        return pooled if self._pooled else below[:, 0], below


class Tuned(_Cut):
    """The whole encoder, giving what its tuned blocks gave the head in training."""

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        pooled, below, above = self._run(*inputs)
        return self.adapter.pool_tuned(pooled, below, above, *inputs), above


class Top(Tuned):
    """The last blocks alone. The model still makes its own masks and positions, and pools, from stand-in inputs."""

    def __init__(self, adapter: Adapter, blocks: int) -> None:
        super().__init__(adapter, blocks)
        row = row_of_blocks(adapter)
        del row[:-blocks]

    def of(self, below: Tensor, stand_ins: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        self._own.below = below
        return self(*stand_ins)

    def _enter(self, block: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return self._own.below, *arguments[1:]


def row_of_blocks(adapter: Adapter) -> nn.ModuleList:
    return next(part for part in adapter.model.modules() if isinstance(part, nn.ModuleList))


def last_blocks(adapter: Adapter, blocks: int) -> nn.ModuleDict:
    """By their numbers from the top, `-1` for the last, so that their names do not depend on the model's."""
    row = row_of_blocks(adapter)
    return nn.ModuleDict({str(number): row[number] for number in range(-blocks, 0)})


@torch.no_grad()
def apply_changes(blocks: nn.Module, changes: Mapping[str, Tensor]) -> None:
    """Raises AttributeError for a name that `blocks` lack."""
    for name, values in changes.items():
        if name.endswith(UP):
            weight = name.removesuffix(UP)
            blocks.get_parameter(weight).add_(values @ changes[weight + DOWN])
        elif not name.endswith(DOWN):
            blocks.get_parameter(name).copy_(values)


class TunedBlocks(nn.Module):
    """Its parameters are only those that change: all of the blocks', or with a `rank` two thin factors of each matrix.

    The blocks have no dropout. With `tuning`, a finished run's file, they start from the weights in that.
    """

    def __init__(self, stream: Stream, device: torch.device, rank: int = 0, tuning: Path | None = None) -> None:
        from sarcasm_pipeline.encoders.pretrained import Pretrained  # Importing transformers takes seconds.

        super().__init__()
        spec, pretrained = stream.fingerprint, Pretrained(stream)
        with torch.random.fork_rng(devices=[]):  # Loading draws random numbers for layers that no feature passes.
            adapter = pretrained.adapter(tuning).to(device)
        changing = _changing(last_blocks(adapter, spec.blocks), rank)
        self._names, self.changing = list(changing), nn.ParameterList(changing.values())
        self._run_top, self._stand_ins = Top(adapter, spec.blocks).of, adapter.stand_ins
        self._pictures, self._patches = pretrained.tower.pictures, pretrained.tower.patches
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


@contextmanager
def learning_precision(tokens: int, learning: bool = True) -> Iterator[None]:
    """Tuned blocks learn in bf16 on a CPU that has it. They score in fp32, as `predict` will."""
    in_bf16 = learning and cpu_has_bf16()
    attention = sdpa_kernel(SDPBackend.MATH) if in_bf16 and tokens <= _PLAIN_ATTENTION_UP_TO else nullcontext()
    with torch.autocast("cpu", dtype=torch.bfloat16, enabled=in_bf16), attention:
        yield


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
