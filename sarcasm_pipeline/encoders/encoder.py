"""A spec at work: texts or pictures to features. Extraction and the scoring of new posts both go through here."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from PIL import Image

from sarcasm_pipeline.core.device import choose_device
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import file_digest, json_digest
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import GRID, PICTURES, PRECISIONS, Spec, Stream, shared_passes
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.engine import FINE_INT8, Arrays, Compute, Engine, choose_engine
from sarcasm_pipeline.encoders.graphs import Graph, open_engine
from sarcasm_pipeline.encoders.inputs import PictureInputs, TextInputs, Tokens, TowerConfig, splitter_of

if TYPE_CHECKING:
    import torch

    from sarcasm_pipeline.encoders.pretrained import Pretrained

Key = TypeVar("Key")
Input = Tokens | np.ndarray  # A text or a picture, prepared
Slot = tuple[Spec, View]  # An encoder, by the spec of its pass, and the view that it reads
Prepared = Mapping[Slot, Sequence[Input]]  # A post's text or pictures in each slot, but for those that it lacks
Vectors = dict[Stream, list[np.ndarray | None]]  # Each post's, [length, width], rounded as the store rounds them

# The tokens and the pictures in a batch. A graph's batch stays in a core's own cache.
_BATCH_SIZES = {"graph": (320, 1), "cpu": (1024, 4), "mps": (4096, 16), "cuda": (32768, 128)}
_MODEL_FILES = (".json", ".txt", ".model", ".safetensors", ".bin")


@dataclass(frozen=True)
class Feature:
    pooled: np.ndarray  # [width]
    tokens: np.ndarray | None  # [tokens, width], if asked for

    @classmethod
    def mean(cls, parts: Sequence[Self], cut: bool = False) -> Self:
        """The feature of a post's pictures. It is summed in float64, so that their order leaves no trace.

        States that are `cut` below the last blocks follow each other instead, and are averaged above those.
        """
        if len(parts) == 1:
            return parts[0]
        grids = [part.tokens for part in parts if part.tokens is not None]
        pooled = np.array([part.pooled for part in parts], np.float64).mean(0)
        if cut and grids:
            return cls(pooled, np.concatenate(grids))
        return cls(pooled, np.array(grids, np.float64).mean(0) if grids else None)

    def vectors(self, tokens: bool) -> np.ndarray:
        """[length, width]"""
        vectors = self.tokens if tokens else self.pooled[None]
        assert vectors is not None, "The encoder was opened without tokens."
        return vectors


class Encoder:
    """The weights load when the first batch needs them. After that, threads may share it."""

    def __init__(
        self,
        stream: Stream,
        device: "torch.device | str",
        engine: str | None = None,
        tokens: bool = False,
        pooled: bool = True,
        tunings: Mapping[str, Path] | None = None,
        quantized: bool = False,
        announced: bool = True,
    ) -> None:
        """For a stream that is cut, the states below its last blocks take the place of `tokens`.

        `tunings` are a run's files of changed weights, by their SHA-256. A `quantized` graph is in int8 whatever the
        spec says, so its features are not for a cache.
        """
        self._stream, self.spec = stream, (spec := stream.fingerprint)
        self._tuning, self._announced = (tunings or {}).get(spec.tuned), announced
        _check_encodable(stream, self._tuning)
        self.title = f"the {'tuned ' * bool(spec.tuned)}{spec.tower} encoder {stream.source}"
        self._tokens, self._pooled, self._named_engine = tokens, pooled or not spec.cut, engine
        kind, self.device = choose_engine(spec, str(device), engine)
        # A graph of a fixed length knows the limit.
        identity = spec.checkpoint, spec.revision, spec.text and spec.text.limit, spec.blocks, spec.tuned, self._pooled
        precision = FINE_INT8 if quantized and kind else spec.precision
        self._graph = Graph(kind, precision, spec.tower, identity) if kind else None
        kept = self._graph and self._graph.config()
        self.tower = tower = TowerConfig.from_json(kept) if kept else self._pretrained.tower
        pooling = tower.tuned_pooling if spec.tuned else tower.pooling
        if spec.pooling not in (pooling, spec.tokens_pooling) and not spec.cut:
            raise InputError(f"This release cannot pool {stream.source} by {spec.pooling!r}. Upgrade sarc.")
        self.inputs: Any = tower.pictures
        if spec.text and tower.vocabulary:
            split = splitter_of(tower.tokenizer) if tower.tokenizer else self._pretrained.split
            self.inputs = TextInputs(spec.text, tower.vocabulary, split)
        # Tuned blocks of a fixed length cannot know where a text ended, so its padding counts as tokens.
        self.with_padding = bool(tower.vocabulary and tower.vocabulary.fixed_length and spec.blocks)
        # Padding and a batch's size change the last bit of a sum, and int8's rounding would magnify that.
        self._exact = precision in ("int8", FINE_INT8)
        self._tokens_per_batch, pictures = _BATCH_SIZES["graph" if kind else self.device.partition(":")[0]]
        self.pictures_per_batch = 1 if self._exact else pictures

    @cached_property
    def engine(self) -> Engine:
        other = "extract into a new --cache-dir with" if self.spec.engine else "use"
        refusal = f"Put that right, or {other} --engine torch." if self.spec.engine or self._named_engine else ""
        engine = open_engine(self, self._graph, self.device, self.spec.precision, asdict(self.tower), refusal)
        if self._announced:
            place = "the CPU" if self.device == "cpu" else self.device
            note(f"Running {self.title} on {place} with {engine.title}, in {self.spec.precision}.")
        return engine

    def token_values(self, contents: Sequence[Any]) -> int:
        """About how many numbers the token states of these texts or pictures hold."""
        if not self.tower.pictures:
            count = self.inputs.token_count(contents, self.with_padding)
        else:
            count = sum(map(len, contents)) * self.tower.patches if self.spec.cut else len(contents) * GRID**2
        return count * self.tower.token_width

    def batches(self, inputs: Iterable[tuple[Key, Any]]) -> Iterator[dict[Key, Any]]:
        if isinstance(self.inputs, PictureInputs):
            return map(dict, chunks(inputs, self.pictures_per_batch))
        return self.inputs.batches(inputs, self._tokens_per_batch, padding=not self._exact)

    def encode(self, batches: Iterable[Mapping[Key, Input]]) -> Generator[dict[Key, Feature], None, None]:
        """Each batch's features, by key, while the caller goes on reading and writing."""
        batches = iter(batches)
        for batch in batches:
            if batch:  # Only now is there a reason to load the weights.
                yield from self.engine.map(self.run, chain([batch], batches))
            else:
                yield {}

    def run(self, batch: Mapping[Key, Input]) -> dict[Key, Feature]:
        if not batch:
            return {}
        outputs = self.engine.run(self.inputs.collate(list(batch.values())), without=["states"] * (not self._tokens))
        pooled, states = outputs["pooled"], outputs.get("states")
        lengths = (
            len(one.ids) if isinstance(one, Tokens) and not self.with_padding else None for one in batch.values()
        )
        tokens = (None if states is None else states[row, :length] for row, length in enumerate(lengths))
        return dict(zip(batch, map(Feature, pooled, tokens), strict=True))

    def module(self, for_export: bool) -> "torch.nn.Module":
        return self._pretrained.module(self._tuning, for_export, self._pooled)

    def examples(self) -> Sequence[Arrays]:
        return self.inputs.examples()

    @cached_property
    def _pretrained(self) -> "Pretrained":
        from sarcasm_pipeline.encoders.pretrained import Pretrained  # Importing transformers takes seconds.

        return Pretrained(self._stream)


class LiveEncoders:
    """Encode posts in memory, by the very specs and views that filled their runs' caches. Threads may share them."""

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
        self.encoders: dict[Spec, Encoder] = {}
        device = choose_device(compute.device)
        for stream in sorted(streams, key=lambda stream: not stream.fingerprint.tokens):  # Tokens give both kinds.
            if (key := self._slots[stream][0]) not in self.encoders:
                spec = compute.for_stored_stream(stream.fingerprint, device)
                here = replace(stream, source=moved.get(spec.revision, stream.source), fingerprint=spec)
                quantized = compute.precision == "int8" and spec.tower == "text"
                self.encoders[key] = Encoder(
                    here, device, compute.engine, spec.tokens, tunings=tunings, quantized=quantized, announced=False
                )
        self.lanes = min(encoder.engine.lanes for encoder in self.encoders.values())  # This loads the weights.

    def prepare(self, view: View, content: str | Iterable[Image.Image]) -> dict[Slot, list[Input]]:
        """The words of `view`, or RGB pictures, for each encoder that reads it. Pictures are taken one at a time."""
        inputs = {slot: self.encoders[slot[0]].inputs for slot in self._names if slot[1] == view}
        if isinstance(content, str):
            return {slot: of.prepare([content]) for slot, of in inputs.items() if content}
        prepared: dict[Slot, list[Input]] = {}
        for picture in content:
            for slot, of in inputs.items():
                prepared.setdefault(slot, []).append(of.prepare(picture))
        return prepared

    def cuts_short(self, stream: Stream, post: Prepared) -> bool:
        """Whether the post's text is past the token limit of that stream's encoder."""
        return any(isinstance(one, Tokens) and one.truncated for one in post.get(self._slots[stream], ()))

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
        features: dict[Spec, dict[object, Feature]] = {key: {} for key in self.encoders}
        for key, encoder in self.encoders.items():
            inputs = {_key(one): one for post in posts for slot, of in post.items() if slot[0] == key for one in of}
            batches = list(encoder.batches(inputs.items()))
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


def folder_revision(folder: Path) -> str:
    files = [path for path in folder.glob("*") if path.suffix in _MODEL_FILES and path.is_file()]
    return json_digest({path.name: file_digest(path) for path in files})


def _check_encodable(stream: Stream, tuning: Path | None) -> None:
    """A stored spec that this release cannot follow to the letter is refused."""
    spec, source = stream.fingerprint, stream.source
    if spec.imported:
        raise InputError(
            f"The features of {source} were imported, so sarc cannot compute them for other texts or pictures. "
            "Put those posts into a cache, add their features with `sarc cache import`, and use `sarc eval --run`."
        )
    if spec.tuned and not tuning:
        raise InputError(f"These features are of {source} as a run has tuned it. Only that run can make more.")
    known = spec.text if spec.tower == "text" else spec.preprocessing == PICTURES
    if not known or spec.precision not in PRECISIONS or spec.engine not in ("", "onnx"):
        raise InputError(
            f"This release cannot encode with {source} as it was stored ({spec.preprocessing}; {spec.precision}). "
            "Upgrade sarc, or extract and train again."
        )
    if spec.local and folder_revision(Path(source)) != spec.revision:
        raise InputError(
            f"The model folder {source} has changed or is not here. Name a copy of it with --encoder FOLDER: "
            "to this command, or first to `sarc extract`. Deleting a cache's .h5 index drops its streams instead."
        )
