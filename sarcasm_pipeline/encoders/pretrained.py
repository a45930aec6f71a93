"""Load one tower of a checkpoint through transformers, and refuse one that is incomplete."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from sarcasm_pipeline.core import hub
from sarcasm_pipeline.core.errors import InputError, SarcError, first_line
from sarcasm_pipeline.core.streams import TWO_MEANS, Stream
from sarcasm_pipeline.encoders.families import FAMILIES, Adapter, Pictures
from sarcasm_pipeline.encoders.inputs import PictureInputs, TowerConfig, Vocabulary, example_picture
from sarcasm_pipeline.encoders.tuning import Below, Tuned, apply_changes, last_blocks

# Without this, loading a checkpoint that has only a .bin file sends the hub a conversion request.
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
_WARPED_FROM = 384  # ConvNeXt's processor does not crop at this size or above.


class Pretrained:
    def __init__(self, stream: Stream) -> None:
        self._source, self._spec = stream.source, (spec := stream.fingerprint)
        whole = self._load(transformers.AutoConfig)
        self._adapter = FAMILIES[whole.model_type].towers[spec.tower]
        self._config = self._adapter.configure(whole, spec.tower)
        if spec.blocks and spec.blocks > (most := self._config.num_hidden_layers):
            raise InputError(f"{self._source} has only {most} blocks. Give --tune-blocks {most} or fewer.")

    @cached_property
    def tower(self) -> TowerConfig:
        """It needs no weights."""
        width = self._config.hidden_sizes[-1] if self._adapter.convolutional else self._config.hidden_size
        outputs = self._adapter.pooling, self._adapter.tuned_pooling(), width
        if not self._spec.text:
            return TowerConfig(*outputs, pictures := self._picture_inputs(), self._patches(pictures))
        backend = getattr(self._tokenizer, "backend_tokenizer", None)
        return TowerConfig(*outputs, vocabulary=self._vocabulary(), tokenizer=backend and backend.to_str())

    @property
    def tuned_width(self) -> int:
        """Of the pooled feature of tuned blocks."""
        if self._adapter.tuned_pooling() == TWO_MEANS:
            return 2 * self._config.hidden_size
        projected = (getattr(self._config, name, None) for name in ("projection_dim", "projection_size"))
        return next(filter(None, projected), self._config.hidden_size)

    def module(self, tuning: Path | None = None, for_export: bool = False, pooled: bool = True) -> torch.nn.Module:
        """What an engine runs. Where only the states below the last blocks are wanted, `pooled` is False."""
        spec = self._spec
        adapter = self.adapter(tuning, for_export)
        if spec.cut:
            return Below(adapter, spec.blocks, pooled).eval()
        return Tuned(adapter, spec.blocks).eval() if spec.tuned else adapter

    def adapter(self, tuning: Path | None = None, for_export: bool = False) -> Adapter:
        """In fp32, on the CPU. Plain attention exports to a graph without guards against empty rows."""
        kind, attention = getattr(transformers, self._adapter.model_class), "eager" if for_export else None
        model, report = self._load(
            kind, config=self._config, dtype=torch.float32, output_loading_info=True, attn_implementation=attention
        )
        # No feature passes through a `pooler` layer, and many checkpoints have none.
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
            raise InputError(
                f"{self._source} lacks {len(missing)} of its weights, such as {missing[0]}, "
                "which would be left random. Use a complete checkpoint."
            )
        model.eval().requires_grad_(False)
        if issubclass(self._adapter, Pictures) and (pictures := self.tower.pictures):
            adapter: Adapter = self._adapter(model, pictures.scale, pictures.shift)
        else:
            adapter = self._adapter(model)
        if tuning:
            try:
                apply_changes(last_blocks(adapter, self._spec.blocks), load_file(tuning))
            except AttributeError as error:
                raise SarcError(
                    f"This version of transformers names the weights of {self._source} otherwise than {tuning} "
                    f"({error}). Install the version that `sarc info` gives for the run."
                ) from error
        return adapter.eval()

    def split(self, texts: list[str]) -> list[list[int]]:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return self._tokenizer(texts, **options)["input_ids"]

    @cached_property
    def _tokenizer(self) -> Any:
        def check(tokenizer: Any) -> None:
            if len(tokenizer) <= len(tokenizer.all_special_tokens) + 2:
                raise InputError(
                    f"{self._source} has no tokenizer files, so every word would be unknown. "
                    "Save its tokenizer there with `save_pretrained`."
                )

        return self._load(transformers.AutoTokenizer, check)

    def _vocabulary(self) -> Vocabulary:
        tokenizer, (word,) = self._tokenizer, self.split(["a"])
        marked = tokenizer("a")["input_ids"]
        start = next(place for place in range(len(marked)) if marked[place : place + len(word)] == word)
        specials = dict(zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True))
        typed = [token for token, ids in zip(specials, self.split([*specials]), strict=True) if specials[token] in ids]
        ends = marked[:start], marked[start + len(word) :]
        positions = self._config.max_position_embeddings
        return Vocabulary(
            *ends, tokenizer.pad_token_id, tokenizer.unk_token_id, positions, typed, self._adapter.fixed_length
        )

    def _patches(self, pictures: PictureInputs) -> int:
        """With the class token, where there is one."""
        if self._adapter.convolutional:
            return 0
        across, down = (side // self._config.patch_size for side in pictures.size)
        return across * down + getattr(self._adapter, "class_tokens", 0)

    def _picture_inputs(self) -> PictureInputs:
        # Left to choose, transformers resizes differently when torchvision happens to be installed.
        processor = self._load(transformers.AutoImageProcessor, backend="pil")
        examples = [example_picture(seed) for seed in (0, 1)]
        expected = [processor(images=picture)["pixel_values"][0].transpose(1, 2, 0) for picture in examples]
        with suppress(TypeError, ValueError):
            inputs = _as_picture_inputs(processor, size=list(expected[0].shape[1::-1]))
            ours = [inputs.prepare(picture) * np.array(inputs.scale) + inputs.shift for picture in examples]
            if np.allclose(np.stack(ours), np.stack(expected), atol=1e-4):
                return inputs
        raise InputError(
            f"The image processor of {self._source} does more than resize, crop and normalise to one size, "
            "which is all that sarc does. Save a plainer one with the model, or choose another encoder."
        )

    def _load(self, kind: Any, check: Callable[[Any], None] = lambda loaded: None, **options: Any) -> Any:
        spec = self._spec

        def load(place: object, **more: Any) -> Any:
            with _quietly():
                check(loaded := kind.from_pretrained(str(place), trust_remote_code=False, **options, **more))
            return loaded

        if not spec.local:
            if folder := hub.folder_on_disk(self._source, spec.revision):
                with suppress(Exception):  # This part has not been downloaded yet.
                    return load(folder)
            with hub.downloading(self._source):
                return load(self._source, revision=spec.revision)
        try:
            return load(self._source)
        except InputError:
            raise
        except Exception as error:  # Each of the libraries underneath has its own kinds.
            raise InputError(
                f"Could not load {self._source} ({first_line(error)}). Save the model "
                "there with its tokenizer or image processor, using `save_pretrained`."
            ) from error


def _as_picture_inputs(processor: Any, size: list[int]) -> PictureInputs:
    short, share = processor.size.get("shortest_edge"), getattr(processor, "crop_pct", None)
    if not short:
        resized = [processor.size.get("width"), processor.size.get("height")]
    elif share:
        resized = [int(short / share)] if short < _WARPED_FROM else [short, short]
    else:
        resized = [short]
    mean, deviation = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    scale = np.ones(3) * (processor.rescale_factor if processor.do_rescale else 1) / deviation
    return PictureInputs(
        size, resized, int(processor.resample), scale.tolist(), (-np.ones(3) * mean / deviation).tolist()
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """transformers would list the other tower's weights as unused. Its settings return afterwards."""
    logging = transformers.logging
    with ExitStack() as restore:
        restore.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            restore.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        if _NO_CONVERSION not in os.environ:
            restore.callback(os.environ.pop, _NO_CONVERSION, None)
            os.environ[_NO_CONVERSION] = "1"
        yield
