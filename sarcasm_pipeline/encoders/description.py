"""What must be known of a checkpoint to feed its graph. It is kept with the graph, to spare importing transformers."""

from dataclasses import dataclass
from typing import Any, Self

from sarcasm_pipeline.encoders.pictures import PictureInputs
from sarcasm_pipeline.encoders.texts import Vocabulary


@dataclass(frozen=True)
class Description:
    model_type: str
    token_width: int
    pictures: PictureInputs | None = None
    vocabulary: Vocabulary | None = None
    tokenizer: str | None = None  # As `tokenizers` serialises it. SigLIP's has no such form.
    patches: int = 0  # Of a picture, in a transformer

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        pictures, vocabulary = body["pictures"], body["vocabulary"]
        parts = pictures and PictureInputs(**pictures), vocabulary and Vocabulary(**vocabulary)
        return cls(body["model_type"], body["token_width"], *parts, body["tokenizer"], body.get("patches", 0))
