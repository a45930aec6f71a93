"""What the routes answer, as /openapi.json and /docs describe it."""

from typing import Any

from pydantic import BaseModel, Field


class Effect(BaseModel):
    word: str
    effect: float


class Verdict(BaseModel):
    """An effect is the log-odds that a part adds. The fields from `gates` on come only with `explain`."""

    probability: float = Field(description="That the post is sarcastic")
    label: int = Field(description="1 for sarcastic")
    threshold: float = Field(description="The probability from which the label is 1")
    notes: list[str] = Field(description="What the post lacked, and what could not be read of it")
    ocr: str | None = Field(None, description="The words that were read in its pictures")
    gates: dict[str, float] | None = Field(None, description="MM-MoE's weight on each type of expert")
    sides: dict[str, float] | None = Field(None, description="The effect of the whole text, picture and context")
    words: list[Effect] | None = Field(None, description="Each word of the text, with its effect")
    tags: list[Effect] | None = Field(None, description="The same for the image tags")
    ocr_words: list[Effect] | None = Field(None, description="The same for the words in the pictures")
    regions: list[list[float]] | None = Field(None, description="A 4×4 grid over the first picture, row by row")
    more_regions: list[list[list[float]]] | None = Field(None, description="The same for up to three more")


class ScoredTable(BaseModel):
    predictions: list[dict[str, Any]] = Field(
        description="For each row: id, probability, label, notes and error, the table's own columns, and any ocr"
    )
    threshold: float = Field(description="The probability from which the label is 1")
    columns: dict[str, str] = Field(description="For each part of a post that the table has, its key in a prediction")
    notes: list[str] = Field(description="How the file was read")
    csv: str = Field(description="The file that sarc predict --out would write")


class Health(BaseModel):
    status: str
    heads: list[str] = Field(description="The head of each run")
    reads: list[str] = Field(description="Of text, pixels, tags, ocr, context, and words: the text and ocr together")
    threshold: float = Field(description="The probability from which the label is 1")
