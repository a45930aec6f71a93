"""Pictures to features."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import nn
from torch.nn import functional as F

from sarcasm_pipeline.core.device import to_device
from sarcasm_pipeline.core.streams import GRID, Fingerprint
from sarcasm_pipeline.encoders.checkpoints import CONVOLUTIONAL, POOLING
from sarcasm_pipeline.encoders.tower import Feature, Tower, to_numpy

_PICTURES_PER_BATCH = {"cpu": 4, "cuda": 128}
_LONGEST_ASPECT = 32


class ImageTower(Tower[np.ndarray]):
    def __init__(self, source: str, fingerprint: Fingerprint, device: torch.device, tokens: bool) -> None:
        super().__init__(source, fingerprint, device, tokens)
        # A batch's size changes the last bit of a sum, and int8's rounding would magnify that.
        self.batch_size = 1 if self.int8 else _PICTURES_PER_BATCH[self.device.type]
        # Left to choose, transformers resizes differently when torchvision happens to be installed.
        self.processor = self._load(transformers.AutoImageProcessor, backend="pil")

    def token_values(self, pictures: Sequence[object]) -> int:
        """How many numbers the patch grids of `pictures` hold."""
        width = self.config.hidden_sizes[-1] if self._convolutional else self.config.hidden_size
        return len(pictures) * GRID * GRID * width

    def prepare(self, picture: Image.Image) -> np.ndarray:
        """An RGB picture as the model's input. Safe to call from several threads."""
        if self.processor.size.get("shortest_edge"):
            picture = _middle(picture)
        # Given an array, the processor would mistake the height of a tiny picture for its channels.
        return self.processor(images=picture)["pixel_values"][0]

    @property
    def _convolutional(self) -> bool:
        return self.model_type in CONVOLUTIONAL

    def _tuned(self, model: Any) -> Any:
        """Fold each batch norm into its convolution, and keep channels last, as the fast kernels want them."""
        for layer in list(model.modules()):
            if isinstance(getattr(layer, "normalization", None), nn.BatchNorm2d):
                layer.convolution = nn.utils.fuse_conv_bn_eval(layer.convolution, layer.normalization)
                layer.normalization = nn.Identity()
            elif isinstance(layer, nn.ReLU):
                layer.inplace = True
        return model.to(memory_format=torch.channels_last) if self._convolutional else model

    def _forward(self, model: Any, batch: Sequence[np.ndarray]) -> list[Feature]:
        pixels = to_device(torch.from_numpy(np.stack(batch)), self.device)
        layout = torch.channels_last if self._convolutional else torch.contiguous_format
        output = model(pixel_values=pixels.contiguous(memory_format=layout))
        if self.model_type == "clip":
            pooled = output.image_embeds
        elif POOLING[self.model_type]["image"] == "class token":
            pooled = output.last_hidden_state[:, 0]
        else:
            pooled = output.pooler_output.flatten(1)
        grids = to_numpy(self._grid(output.last_hidden_state)) if self.tokens else [None] * len(batch)
        return list(map(Feature, to_numpy(pooled), grids))

    def _grid(self, states: torch.Tensor) -> torch.Tensor:
        """Patch states averaged to [batch, GRID², width], row by row."""
        if not self._convolutional:
            side = math.isqrt(states.shape[1])
            patches = states[:, -side * side :]  # A class token, where there is one, comes first.
            states = patches.transpose(1, 2).unflatten(2, (side, side))
        return F.adaptive_avg_pool2d(states.float(), GRID).flatten(2).transpose(1, 2)


def _middle(picture: Image.Image) -> Image.Image:
    """Cut the ends off a thin strip, which the processor would first enlarge enormously and then crop."""
    short = min(picture.size)
    # In whole squares, so that the processor's rounding leaves the same pixels in the middle.
    left, top = (max(0, side // short - _LONGEST_ASPECT) // 2 * short for side in picture.size)
    return picture.crop((left, top, picture.width - left, picture.height - top)) if left or top else picture
