"""A memory of training posts, whose nearest ones vote on a new post. No other post is ever added to it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sarcasm_pipeline.heads.base import Batch

MOST_REMEMBERED = 25_000  # Posts, each in all its views
# Chosen on MMSD's validation posts. They are part of a run's format.
_NEIGHBOURS = 50
_SHARPNESS = 20
_DIMENSIONS = 384
_WHITENING = 0.25
_PICTURE_WEIGHT = 0.5
_SUREST = 0.98


class Neighbours(nn.Module):
    keys: Tensor  # [remembered, width], of length 1
    labels: Tensor

    def __init__(self, roles: Iterable[str]) -> None:
        super().__init__()
        self.roles = tuple(roles)
        for name in ("keys", "labels", *self.roles):  # Each role has a projection, [its width, dimensions].
            self.register_buffer(name, torch.empty(0))

    @torch.no_grad()
    def remember(self, batches: Callable[[], Iterable[Batch]], labels: Tensor) -> None:
        """Each role is turned to its main directions, which are then made more alike in variance."""
        moments: dict[str, Any] = dict.fromkeys(self.roles, 0)
        for batch in batches():
            moments = {role: moments[role] + batch[role].pooled.T @ batch[role].pooled for role in self.roles}
        dimensions = min(_DIMENSIONS, max(2, len(labels) // 8))  # Few posts do not determine many directions.
        for role in self.roles:
            variances, directions = (part[..., -dimensions:] for part in torch.linalg.eigh(moments[role].cpu()))
            scale = variances.clamp(min=1e-6 * float(variances[-1]) + 1e-12) ** -_WHITENING
            setattr(self, role, (directions * scale).to(labels.device))
        self.keys, self.labels = torch.cat([self._key(batch) for batch in batches()]).half().float(), labels

    def forward(self, batch: Batch) -> Tensor:
        """The log-odds of the weighted vote, [posts]."""
        with torch.autocast(self.keys.device.type, enabled=False):
            cosines = self._key(batch) @ self.keys.T
            # All that tie with the last neighbour vote too, or the training file's order would choose among them.
            least = cosines.topk(min(_NEIGHBOURS, len(self.keys))).values[:, -1:] - 1e-5
            weights = cosines.masked_fill_(cosines < least, -torch.inf).mul_(_SHARPNESS).softmax(1)
            return (weights @ self.labels).logit(1 - _SUREST)

    def _key(self, batch: Batch) -> Tensor:
        sides = [
            F.normalize(batch[role].pooled @ self.get_buffer(role)) * (_PICTURE_WEIGHT if "image" in role else 1)
            for role in self.roles
        ]
        return F.normalize(torch.cat(sides, 1))

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[f"{prefix}keys"] = self.keys.half()

    def _load_from_state_dict(self, state_dict: Mapping[str, Tensor], prefix: str, *rest: Any) -> None:
        for name, buffer in list(self.named_buffers()):
            setattr(self, name, buffer.new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *rest)
