"""What stands between stored features and a head: padding, tuned blocks and scaling."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from sarcasm_pipeline.core.device import to_device
from sarcasm_pipeline.core.streams import TUNED, Spec
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.heads.layers import dropout_factors
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.runs.record import Input


@dataclass(frozen=True)
class Padded:
    """One stream's stored features for a batch. Where `mask` is False, `values` are arbitrary."""

    values: Tensor  # [posts, length, width]; the length is 1 for pooled features
    mask: Tensor  # [posts, length]; all False for a post without this side

    @classmethod
    def of(cls, posts: Sequence[np.ndarray | None], width: int, device: torch.device) -> Self:
        """From each post's vectors, [length, width], which are rounded as a shard rounds them."""
        lengths = np.array([0 if vectors is None else len(vectors) for vectors in posts])
        rows = [np.empty((0, width)), *(vectors for vectors in posts if vectors is not None)]
        return cls.picked(to_device(torch.from_numpy(np.vstack(rows, dtype=np.float16)), device), lengths)

    @classmethod
    def picked(cls, vectors: Tensor, lengths: np.ndarray, starts: np.ndarray | None = None) -> Self:
        """Post `i` has `lengths[i]` of `vectors`, from `starts[i]` on or else right after the post before."""
        starts = np.cumsum(lengths) - lengths if starts is None else starts
        if not len(vectors):
            vectors = vectors.new_zeros(1, vectors.shape[1])
        steps = np.arange(max(1, lengths.max()))
        mask = steps < lengths[:, None]
        index = to_device(torch.from_numpy((starts[:, None] + steps) * mask), vectors.device)
        values = vectors.index_select(0, index.flatten()).unflatten(0, mask.shape)
        return cls(values, to_device(torch.from_numpy(mask), vectors.device))


class Scaler(nn.Module):
    """One stream's stored values → what a head sees. Padding and missing sides become zeros."""

    mean: Tensor
    scale: Tensor

    def __init__(self, one: Input, settings: Settings) -> None:
        super().__init__()
        self.width = one.width // (one.stream.fingerprint.layers if settings.layers == "last" else 1)
        self.dropout = settings.input_dropout
        self.register_buffer("mean", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

    def forward(self, stored: Padded) -> Tensor:
        factor = self.scale
        if self.training and self.dropout:  # A post's tokens all lose the same dimensions.
            factor = dropout_factors((len(stored.values), 1, self.width), self.dropout, factor.device).mul_(factor)
        return self.select(stored).sub_(self.mean).mul_(factor).mul_(stored.mask[..., None].float())

    def select(self, stored: Padded) -> Tensor:
        return stored.values[..., -self.width :].to(torch.float32, copy=True)


class Tuning(nn.Module):
    """The encoders' last blocks, on cached states. Inputs that one tower has read, share its blocks."""

    def __init__(
        self,
        inputs: Sequence[Input],
        settings: Settings,
        device: torch.device,
        trained: Mapping[Spec, Path] | None = None,
    ) -> None:
        """`trained` has a finished run's file for each tower."""
        from sarcasm_pipeline.encoders.tuning import TunedBlocks  # A head on frozen features needs no encoder.

        super().__init__()
        self._inputs, self._tokens = inputs, settings.tokens
        towers = {one.stream.fingerprint: one.stream for one in inputs if one.stream.fingerprint.cut}
        self._blocks = {
            tower: TunedBlocks(stream, device, 0, trained[tower])
            if trained
            else TunedBlocks(stream, device, settings.tune_rank)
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
            blocks, name = self._blocks[tower], f"{one.stream.encoder}{TUNED}{digests[tower][:6]}"
            kinds = [(blocks.pooling, blocks.width), (blocks.tokens_pooling, one.width)]
            for pooling, width in kinds[: self._count(one)]:
                fingerprint = replace(tower, pooling=pooling, tuned=digests[tower])
                outputs.append(Input(one.role, replace(one.stream, encoder=name, fingerprint=fingerprint), width))
        return outputs

    def forward(self, stored: Sequence[Padded]) -> list[Padded]:
        outputs = []
        for one, states in zip(self._inputs, stored, strict=True):
            blocks = self._blocks.get(one.stream.fingerprint)
            outputs += _through(blocks, states)[: self._count(one)] if blocks else [states]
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
