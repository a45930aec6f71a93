"""Probes and simple fusion on pooled features."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import nn

from sarcasm_pipeline.heads.base import Batch, Head, Output, Width
from sarcasm_pipeline.heads.layers import hidden_layer
from sarcasm_pipeline.heads.settings import LayerSettings, Settings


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


class LateFusion(Head):
    """Each side is scored on its own, and a small network combines nothing but the two scores."""

    settings_type = MLPSettings

    def __init__(self, widths: Mapping[str, Width], settings: MLPSettings) -> None:
        super().__init__(widths, settings)
        self.sides = nn.ModuleDict({"text": TextOnly(widths, settings), "image": ImageOnly(widths, settings)})
        self.combine = hidden_layer(2, 32, dropout=0.0)
        self.classify = nn.Linear(32, 1)

    def forward(self, batch: Batch) -> Output:
        scores = {f"logit/{side}": head(batch).logits for side, head in self.sides.items()}
        both = torch.stack(list(scores.values()), 1)
        fused = self.combine(both)
        return Output(both.sum(1) + self.classify(fused).squeeze(1), fused, scores)
