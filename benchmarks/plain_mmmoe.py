"""MM-MoE's Eq. 1–9 written down plainly, on torch's own layers: what the fast head is tested and timed against.

Inputs are sequences, [posts, length, width], with masks of their real tokens. Pooled features have length 1.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sarcasm_pipeline.heads.mmmoe import MMMoESettings


def masked_mean(states: Tensor, mask: Tensor | None) -> Tensor:
    return states.mean(1) if mask is None else (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class PlainBlock(nn.Module):
    def __init__(self, hidden: int, heads: int, wide: int, dropout: float, activation: nn.Module) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(hidden, heads, batch_first=True)
        self.widen, self.activation, self.narrow = nn.Linear(hidden, wide), activation, nn.Linear(wide, hidden)
        self.norm1, self.norm2 = nn.LayerNorm(hidden), nn.LayerNorm(hidden)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, context: Tensor, mask: Tensor | None = None) -> Tensor:
        padding = None if mask is None else ~mask
        attended = self.attention(x, context, context, key_padding_mask=padding, need_weights=False)[0]
        x = self.norm1(x + self.dropout(attended))  # Eq. 1
        return self.norm2(x + self.dropout(self.narrow(self.activation(self.widen(x)))))  # Eq. 2


class PlainMMMoE(nn.Module):
    def __init__(self, text_width: int, image_width: int, settings: MMMoESettings) -> None:
        super().__init__()
        hidden, heads, count = settings.hidden, settings.attention_heads, 4 * settings.experts_per_type
        self.mismatch_weight = settings.mismatch_weight
        self.project_text = nn.Linear(text_width, hidden, bias=False)
        self.project_image = nn.Linear(image_width, hidden, bias=False)
        self.experts = nn.ModuleList(
            PlainBlock(hidden, heads, 4 * hidden, settings.dropout, nn.GELU()) for _ in range(count)
        )
        self.gate_attention = nn.MultiheadAttention(2 * hidden, heads, batch_first=True)
        self.gate_mlp = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.GELU(), nn.Linear(hidden, count))
        self.fusion_attention = nn.MultiheadAttention(hidden, heads, batch_first=True)
        self.fusion_norm = nn.LayerNorm(hidden)
        self.readout = nn.Sequential(nn.Linear(count * hidden, hidden), nn.GELU(), nn.Dropout(settings.dropout))
        self.classify = nn.Linear(hidden, 1)

    def forward(
        self, text: Tensor, image: Tensor, text_mask: Tensor | None = None, image_mask: Tensor | None = None
    ) -> Tensor:
        t, i = (self.project_text(text), text_mask), (self.project_image(image), image_mask)
        outputs = []
        for j, expert in enumerate(self.experts):
            (query, query_mask), context = [(t, t), (i, i), (t, i), (i, t)][4 * j // len(self.experts)]
            outputs.append(masked_mean(expert(query, *context), query_mask))
        g_in = torch.cat([masked_mean(*t), masked_mean(*i)], 1)[:, None]  # Eq. 3
        z = self.gate_attention(g_in, g_in, g_in, need_weights=False)[0]  # Eq. 4
        g = self.gate_mlp(z[:, 0]).softmax(1)  # Eq. 5
        combined = torch.stack([g[:, j, None] * output for j, output in enumerate(outputs)], 1)  # Eq. 6
        attended = self.fusion_attention(combined, combined, combined, need_weights=False)[0]
        final = self.fusion_norm(combined + attended)  # Eq. 7
        return self.classify(self.readout(final.flatten(1))).squeeze(1)

    def loss(
        self,
        text: Tensor,
        image: Tensor,
        labels: Tensor,
        text_mask: Tensor | None = None,
        image_mask: Tensor | None = None,
    ) -> Tensor:
        real = self(text, image, text_mask, image_mask)
        mismatched = self(text, image.roll(1, 0), text_mask, None if image_mask is None else image_mask.roll(1, 0))
        real_loss = F.binary_cross_entropy_with_logits(real, labels)  # Eq. 9
        augmented_loss = F.binary_cross_entropy_with_logits(mismatched, torch.zeros_like(labels))
        return real_loss + self.mismatch_weight * augmented_loss  # Eq. 8
