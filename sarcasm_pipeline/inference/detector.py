"""The public way to score new posts."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.encoders.live import Prepared
from sarcasm_pipeline.inference.ensemble import AnyPicture, Ensemble


class Detector:
    """A trained run with its encoders. Make one with `from_pretrained`; threads may share it."""

    def __init__(self, _ensemble: Ensemble) -> None:
        self._ensemble = _ensemble

    @classmethod
    def from_pretrained(
        cls,
        run: str | Path | Sequence[str | Path],
        *,
        precision_target: float | None = None,
        head: str | None = None,
        encoders: Sequence[str | Path] = (),
    ) -> Self:
        """Open a run's folder, or several as an ensemble. No cache is needed.

        `precision_target` picks `threshold` on the validation posts. `head` names the file of a head of your
        own again, as `file.py:Class`. `encoders` are the new places of encoders that came from local folders.
        """
        runs = [run] if isinstance(run, str | PathLike) else run
        return cls(Ensemble([Path(one) for one in runs], head, [Path(one) for one in encoders], precision_target))

    @property
    def threshold(self) -> float:
        """The probability from which a post is called sarcastic."""
        return self._ensemble.threshold

    def predict_proba(
        self,
        texts: Sequence[str | None] | None,
        images: Sequence[AnyPicture | None] | None = None,
        *,
        tags: Sequence[str | None] | None = None,
        ocr: Sequence[str | None] | None = None,
    ) -> np.ndarray:
        """Each post's probability of being sarcastic, of shape [posts].

        A picture is a path, a file's bytes or a PIL image. None stands for a side that a post lacks. `tags`
        are for a run that was trained on image tags, and `ocr` for one that also reads the text inside pictures.
        """
        if any(isinstance(column, AnyPicture) for column in (texts, images, tags, ocr)):
            raise InputError("Give lists, also for one post: predict_proba([text], [image]).")
        given = [None if column is None else list(column) for column in (texts, images, tags, ocr)]
        count = max((len(column) for column in given if column is not None), default=0)
        columns: list[Any] = [[None] * count if column is None else column for column in given]
        if len(set(map(len, columns))) > 1:
            raise InputError("The texts, images, tags and ocr differ in number. Put None where a post lacks one.")

        def prepare(item: tuple[int, tuple[Any, ...]]) -> Prepared:
            number, given = item
            text, image, *words = (None if isinstance(value, float) and np.isnan(value) else value for value in given)
            try:
                if not isinstance(image, AnyPicture | None) or not all(
                    isinstance(v, str | None) for v in (text, *words)
                ):
                    raise InputError("Give a text as a str, and a picture as a path, bytes or a PIL image.")
                picture = None if image == "" else image
                return self._ensemble.read(text or "", picture, *(one or "" for one in words)).prepared
            except InputError as error:
                raise InputError(f"Post {number}: {error}") from None

        batches = self._ensemble.in_batches(prepare, enumerate(zip(*columns, strict=True)))
        scored = [self._ensemble.score(posts).probabilities for posts in batches]
        return np.concatenate(scored or [np.empty(0)])

    def predict(
        self,
        texts: Sequence[str | None] | None,
        images: Sequence[AnyPicture | None] | None = None,
        *,
        tags: Sequence[str | None] | None = None,
        ocr: Sequence[str | None] | None = None,
    ) -> np.ndarray:
        """1 for each post whose probability reaches `threshold`, else 0."""
        return (self.predict_proba(texts, images, tags=tags, ocr=ocr) >= self.threshold).astype(int)
