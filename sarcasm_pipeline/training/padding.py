"""Posts with different numbers of vectors, as one tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sarcasm_pipeline.core.device import to_device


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
