"""A model that starts warm: another model's logit, and a linear correction to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from sarcasm_pipeline.heads.base import Batch, Head, Output, Width
from sarcasm_pipeline.heads.registry import stored_head
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.runs.record import Input, StartRecord
from sarcasm_pipeline.training.model import Model
from sarcasm_pipeline.training.padding import Padded


class Correction(Head):
    """Its one role stands for all pooled inputs, side by side."""

    roles = ("text",)

    def __init__(self, widths: Mapping[str, Width], settings: Settings) -> None:
        super().__init__(widths, settings)
        self.classify = nn.Linear(widths["text"].pooled, 1)
        for weights in self.parameters():
            nn.init.zeros_(weights)

    def forward(self, batch: Batch) -> Output:
        return Output(self.classify(joined := batch["text"].pooled).squeeze(1), joined)


class WarmModel(Model):
    """Until it is fitted, it gives the probabilities of the model that it starts from."""

    head: Correction

    def __init__(self, start: StartRecord, inputs: Sequence[Input], settings: Settings) -> None:
        pooled = [number for number, one in enumerate(inputs) if not one.stream.fingerprint.tokens]
        super().__init__(Correction, [replace(inputs[number], role="text") for number in pooled], settings)
        self.widths = [inputs[number].width for number in pooled]
        self._pooled, self._start_inputs, head = pooled, start.inputs, stored_head(start.head, None).type
        self.start = model_of(head, inputs[: start.inputs], head.settings_type.of(start.settings), start.start)
        self.trust = nn.Parameter(torch.ones(()))

    def forward(self, stored: Sequence[Padded]) -> Output:
        own, begun = super().forward(self.pooled(stored)), self.begun(stored)
        return Output(own.logits.float() + self.trust * begun, own.fused, {"logit/start": begun})

    def begun(self, stored: Sequence[Padded]) -> Tensor:
        """The starting model's calibrated logit."""
        scale, bias = self.start.calibration
        return self.start(stored[: self._start_inputs]).logits.float() * scale + bias

    def pooled(self, stored: Sequence[Padded]) -> list[Padded]:
        return [stored[number] for number in self._pooled]


def model_of(head: type[Head], inputs: Sequence[Input], settings: Settings, start: StartRecord | None) -> Model:
    return WarmModel(start, inputs, settings) if start else Model(head, inputs, settings)
