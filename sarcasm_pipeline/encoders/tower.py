"""Load one tower of a checkpoint, and run batches through it."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
import transformers

from sarcasm_pipeline.core.device import autocast
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import LOCAL, Fingerprint
from sarcasm_pipeline.core.threads import map_ahead
from sarcasm_pipeline.encoders.checkpoints import download_error, folder_revision
from sarcasm_pipeline.encoders.int8 import quantize

_TOWER_CLASSES = {
    ("clip", "text"): "CLIPTextModelWithProjection",
    ("clip", "image"): "CLIPVisionModelWithProjection",
    ("siglip", "text"): "SiglipTextModel",
    ("siglip", "image"): "SiglipVisionModel",
}

_MOST_LANES = 8  # More would queue for the interpreter's lock.

Input = TypeVar("Input")


@dataclass(frozen=True)
class Feature:
    pooled: np.ndarray  # [width]
    tokens: np.ndarray | None  # [tokens, width], if asked for


class Tower(Generic[Input]):
    """The text or the image side of a checkpoint. The weights load when the first batch needs them."""

    def __init__(self, source: str, fingerprint: Fingerprint, device: torch.device, tokens: bool) -> None:
        self.source, self.fingerprint, self.tokens = source, fingerprint, tokens
        self.int8 = fingerprint.int8
        self.device = torch.device("cpu") if self.int8 else device
        self._local = fingerprint.checkpoint == LOCAL
        self._most: int | None = None  # The largest batch that fits, once one has not.
        if self._local and folder_revision(Path(source)) != fingerprint.revision:
            raise InputError(
                f"The model folder {source} has changed or is not here. Name a copy of it with --encoder FOLDER: to "
                "this command, or first to `sarc extract`. Deleting a cache's .h5 index drops its streams instead."
            )
        # Without this, loading a checkpoint that has only a .bin file sends the hub a conversion request.
        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
        # transformers would list the other tower's weights as unused. What matters is checked below.
        transformers.logging.set_verbosity_error()
        whole = self._load(transformers.AutoConfig)
        self.model_type: str = whole.model_type
        self.config = getattr(whole, "text_config" if fingerprint.tower == "text" else "vision_config", whole)
        if self.model_type == "clip":
            self.config.projection_dim = whole.projection_dim

    @cached_property
    def model(self) -> Any:
        note(f"Loading the {self.fingerprint.tower} tower of {self.source}")
        transformers.logging.disable_progress_bar()
        name = _TOWER_CLASSES.get((self.model_type, self.fingerprint.tower), "AutoModel")
        model, report = self._load(
            getattr(transformers, name), config=self.config, dtype=torch.float32, output_loading_info=True
        )
        # No feature passes through a `pooler` layer, and many checkpoints have none.
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise InputError(
                f"{self.source} lacks {len(missing)} of its weights, such as {missing[0]}, "
                "which would be left random. Use a complete checkpoint."
            )
        model = self._tuned(model.eval().requires_grad_(False))
        if self.int8:
            quantize(model)
        return model.to(self.device)

    def encode(self, batches: Iterable[Mapping[str, Input]]) -> Generator[dict[str, Feature], None, None]:
        """Each batch's features, by key, while the caller goes on reading and writing.

        A CPU runs several batches side by side, which wastes less than all its threads sharing each operation.
        """
        threads = torch.get_num_threads()
        lanes = 1 if self.device.type == "cuda" else max(n for n in range(1, _MOST_LANES + 1) if threads % n == 0)

        def loaded(batch: Mapping[str, Input]) -> Mapping[str, Input]:
            if batch:
                _ = self.model  # Once, on the caller's thread, and only if there is something to encode.
            return batch

        pool = ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(threads // lanes,))
        try:
            yield from map_ahead(self.run_keyed, map(loaded, batches), 2 * lanes, pool)
        finally:
            torch.set_num_threads(threads)

    def run_keyed(self, batch: Mapping[str, Input]) -> dict[str, Feature]:
        return dict(zip(batch, self.run(list(batch.values())), strict=True))

    def run(self, batch: Sequence[Input]) -> list[Feature]:
        """Encode a batch. If it does not fit the device, halve it, and every later one."""
        features: list[Feature] = []
        while len(features) < len(batch):
            model, part = self.model, batch[len(features) :][: self._most]
            try:
                with torch.inference_mode(), autocast(self.device, self.fingerprint.precision):
                    features += self._forward(model, part)
            except torch.OutOfMemoryError as error:
                if len(part) == 1:
                    raise SarcError(
                        f"{self.source} does not fit in the GPU's free memory. Free some, "
                        "or set CUDA_VISIBLE_DEVICES= to use the CPU."
                    ) from error
                self._most = len(part) // 2
                note(f"Out of memory: going on with batches of {self._most}.")
        return features

    def _tuned(self, model: Any) -> Any:
        """The same function, rearranged to run faster."""
        return model

    def _forward(self, model: Any, batch: Sequence[Input]) -> list[Feature]:
        raise NotImplementedError

    def _load(self, kind: Any, **options: Any) -> Any:
        load: Callable[..., Any] = kind.from_pretrained
        revision = None if self._local else self.fingerprint.revision
        try:
            return load(self.source, revision=revision, trust_remote_code=False, **options)
        except Exception as error:  # Each of the libraries underneath has its own kinds.
            if not self._local:
                raise download_error(self.source, error) from error
            raise InputError(
                f"Could not load {self.source} ({str(error).strip().partition(chr(10))[0]}). Save the model "
                "there with its tokenizer or image processor, using `save_pretrained`."
            ) from error


def to_numpy(values: torch.Tensor) -> np.ndarray:
    return values.float().cpu().numpy()
