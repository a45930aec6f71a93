"""What a recipe comes to on a cache, worked out once for all its seeds: it takes a hash of every post."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from sarcasm_pipeline.core.conventions import convention_of
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import UNLABELLED
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.heads.base import text_role
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.runs.record import Input, RunRecord
from sarcasm_pipeline.runs.seen import content_marks
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import split_rows
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.roles import assign_roles, below_blocks, extra_input, in_view
from sarcasm_pipeline.training.splits import posts_digest, predictions_path
from sarcasm_pipeline.training.starts import Start

# Training never reads a test post.
LEARNT_FROM = ("train", "valid")


@dataclass(frozen=True, eq=False)
class Plan:
    recipe: Recipe
    cache: Cache
    settings: Settings
    record: RunRecord  # Of seed 0, and as yet without its provenance
    start: Start | None = None

    def for_seed(self, seed: int) -> RunRecord:
        return replace(self.record, seed=seed)

    def lacking_streams(self) -> list[Stream]:
        """The views that must be added to the cache before training: those that it makes from the posts' words."""
        streams = [one.stream for one in self.record.inputs]
        texts = [stream for stream in streams if stream.view == View.TEXT and self.settings.cue_free_share]
        streams += [in_view(self.cache, stream, View.CUE_FREE) for stream in texts]
        return [stream for stream in dict.fromkeys(streams) if stream not in self.cache.streams]

    @cached_property
    def marks(self) -> dict[str, np.ndarray]:
        """What a run's `Seen` says of the posts."""
        dataset = self.cache.dataset
        posts = {split: [dataset.posts[row] for row in dataset.rows(split)] for split in LEARNT_FROM}
        marks = {split: np.array([post.mark() for post in of]) for split, of in posts.items()}
        marks["content"] = content_marks([post for of in posts.values() for post in of])
        return self.start.with_its_posts(marks) if self.start else marks

    @cached_property
    def valid_predictions(self) -> Path:
        return predictions_path(self.record.inputs, self.cache, "valid")


def make_plan(recipe: Recipe, cache: Cache) -> Plan:
    """Refuses a cache on which `recipe` cannot work."""
    dataset = cache.dataset
    counts = {split: count for split, count in dataset.counts().items() if split in LEARNT_FROM}
    for split, count in counts.items():
        split_rows(cache, split)
        if count["sarcastic"] in (0, count["posts"]) and not recipe.start:
            raise InputError(
                f"The {split} posts of {cache.path} all have the same label. "
                "Training needs sarcastic and other posts in both train and valid. "
                "`sarc label` finds more, and `sarc train --from ready` does without."
            )
    train = [post for post in dataset.posts if post.split == "train"]
    context = any(post.context and post.has(View.CONTEXT) for post in train)
    settings = recipe.settings(dataset.name, len(train), counts["train"]["sarcastic"] / len(train), context)
    if start := Start(recipe.start) if recipe.start else None:
        inputs = start.inputs(cache, recipe.roles, recipe.overrides)
        roles = {one.role for one in inputs}
        settings = replace(settings, context="context" in roles, ocr="ocr" in roles)
    else:
        inputs = _inputs(recipe, cache, settings)
    record = RunRecord(
        head=recipe.head.name,
        head_code=recipe.head.code,
        preset=recipe.preset,
        overrides=dict(recipe.overrides),
        settings=asdict(settings),
        seed=0,
        inputs=inputs,
        dataset=dataset.name,
        text_convention=convention_of(dataset.name, (post.words() for post in train)),
        posts_digest=posts_digest(cache, inputs, (*LEARNT_FROM, UNLABELLED) if start else LEARNT_FROM),
        counts=counts,
        limit=dataset.limit,
        skipped=dataset.skipped_in(*LEARNT_FROM),
        provenance={},
        start=start.beginning if start else None,
        chosen=len(cache.picked("valid")),
    )
    return Plan(recipe, cache, settings, record, start)


def _inputs(recipe: Recipe, cache: Cache, settings: Settings) -> list[Input]:
    roles = recipe.head.type.roles
    inputs = assign_roles(cache, roles, recipe.roles, settings.tokens, settings.tune_blocks)
    if settings.ocr and "image" in roles:
        inputs.append(extra_input(cache, inputs, View.OCR))
    if settings.context:
        inputs += _context_inputs(cache, [one for one in inputs if one.role == text_role(roles)])
    if settings.tune_blocks:
        inputs = below_blocks(cache, inputs, settings.tune_blocks)
    if settings.ocr and "image" not in roles:  # The picture's words then follow the text.
        inputs = [
            replace(one, stream=in_view(cache, one.stream, View.WORDS)) if one.stream.view == View.TEXT else one
            for one in inputs
        ]
    return inputs


def _context_inputs(cache: Cache, text: list[Input]) -> list[Input]:
    """One for each of the text's own: pooled, and tokens if the head reads those."""
    without = "To train without the posts' context, add --set context=false."
    try:
        context = [extra_input(cache, text, View.CONTEXT, one.stream.fingerprint.tokens) for one in text]
    except InputError as error:
        raise InputError(f"{error}\n{without}") from error
    if text[1:] and context[1].stream.encoder != text[1].stream.encoder:
        raise InputError(
            f"The context's tokens follow the text's, so both need one encoder, and {text[1].stream.encoder} has not "
            f"read the context. Run `sarc extract` again with that encoder and --tokens. {without}"
        )
    return context
