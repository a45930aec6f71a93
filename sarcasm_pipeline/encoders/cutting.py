"""An adapter, seen at the place where its last blocks begin. It works for any model that is a row of blocks."""

import threading
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from sarcasm_pipeline.encoders.adapters import Adapter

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
