"""A head with what surrounds it: the scaling of its inputs and the calibration of its logit."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from sarcasm_pipeline.core.device import autocast
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.heads.base import Batch, Features, Head, Output, Targets, Width, text_role
from sarcasm_pipeline.heads.layers import dropout_factors
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.runs.record import Input
from sarcasm_pipeline.training.neighbours import Neighbours
from sarcasm_pipeline.training.padding import Padded
from sarcasm_pipeline.training.tuning import Tuning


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

    def __init__(
        self, head: type[Head], inputs: Sequence[Input], settings: Settings, tuning: Tuning | None = None
    ) -> None:
        """With `tuning`, the `inputs` are its outputs, and the model is given the stored states that go into it."""
        super().__init__()
        self.tuning = tuning
        self._scalers = [Scaler(one, settings) for one in inputs]
        self.scalers = nn.ModuleList(self._scalers)
        # A view that adds to a role lengthens that role's features, so any head can read it.
        hosts = {View.OCR.value: "image", View.CONTEXT.value: text_role(head.roles)}

        def numbers(role: str, tokens: bool) -> list[int]:
            own = (n for n, one in enumerate(inputs) if hosts.get(one.role, one.role) == role)
            return [n for n in own if inputs[n].stream.fingerprint.tokens == tokens]

        # Role → the numbers of its pooled inputs, and of those with tokens. Its own stream comes first.
        self._roles = {role: (numbers(role, False), numbers(role, True)) for role in head.roles}
        widths = {
            role: Width(sum(self._scalers[n].width for n in pooled), self._scalers[tokens[0]].width if tokens else 0)
            for role, (pooled, tokens) in self._roles.items()
        }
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

    def score(self, stored: Sequence[Padded]) -> Output:
        """As all posts are scored, cached or new: without dropout or gradients, and given back in fp32."""
        if self.training:
            self.eval()
        with torch.inference_mode(), autocast(self.calibration.device):
            output: Output = self(stored)
        extras = {name: values.float() for name, values in output.extras.items()}
        return Output(output.logits.float(), output.fused.float(), extras)

    def loss(self, stored: Sequence[Padded], targets: Targets) -> Tensor:
        return self.head.loss(self.batch(stored), targets)

    def probabilities(self, logits: Tensor) -> Tensor:
        scale, bias = self.calibration.to(logits.device).double()
        return torch.sigmoid(logits.double() * scale + bias)

    def own_weights(self) -> dict[str, Tensor]:
        """Without those of tuned blocks, which a run stores apart."""
        return {name: value for name, value in self.state_dict().items() if not name.startswith("tuning.")}

    def batch(self, stored: Sequence[Padded]) -> Batch:
        stored = self.tuning(stored) if self.tuning else stored
        values = [scaler(one) for scaler, one in zip(self._scalers, stored, strict=True)]
        batch = {}
        for role, (pooled, tokens) in self._roles.items():
            vector = (torch.cat([values[n] for n in pooled], 2) if pooled[1:] else values[pooled[0]])[:, 0]
            sequence = _in_a_row([values[n] for n in tokens], [stored[n].mask for n in tokens]) if tokens else ()
            batch[role] = Features(vector, *sequence)
        return batch

    @torch.no_grad()
    def standardize(self, batches: Iterable[Sequence[Padded]]) -> None:
        """Take each dimension's mean and deviation from `batches`, which must be training posts."""
        moments = [scaler.mean.new_zeros(3, scaler.width, dtype=torch.float64) for scaler in self._scalers]
        for stored in map(self.tuning, batches) if self.tuning else batches:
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


def _in_a_row(sequences: list[Tensor], masks: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Each post's real tokens of all `sequences`, one after another and then the padding; and their mask."""
    mask = torch.cat(masks, 1)
    mask[:, 0] = True  # A missing side is one token of zeros: attention over nothing is NaN.
    if len(sequences) == 1:
        return sequences[0], mask
    order = mask.byte().argsort(dim=1, descending=True, stable=True)[:, : int(mask.sum(1).max())]
    posts = torch.arange(len(mask), device=mask.device)[:, None]
    return torch.cat(sequences, 1)[posts, order], mask[posts, order]
