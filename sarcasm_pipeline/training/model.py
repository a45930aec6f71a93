"""A head with what surrounds it: the scaling of its inputs and the calibration of its logit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from sarcasm_pipeline.heads.base import Batch, Features, Head, Output, Targets, Width
from sarcasm_pipeline.heads.layers import dropout_factors
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.runs.record import Input
from sarcasm_pipeline.training.examples import Padded
from sarcasm_pipeline.training.neighbours import Neighbours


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


class Model(nn.Module):
    calibration: Tensor  # The logit's scale and bias

    def __init__(self, head: type[Head], inputs: Sequence[Input], settings: Settings) -> None:
        super().__init__()
        self._scalers = [Scaler(one, settings) for one in inputs]
        self.scalers = nn.ModuleList(self._scalers)
        # Role → the number of its pooled input, then that of its tokens.
        self._roles = {role: [n for n, one in enumerate(inputs) if one.role == role] for role in head.roles}
        widths = {role: Width(*(self._scalers[n].width for n in of)) for role, of in self._roles.items()}
        # The text inside a picture lengthens the picture's pooled vector, so any head can read it.
        self._ocr = next((n for n, one in enumerate(inputs) if one.role == "ocr"), None)
        if self._ocr is not None:
            widths["image"] = replace(widths["image"], pooled=widths["image"].pooled + self._scalers[self._ocr].width)
        self.head = head(widths, settings)
        self._vote = settings.neighbour_vote
        self.neighbours = Neighbours(head.roles) if self._vote else None
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def forward(self, stored: Sequence[Padded]) -> Output:
        output: Output = self.head(batch := self.batch(stored))
        if self.neighbours is None or not len(self.neighbours.keys):  # They are remembered once the head is trained.
            return output
        vote = self.neighbours(batch)
        return Output(output.logits.float().lerp(vote, self._vote), output.fused, {**output.extras, "logit/vote": vote})

    def loss(self, stored: Sequence[Padded], targets: Targets) -> Tensor:
        return self.head.loss(self.batch(stored), targets)

    def probabilities(self, logits: Tensor) -> Tensor:
        scale, bias = self.calibration.to(logits.device).double()
        return torch.sigmoid(logits.double() * scale + bias)

    def batch(self, stored: Sequence[Padded]) -> Batch:
        values = [scaler(one) for scaler, one in zip(self._scalers, stored, strict=True)]
        if self._ocr is not None:
            image = self._roles["image"][0]
            values[image] = torch.cat([values[image], values[self._ocr]], 2)
        batch = {}
        for role, (pooled, *tokens) in self._roles.items():
            if tokens:
                mask = stored[tokens[0]].mask.clone()
                mask[:, 0] = True  # A missing side is one token of zeros: attention over nothing is NaN.
                batch[role] = Features(values[pooled][:, 0], values[tokens[0]], mask)
            else:
                batch[role] = Features(values[pooled][:, 0])
        return batch

    def standardize(self, batches: Iterable[Sequence[Padded]]) -> None:
        """Take each dimension's mean and deviation from `batches`, which must be training posts."""
        moments = [scaler.mean.new_zeros(3, scaler.width, dtype=torch.float64) for scaler in self._scalers]
        for stored in batches:
            for scaler, one, (count, total, squares) in zip(self._scalers, stored, moments, strict=True):
                values = scaler.select(one)[one.mask].double()
                count += len(values)
                total += values.sum(0)
                squares += values.square_().sum(0)
        for scaler, (count, total, squares) in zip(self._scalers, moments, strict=True):
            mean = total / count.clamp(min=1)
            deviation = (squares / count.clamp(min=1) - mean**2).clamp(min=0).sqrt()
            scaler.mean.copy_(mean)
            # A dimension that barely varies in training must not blow up when a new post moves it.
            scaler.scale.copy_(1 / deviation.clamp(min=0.1 * float(deviation.mean()) or 1.0))
