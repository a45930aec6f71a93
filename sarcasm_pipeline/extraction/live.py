"""Encode posts in memory, by the very specs and views that filled their runs' caches."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from sarcasm_pipeline.core.device import encoder_device
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.streams import Fingerprint, Stream, shared_passes
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.checkpoints import folder_revision
from sarcasm_pipeline.encoders.encoder import Encoder, Feature, Input
from sarcasm_pipeline.encoders.engines.choice import Compute
from sarcasm_pipeline.encoders.engines.on_torch import TorchEngine
from sarcasm_pipeline.encoders.spec import Spec
from sarcasm_pipeline.encoders.texts import Tokens

# An encoder, by the fingerprint of its pass, and the view that it is given.
Slot = tuple[Fingerprint, View]
# A post as the encoders take it: its text, or its pictures, in each slot but for those that it lacks.
Prepared = Mapping[Slot, Sequence[Input]]
Vectors = dict[Stream, list[np.ndarray | None]]  # Each post's, [length, width], rounded as the store rounds them


class LiveEncoders:
    """Threads may share them."""

    def __init__(
        self,
        streams: Sequence[Stream],
        compute: Compute,
        folders: Sequence[Path] = (),
        tunings: Mapping[str, Path] | None = None,
    ) -> None:
        """`folders` say where encoders that came from a local folder lie now."""
        moved = {folder_revision(folder): str(folder) for folder in folders}
        for revision in moved.keys() - {stream.fingerprint.revision for stream in streams}:
            raise InputError(f"{moved[revision]} does not hold the files of one of the run's encoders. Check the path.")
        leaders = shared_passes(stream.fingerprint.portable() for stream in streams)
        self._slots = {stream: (leaders[stream.fingerprint.portable()], stream.view) for stream in streams}
        self._names = {self._slots[stream]: stream.encoder for stream in streams}
        self._encoders: dict[Fingerprint, Encoder] = {}
        device = encoder_device(compute.device)
        for stream in sorted(streams, key=lambda stream: not stream.fingerprint.tokens):  # Tokens give both kinds.
            fingerprint, (key, _) = stream.fingerprint, self._slots[stream]
            spec = Spec.stored(moved.get(fingerprint.revision, stream.source), fingerprint, tunings)
            if key not in self._encoders:
                spec = compute.for_stored_stream(spec, device)
                self._encoders[key] = Encoder(spec, device, compute.engine, fingerprint.tokens)
        self.lanes = min(encoder.engine.lanes for encoder in self._encoders.values())  # This loads the weights.
        self.use_torch = any(isinstance(encoder.engine, TorchEngine) for encoder in self._encoders.values())

    def prepare(self, view: View, content: str | Iterable[Image.Image]) -> dict[Slot, list[Input]]:
        """The words of `view`, or RGB pictures, for each encoder that reads it. Pictures are taken one at a time."""
        inputs = {slot: self._encoders[slot[0]].inputs for slot in self._names if slot[1] == view}
        if isinstance(content, str):
            return {slot: of.prepare([content]) for slot, of in inputs.items() if content}
        prepared: dict[Slot, list[Input]] = {}
        for picture in content:
            for slot, of in inputs.items():
                prepared.setdefault(slot, []).append(of.prepare(picture))
        return prepared

    def notes(self, post: Prepared) -> list[str]:
        """What the encoders could not read of a post's words."""
        notes = []
        for slot, (first, *_) in post.items():
            if isinstance(first, Tokens) and slot[1].side == "text":
                notes += [f"{slot[1].noun} truncated"] * first.truncated
                unknown = f"{slot[1].noun} mostly unknown to {self._names[slot]} (train with --encoder multilingual)"
                notes += [unknown] * first.mostly_unknown
        return list(dict.fromkeys(notes))

    def encode(self, posts: Sequence[Prepared]) -> Vectors:
        features: dict[Fingerprint, dict[object, Feature]] = {key: {} for key in self._encoders}
        for key, encoder in self._encoders.items():
            given = {_key(one): one for post in posts for slot, of in post.items() if slot[0] == key for one in of}
            batches = list(encoder.batches(given.items()))
            for batch in map(encoder.run, batches) if len(batches) <= 1 else encoder.encode(batches):
                features[key] |= batch

        def vectors(stream: Stream, post: Prepared) -> np.ndarray | None:
            if (slot := self._slots[stream]) not in post:
                return None
            feature = Feature.mean([features[slot[0]][_key(one)] for one in post[slot]], slot[0].cut)
            return feature.vectors(stream.fingerprint.tokens).astype(np.float16)

        return {stream: [vectors(stream, post) for post in posts] for stream in self._slots}


def _key(one: Input) -> object:
    """Variants of a post share their unchanged parts, which are then encoded once."""
    return one if isinstance(one, Tokens) else id(one)
