"""Probes and simple fusion on pooled features."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import nn

from sarcasm_pipeline.heads.base import Batch, Head, Output, Width
from sarcasm_pipeline.heads.layers import hidden_layer
from sarcasm_pipeline.heads.settings import LayerSettings, Settings, presets


@dataclass(frozen=True)
class MLPSettings(LayerSettings):
    hidden: int = 256


class Linear(Head):
    """Logistic regression on both sides."""

    def __init__(self, widths: Mapping[str, Width], settings: Settings) -> None:
        super().__init__(widths, settings)
        self.classify = nn.Linear(sum(widths[role].pooled for role in self.roles), 1)

    def forward(self, batch: Batch) -> Output:
        joined = torch.cat([batch[role].pooled for role in self.roles], 1)
        return Output(self.classify(joined).squeeze(1), joined)


class ConcatMLP(Head):
    """One hidden layer over the joined sides."""

    settings_type = MLPSettings
    presets = presets(learning_rate=3e-3, weight_decay=2.0)

    def __init__(self, widths: Mapping[str, Width], settings: MLPSettings) -> None:
        super().__init__(widths, settings)
        inputs = sum(widths[role].pooled for role in self.roles)
        self.hidden = hidden_layer(inputs, settings.hidden, settings.dropout)
        self.classify = nn.Linear(settings.hidden, 1)

    def forward(self, batch: Batch) -> Output:
        fused = self.hidden(torch.cat([batch[role].pooled for role in self.roles], 1))
        return Output(self.classify(fused).squeeze(1), fused)


class TextOnly(ConcatMLP):
    roles = ("text",)


class ImageOnly(ConcatMLP):
    roles = ("image",)
    presets = presets(learning_rate=3e-4, input_dropout=0.4, weight_decay=2.0)


class LateFusion(Head):
    """Each side is scored on its own, and a linear layer weighs the two scores and their product.

    Without the product it could not tell sides that agree from sides that clash.
    """

    settings_type = MLPSettings
    presets = presets(input_dropout=0.4, weight_decay=2.0)

    def __init__(self, widths: Mapping[str, Width], settings: MLPSettings) -> None:
        super().__init__(widths, settings)
        self.sides = nn.ModuleDict({"text": TextOnly(widths, settings), "image": ImageOnly(widths, settings)})
        self.classify = nn.Linear(3, 1)
        nn.init.ones_(self.classify.weight)

    def forward(self, batch: Batch) -> Output:
        text, image = (head(batch).logits.float() for head in self.sides.values())
        fused = torch.stack([text, image, text * image], 1)
        return Output(self.classify(fused).squeeze(1), fused, {"logit/text": text, "logit/image": image})
