"""The tower that a fingerprint calls for."""

import torch

from sarcasm_pipeline.core.streams import Fingerprint
from sarcasm_pipeline.encoders.image import ImageTower
from sarcasm_pipeline.encoders.text import TextTower


def open_tower(source: str, fingerprint: Fingerprint, device: torch.device, tokens: bool) -> TextTower | ImageTower:
    kind = TextTower if fingerprint.tower == "text" else ImageTower
    return kind(source, fingerprint, device, tokens)
