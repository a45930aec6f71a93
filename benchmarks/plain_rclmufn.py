"""RCLMuFN's Eq. 6–21 written down plainly, for each post: what the head is tested and timed against.

Inputs are sequences by role, [posts, length, width], with masks of their real tokens. Pooled features have length 1.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.plain_mmmoe import PlainBlock, masked_mean
from sarcasm_pipeline.heads.rclmufn import RCLMuFNSettings

_BLOCKS = ("shallow", "sa_image", "ca_image", "sa_text", "ca_text", "deep_v", "deep_t", "clip_v", "clip_t")


class PlainRCLMuFN(nn.Module):
    def __init__(self, widths: Mapping[str, int], settings: RCLMuFNSettings) -> None:
        super().__init__()
        self.settings = settings
        hidden, wide = settings.hidden, settings.feed_forward or 4 * settings.hidden
        self.project = nn.ModuleDict({role: nn.Linear(width, hidden) for role, width in widths.items()})
        self.blocks = nn.ModuleDict(
            {name: PlainBlock(hidden, settings.attention_heads, wide, settings.dropout, nn.ReLU()) for name in _BLOCKS}
        )
        self.squeeze = nn.ModuleDict({side: nn.Linear(2 * hidden, hidden) for side in ("image", "text")})
        self.mlp = nn.Sequential(
            nn.Linear(2 * hidden, hidden), nn.GELU(), nn.Dropout(settings.dropout), nn.Linear(hidden, hidden)
        )
        self.classify = nn.Linear(hidden, 2)

    def forward(self, inputs: Mapping[str, Tensor], masks: Mapping[str, Tensor] | None = None) -> Tensor:
        alpha, beta, gamma = self.settings.alpha, self.settings.beta, self.settings.gamma
        block, mask = self.blocks, {role: masks[role] if masks else None for role in inputs}
        h = {role: self.project[role](values) for role, values in inputs.items()}  # Eq. 6–7
        shallow = {
            "image": block["shallow"](h["aux_image"], h["aux_text"], mask["aux_text"]),  # Eq. 8
            "text": block["shallow"](h["aux_text"], h["aux_image"], mask["aux_image"]),  # Eq. 9
        }
        related = {}
        for side in ("image", "text"):
            means = [masked_mean(h[side], mask[side]), masked_mean(shallow[side], mask[f"aux_{side}"])]
            query = self.squeeze[side](torch.cat(means, 1))[:, None]  # Eq. 10, 13
            stack = torch.cat([h[side], shallow[side]], 1)
            both = torch.cat([masks[side], masks[f"aux_{side}"]], 1) if masks else None
            context = block[f"sa_{side}"](stack, stack, both)  # Eq. 11, 14
            related[side] = block[f"ca_{side}"](query, context, both)  # Eq. 12, 15
        v, t = related["image"], related["text"]
        deep = (alpha * block["deep_v"](v, t) + (1 - alpha) * block["deep_t"](t, v))[:, 0]  # Eq. 16
        clip_v = masked_mean(block["clip_v"](h["image"], h["text"], mask["text"]), mask["image"])
        clip_t = masked_mean(block["clip_t"](h["text"], h["image"], mask["image"]), mask["text"])
        clip = beta * clip_v + (1 - beta) * clip_t  # Eq. 17
        fuse = self.mlp(torch.cat([deep, clip], 1))  # Eq. 18
        final = gamma * torch.sigmoid(fuse) * fuse + (1 - gamma) * clip  # Eq. 19
        return self.classify(final).log_softmax(1)  # Eq. 20, as logarithms

    def loss(self, inputs: Mapping[str, Tensor], labels: Tensor, masks: Mapping[str, Tensor] | None = None) -> Tensor:
        return F.nll_loss(self(inputs, masks), labels.long())  # Eq. 21
