"""Encode new posts exactly as their runs' caches were encoded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from sarcasm_pipeline.core.device import default_precision
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.checkpoints import folder_revision
from sarcasm_pipeline.encoders.factory import open_tower
from sarcasm_pipeline.encoders.text import TextTower
from sarcasm_pipeline.encoders.tower import Feature

# A tower, by the digest of its fingerprint without the pooling, and the view that it is given.
Slot = tuple[str, str]
# A post as the towers take it: a text or an array of pixels in each slot, but for the sides that it lacks.
Prepared = Mapping[Slot, Any]


@dataclass(frozen=True)
class Encoded:
    vectors: dict[Stream, list[np.ndarray | None]]  # Each post's, [length, width], rounded as the store rounds them
    truncated: list[bool]  # Whether a post's text was cut


class LiveEncoders:
    def __init__(self, streams: Sequence[Stream], device: torch.device, folders: Sequence[Path]) -> None:
        """`folders` say where encoders that came from a local folder lie now."""
        moved = {folder_revision(folder): str(folder) for folder in folders}
        for revision in moved.keys() - {stream.fingerprint.revision for stream in streams}:
            raise InputError(f"{moved[revision]} does not hold the files of one of the run's encoders. Check the path.")
        self.slots = list(dict.fromkeys(map(_slot, streams)))
        self._towers: dict[str, Any] = {}
        for stream in sorted(streams, key=lambda stream: not stream.fingerprint.tokens):  # Tokens give both kinds.
            fingerprint, key = stream.fingerprint, _slot(stream)[0]
            if key in self._towers:
                continue
            here = fingerprint if fingerprint.int8 else replace(fingerprint, precision=default_precision(device))
            source = moved.get(fingerprint.revision, stream.source)
            self._towers[key] = open_tower(source, here, device, fingerprint.tokens)
            _ = self._towers[key].model

    def prepare(self, view: View, value: str | Image.Image | None) -> dict[Slot, Any]:
        """A clean text, or an RGB picture, for each tower that reads `view`. Safe to call from several threads."""
        slots = [slot for slot in self.slots if slot[1] == view and value]
        return {slot: self._towers[slot[0]].prepare(value) if view == View.PIXELS else value for slot in slots}

    def encode(self, posts: Sequence[Prepared], streams: Iterable[Stream]) -> Encoded:
        features: dict[str, dict[str, Feature]] = {key: {} for key in self._towers}
        cut: set[tuple[str, str]] = set()
        for key, tower in self._towers.items():
            given = {_key(value): value for post in posts for slot, value in post.items() if slot[0] == key}
            if given and isinstance(tower, TextTower):
                batches = list(tower.batches(given))
                cut.update((key, text) for batch in batches for text in tower.truncated(batch, given))
            else:
                batches = list(map(dict, chunks(given.items(), tower.batch_size))) if given else []
            for batch in map(tower.run_keyed, batches) if len(batches) <= 1 else tower.encode(batches):
                features[key] |= batch

        def vectors(stream: Stream) -> list[np.ndarray | None]:
            slot, tokens = _slot(stream), stream.fingerprint.tokens
            own = (features[slot[0]][_key(post[slot])] if slot in post else None for post in posts)
            return [np.asarray(one.tokens if tokens else one.pooled[None], np.float16) if one else None for one in own]

        truncated = [any(view == View.TEXT and (key, text) in cut for (key, view), text in p.items()) for p in posts]
        return Encoded({stream: vectors(stream) for stream in streams}, truncated)


def _slot(stream: Stream) -> Slot:
    return replace(stream.fingerprint.portable(), pooling="").digest, stream.view


def _key(value: Any) -> str:
    """Variants of a post share their unchanged side, which is then encoded once."""
    return value if isinstance(value, str) else str(id(value))
