"""Texts to features, in batches of nearly equal length."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby, islice
from typing import Any

import torch
import transformers

from sarcasm_pipeline.core.device import to_device
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.encoders.checkpoints import token_limit
from sarcasm_pipeline.encoders.tower import Feature, Tower, to_numpy

_TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 32768}


class TextTower(Tower[list[int]]):
    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = self._load(transformers.AutoTokenizer, truncation_side="right")
        if len(tokenizer) <= len(tokenizer.all_special_tokens) + 2:
            raise InputError(
                f"{self.source} has no tokenizer files, so every word would be unknown. "
                "Save its tokenizer there with `save_pretrained`."
            )
        return tokenizer

    @cached_property
    def limit(self) -> int:
        return min(token_limit(self.model_type), self.config.max_position_embeddings)

    def tokenize(self, texts: Sequence[str], beyond_limit: int = 0) -> list[list[int]]:
        # A literal `<|endoftext|>` in a post must stay text: CLIP pools at the first end token.
        options = {"truncation": True, "max_length": self.limit + beyond_limit, "split_special_tokens": True}
        return self.tokenizer(list(texts), **options)["input_ids"]

    def truncated(self, batch: Mapping[str, list[int]], texts: Mapping[str, str]) -> list[str]:
        """The keys in one of `batches(texts)` whose texts were cut."""
        full = (key for key, ids in batch.items() if len(ids) == self.limit)
        return [key for key in full if len(self.tokenize([texts[key]], beyond_limit=1)[0]) > self.limit]

    def token_values(self, texts: Sequence[str]) -> int:
        """About how many numbers the token states of `texts` hold, from an even sample of them."""
        sample = texts[:: max(1, len(texts) // 2000)]
        return sum(map(len, self.tokenize(sample))) * self.config.hidden_size * len(texts) // len(sample)

    def batches(self, texts: Mapping[str, str]) -> Iterator[dict[str, list[int]]]:
        """The token ids of `texts`, by key, longest first, in batches of about equally many tokens."""
        ids = sorted(zip(texts, self.tokenize(list(texts.values())), strict=True), key=lambda item: -len(item[1]))
        # Padding changes the last bit of a sum, and int8's rounding would magnify that.
        groups = groupby(ids, key=lambda item: self.int8 and self._padded_length(len(item[1])))
        for _, group in groups:
            for key, longest in group:
                size = max(1, _TOKENS_PER_BATCH[self.device.type] // self._padded_length(len(longest)))
                yield {key: longest, **dict(islice(group, size - 1))}

    def _padded_length(self, longest: int) -> int:
        # SigLIP pools the last of all its positions, so shorter padding would change its output.
        return self.limit if self.model_type == "siglip" else longest

    def _forward(self, model: Any, batch: Sequence[list[int]]) -> list[Feature]:
        lengths = [len(row) for row in batch]
        length = self._padded_length(max(lengths))
        padding = [self.tokenizer.pad_token_id]
        ids = to_device(torch.tensor([row + padding * (length - len(row)) for row in batch]), self.device)
        # SigLIP was trained without a mask. CLIP is causal, so padding on the right cannot reach a real token.
        if self.model_type in ("clip", "siglip"):
            output = model(input_ids=ids)
            pooled = output.text_embeds if self.model_type == "clip" else output.pooler_output
        else:
            mask = to_device(torch.arange(length) < torch.tensor(lengths)[:, None], self.device)
            output = model(input_ids=ids, attention_mask=mask.long(), output_hidden_states=True)
            layers = [*output.hidden_states[1:-1], output.last_hidden_state]
            thirds = [layers[max(1, round(len(layers) * third / 3)) - 1] for third in (1, 2, 3)]
            weights = (mask / mask.sum(1, keepdim=True))[..., None]
            pooled = torch.cat([(states.float() * weights).sum(1) for states in thirds], dim=1)
        states = to_numpy(output.last_hidden_state) if self.tokens else None
        return [
            Feature(vector, None if states is None else states[row, : lengths[row]])
            for row, vector in enumerate(to_numpy(pooled))
        ]
