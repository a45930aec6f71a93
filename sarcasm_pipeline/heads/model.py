"""The whole model of a run: the scaling of its inputs, its head, the vote of its neighbours and its calibration."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sarcasm_pipeline.core.device import autocast
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.heads.base import START, Batch, Features, Head, Output, Targets, Width
from sarcasm_pipeline.heads.baselines import Correction
from sarcasm_pipeline.heads.inputs import Padded, Scaler, Tuning
from sarcasm_pipeline.heads.registry import HeadKind, stored_head
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.record import Input, StartRecord

MOST_REMEMBERED = 25_000  # Posts, each in all its views
# Of the vote, as chosen on MMSD's validation posts. They are part of a run's format.
_NEIGHBOURS = 50
_SHARPNESS = 20
_DIMENSIONS = 384
_WHITENING = 0.25
_PICTURE_WEIGHT = 0.5
_SUREST = 0.98


class Model(nn.Module):
    calibration: Tensor  # The logit's scale and bias

    def __init__(
        self,
        head: type[Head],
        inputs: Sequence[Input],
        settings: Settings,
        tuning: Tuning | None = None,
        start: "Model | None" = None,
    ) -> None:
        """With `tuning`, the `inputs` are its outputs, and the model is given the stored states that go into it.

        A `start` is a finished model that reads the first of the `inputs`, and whose log-odds the head reads too. In
        training those are a stored stream, which follows the `inputs`. For a new post the model works them out.
        """
        super().__init__()
        self.tuning, self.start, self.input_count = tuning, start, len(inputs)
        # A head on pooled features skips the tokens that only its start reads.
        self._read = [n for n, one in enumerate(inputs) if settings.tokens or not one.stream.fingerprint.tokens]
        self.inputs = inputs = [inputs[n] for n in self._read]
        self._scalers = [Scaler(one, settings) for one in inputs]
        self.scalers = nn.ModuleList(self._scalers)

        def numbers(role: str, tokens: bool) -> list[int]:
            own = (n for n, one in enumerate(inputs) if head.role_for(one.role) == role)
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

    def log_odds(self, stored: Sequence[Padded]) -> Tensor:
        """Calibrated, from as many of `stored` as it reads."""
        scale, bias = self.calibration
        return self(stored[: self.input_count]).logits.float() * scale + bias

    def own_weights(self) -> dict[str, Tensor]:
        """Without those of tuned blocks, which a run stores apart."""
        return {name: value for name, value in self.state_dict().items() if not name.startswith("tuning.")}

    def batch(self, stored: Sequence[Padded]) -> Batch:
        """All that the head is given."""
        batch, cached = self.features(stored), stored[self.input_count :]
        if self.start is None:
            return batch
        log_odds = cached[0].values[:, 0].float() if cached else self.start.log_odds(stored)[:, None]
        return {**batch, START: Features(log_odds)}

    def uncorrected(self) -> "tuple[Model, float]":
        """The model beneath all its corrections, and by how much that one's log-odds count in its own."""
        if self.start is None:
            return self, 1.0
        model, trust = self.start.uncorrected()
        return model, trust * self.head.get_parameter("trust").item()

    def features(self, stored: Sequence[Padded]) -> Batch:
        stored = self._unscaled(stored)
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
        for stored in map(self._unscaled, batches):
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

    def _unscaled(self, stored: Sequence[Padded]) -> list[Padded]:
        stored = self.tuning(stored) if self.tuning else stored
        return [stored[number] for number in self._read]


class Scorer(nn.Module):
    """A finished run's model from tensors to tensors, which an engine can run or export."""

    def __init__(self, run: Run, named: HeadKind | None = None) -> None:
        super().__init__()
        self.model = load_model(run, torch.device("cpu"), named)
        self._corrects_passages = run.record().corrects_passages
        self._uncorrected, self._trust = self.model.uncorrected()
        self.eval()

    def forward(self, *padded: Tensor) -> dict[str, Tensor]:
        """From the values and the mask of each served input in turn. Every output is of shape [posts]."""
        output = self.model(stored := [Padded(*pair) for pair in zip(padded[::2], padded[1::2], strict=True)])
        more = {name: weights.float() for name, weights in output.extras.items() if name.startswith("gate/")}
        if self._corrects_passages:
            uncorrected = self._uncorrected.log_odds(stored)
            more |= {"uncorrected": uncorrected.double().sigmoid(), "trust": uncorrected * 0 + self._trust}
        # Where probabilities saturate, only the logit shows whether a graph agrees with torch.
        return {"probability": self.model.probabilities(output.logits), "logit": output.logits.float(), **more}


def load_model(run: Run, device: torch.device, named: HeadKind | None = None, with_blocks: bool = False) -> Model:
    """It takes the run's `served_inputs` or, `with_blocks`, the `inputs` on which it was trained."""
    record = run.record()
    head = stored_head(record.head, record.head_code, named).type
    settings = head.settings_type.of(record.settings)
    with torch.random.fork_rng(devices=[]):
        model = _untrained(head, record.served_inputs, settings, record.start)
    model.load_state_dict(run.weights())
    if with_blocks and record.tuned_inputs:
        files, tuned = run.tunings(), (one.stream.fingerprint for one in record.tuned_inputs)
        trained = {replace(one.cut_below(one.blocks), tuned=""): files[one.tuned] for one in tuned if one.tuned}
        model.tuning = Tuning(record.inputs, settings, device, trained)
    return model.to(device).eval()


def score_vectors(
    model: Model, inputs: Sequence[Input], vectors: Mapping[Stream, Sequence[np.ndarray | None]]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The probabilities and extras of posts that are given as each one's vectors in each stream."""
    output = model.score([Padded.of(vectors[one.stream], one.width, model.calibration.device) for one in inputs])
    extras = {name: values.cpu().numpy() for name, values in output.extras.items()}
    return model.probabilities(output.logits).cpu().numpy(), extras


def _untrained(head: type[Head], inputs: Sequence[Input], settings: Settings, start: StartRecord | None) -> Model:
    if start is None:
        return Model(head, inputs, settings)
    first = stored_head(start.head, None).type
    inner = _untrained(first, inputs[: start.inputs], first.settings_type.of(start.settings), start.start)
    return Model(Correction, inputs, settings, start=inner)


def _in_a_row(sequences: list[Tensor], masks: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Each post's real tokens of all `sequences`, one after another and then the padding; and their mask."""
    mask = torch.cat(masks, 1)
    mask[:, 0] = True  # A missing side is one token of zeros: attention over nothing is NaN.
    if len(sequences) == 1:
        return sequences[0], mask
    places = torch.arange(mask.shape[1], device=mask.device) + ~mask * mask.shape[1]
    order = places.argsort(1)[:, : mask.sum(1).max()]
    tokens = torch.cat(sequences, 1)
    return tokens.gather(1, order[..., None].expand(-1, -1, tokens.shape[2])), mask.gather(1, order)


class Neighbours(nn.Module):
    """A memory of training posts, whose nearest ones vote on a new post. No other post is ever added to it."""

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
