"""Pictures to a model's size, exactly as its own processor would bring them there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

_LONGEST_ASPECT = 32


@dataclass(frozen=True)
class PictureInputs:
    """Sizes are width, then height. Safe to call from several threads."""

    size: list[int]  # What the middle is cropped to
    resized: list[int]  # The size before that or, if it is one number, its shorter side
    resample: int
    scale: list[float]  # A channel's value is its byte × scale + shift.
    shift: list[float]

    def prepare(self, picture: Image.Image) -> np.ndarray:
        """An RGB picture as bytes, [height, width, 3]."""
        resized = self.resized
        if len(resized) == 1:
            picture = _middle(picture)
            resized = [int(resized[0] * side / min(picture.size)) for side in picture.size]
        left, top = ((side - kept) // 2 for side, kept in zip(resized, self.size, strict=True))
        picture = picture.resize((resized[0], resized[1]), self.resample)
        return np.asarray(picture.crop((left, top, left + self.size[0], top + self.size[1])))

    def collate(self, batch: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {"pixels": np.stack(batch)}

    def examples(self) -> list[dict[str, np.ndarray]]:
        """Two batches of different sizes: one to trace a graph with, and one to check it."""
        return [self.collate([self.prepare(example_picture(seed)) for seed in seeds]) for seeds in ((0,), (1, 2))]


def example_picture(seed: int) -> Image.Image:
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(23 + 20 * seed, 37, 3), dtype=np.uint8))


def _middle(picture: Image.Image) -> Image.Image:
    """Cut the ends off a thin strip, which would first be enlarged enormously and then cropped."""
    short = min(picture.size)
    # In whole squares, so that rounding leaves the same pixels in the middle.
    left, top = (max(0, side // short - _LONGEST_ASPECT) // 2 * short for side in picture.size)
    return picture.crop((left, top, picture.width - left, picture.height - top)) if left or top else picture
