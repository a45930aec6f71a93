"""What to train: a head, a preset and the user's changes to it; and what that comes to on a cache."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from sarcasm_pipeline.core.benchmarks import convention_of
from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.core.posts import UNLABELLED
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.extraction.extract import add_streams
from sarcasm_pipeline.heads.base import text_role
from sarcasm_pipeline.heads.registry import HeadKind, find_head
from sarcasm_pipeline.heads.settings import ROBUST, TUNING, NamedSettings, Settings
from sarcasm_pipeline.runs.folder import Run, tunings_of
from sarcasm_pipeline.runs.record import Input, RunRecord
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.corpora import Corpora, can_do_without, joined, without_leaks
from sarcasm_pipeline.training.examples import split_rows
from sarcasm_pipeline.training.plan import LEARNT_FROM, Plan, posts_digest
from sarcasm_pipeline.training.roles import has_picture_words, head_inputs, in_cache, in_view
from sarcasm_pipeline.workers.executor import Executor

_MOST_EPOCHS = 100
RARE_SHARE = 0.4  # A class with a smaller share of the training posts is rare.


@dataclass(frozen=True)
class Recipe:
    """Checked when it is made, so that a typo fails before any cache is read."""

    head: HeadKind
    preset: str = "fast"
    overrides: Mapping[str, Any] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)  # Role → encoder, where the user has chosen.

    needs_both_classes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        head = self.head.type
        if self.preset not in self._presets:
            raise unknown(f"preset for {self.head.name}:", self.preset, self._presets)
        for role in self.roles:
            if role not in head.roles:
                raise unknown(f"role for {self.head.name}:", role, head.roles)
        object.__setattr__(self, "overrides", head.settings_type.parse(self.overrides, self.head.name))
        settings = self._settings("", {})
        if settings.ocr and "image" not in head.roles and settings.cue_free_share:
            raise InputError(
                f"{self.head.name} reads a picture's words as part of the text, which has no cue-free form. "
                "Leave out the ocr setting, or add --set cue_free_share=0."
            )
        if settings.context and not text_role(head.roles):
            raise InputError(f"{self.head.name} reads no text, and so no context. Leave the context setting out.")
        features = "tokens" if settings.tokens else "pooled"
        if features not in head.reads:
            raise InputError(f"{self.head.name} does not read {features} features. Leave the tokens setting out.")

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        parsed = self.head.type.settings_type.parse(overrides, self.head.name)
        return replace(self, overrides={**self.overrides, **parsed})

    def settings(self, dataset: str, training_posts: int, sarcastic: float = 0.5, ocr: bool = False) -> Settings:
        """For so many training posts, of which the share `sarcastic` is, and whose pictures' words may be at hand.

        A few epochs of a small dataset are too few steps, so its epochs and patience are stretched.
        """
        # A head without the role `image` reads those words as part of the text, which then has no cue-free form.
        ocr = ocr and ("image" in self.head.type.roles or not self._settings("", {}).cue_free_share)
        settings = self._settings(dataset, {"rare_class": not RARE_SHARE <= sarcastic <= 1 - RARE_SHARE, "ocr": ocr})
        steps = math.ceil(training_posts / settings.batch_size)
        epochs = min(math.ceil(settings.min_steps / steps), _MOST_EPOCHS)
        if epochs <= settings.epochs or "epochs" in self.overrides:
            return settings
        patience = self.overrides.get("patience", math.ceil(settings.patience * epochs / settings.epochs))
        return replace(settings, epochs=epochs, patience=patience)

    @property
    def builds_on(self) -> list[Run]:
        """Finished runs whose outputs are among its inputs. It needs their encoders, and knows their posts."""
        return []

    def resolve(self, cache: Cache) -> tuple[Settings, list[Input]]:
        """Its settings and inputs on this cache, which may as yet lack some of their streams."""
        settings = self._settings_on(cache)
        return settings, head_inputs(cache, self.head.type.roles, self.roles, settings)

    def streams(self, cache: Cache) -> list[Stream]:
        """All that training reads of this cache."""
        settings, inputs = self.resolve(cache)
        streams = [one.stream for one in inputs]
        texts = [stream for stream in streams if stream.view == View.TEXT and settings.cue_free_share]
        return [*streams, *(in_view(cache, stream, View.CUE_FREE) for stream in texts)]

    def with_outputs(self, cache: Cache, device: str | None) -> Cache:
        """The cache with the outputs of the runs that it builds on. It must have its `streams`."""
        return cache

    def plan(self, cache: Cache) -> Plan:
        """Refuses a cache on which it cannot work."""
        check_splits(cache, self.needs_both_classes)
        (settings, inputs), cache = self.resolve(cache), without_leaks(cache)
        if len({cache.dataset.posts[row].label for row in cache.dataset.rows("valid")}) < 2:
            raise InputError(
                f"The validation posts of {cache.path} repeat its training posts, and those that do not lack a class. "
                "Let sarc split them: run `sarc extract` on their file again, with --column split=."
            )
        record = self._record(cache, settings, inputs, threshold_from_feed=bool(cache.picked("valid")))
        return Plan(self.head, cache, settings, record)

    def to_json(self, runs: Path) -> dict[str, Any]:
        """As `latest.json` keeps it in the folder `runs`."""
        head = {"head": self.head.name, "head_code": self.head.code}
        return {**head, "preset": self.preset, "overrides": self.overrides, "roles": self.roles}

    def _record(self, cache: Cache, settings: Settings, inputs: list[Input], threshold_from_feed: bool) -> RunRecord:
        """Where the threshold comes from the feed, the unlabelled posts shape the run too."""
        dataset, splits = cache.dataset, (*LEARNT_FROM, UNLABELLED) if threshold_from_feed else LEARNT_FROM
        return RunRecord(
            head=self.head.name,
            head_code=self.head.code,
            preset=self.preset,
            overrides=dict(self.overrides),
            settings=asdict(settings),
            seed=0,
            inputs=inputs,
            dataset=dataset.name,
            text_convention=convention_of(dataset.name, (one.words() for one in dataset.posts if one.split == "train")),
            posts_digest=posts_digest(cache, inputs, splits),
            counts={split: count for split, count in dataset.counts().items() if split in LEARNT_FROM},
            limit=dataset.limit,
            skipped=dataset.skipped_in(*LEARNT_FROM),
            provenance={},
            chosen=len(cache.picked("valid")),
        )

    def _settings_on(self, cache: Cache) -> Settings:
        train = [post for post in cache.dataset.posts if post.split == "train"]
        share = sum(post.label for post in train) / len(train) if train else 0.5
        return self.settings(cache.dataset.name, len(train) or 1, share, has_picture_words(cache))

    @property
    def _presets(self) -> NamedSettings:
        own = self.head.type.presets
        return own if "robust" in own else {**own, "robust": {**own.get("fast", {}), **ROBUST}}

    def _settings(self, dataset: str, called_for: Mapping[str, bool]) -> Settings:
        head = self.head.type
        own = {**self._presets[self.preset], **head.by_dataset.get(dataset, {})}
        own |= TUNING if self.overrides.get("tune_blocks") and self.preset != "paper" else {}
        return head.settings_type.of({"tokens": head.reads[0] == "tokens", **called_for, **own, **self.overrides})


@dataclass(frozen=True)
class Choices:
    """The flags that shape a recipe, as they were typed."""

    preset: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)

    def recipe(self, head: str) -> Recipe:
        return self.recipes([head])[0]

    def recipes(self, heads: Sequence[str]) -> list[Recipe]:
        """Each is NAME, or has a preset and settings of its own: NAME@PRESET,KEY=VALUE, with either left out.

        A --role goes to the heads that have it, so one-sided ones can join in.
        """
        named = (re.fullmatch(r"(.*?)(?:@([^@:/\\]+))?", head, re.DOTALL) for head in heads)
        find = functools.cache(find_head)  # A file that is run twice gives two classes.
        wanted = [(find(one[1]), *_preset_and_settings(one[2] or "")) for one in named if one]
        kinds = {kind for kind, _, _ in wanted}
        if len({kind.name for kind in kinds}) < len(kinds):
            raise InputError("Two of the heads have the same file and class name. Rename one.")
        recipes = []
        for kind, preset, own in wanted:
            others = {role for other in kinds for role in other.type.roles} - set(kind.type.roles)
            roles = {role: encoder for role, encoder in self.roles.items() if role not in others}
            parse = functools.partial(kind.type.settings_type.parse, head=kind.name)
            recipe = Recipe(kind, preset or self.preset or "fast", parse(self.overrides) | parse(own), roles)
            if recipe not in recipes:
                recipes.append(recipe)
        return recipes


def check_splits(cache: Cache, both_classes: bool) -> None:
    for split in LEARNT_FROM:
        labels = {cache.dataset.posts[row].label for row in split_rows(cache, split)}
        if both_classes and len(labels) < 2:
            raise InputError(
                f"The {split} posts of {cache.path} all have the same label. "
                "Training needs sarcastic and other posts in both train and valid. "
                "`sarc label` finds more, and `sarc train --from ready` does without."
            )


def with_features(
    cache: Cache, recipes: Sequence[Recipe], device: str | None = None, executor: Executor | None = None
) -> Cache:
    """The cache with all that `recipes` train on. This is the only step of training that writes a cache."""
    streams = [stream for recipe in recipes for stream in recipe.streams(cache)]
    cache = with_streams(cache, streams, recipes, device, executor)
    for recipe in recipes:
        cache = recipe.with_outputs(cache, device)
    return cache


def with_streams(
    cache: Cache, wanted: Sequence[Stream], recipes: Sequence[Recipe], device: str | None, executor: Executor | None
) -> Cache:
    """The cache with these streams of the `recipes`' encoders. Of `prospective` corpora, it gives the joined ones."""
    runs = [run for recipe in recipes for run in recipe.builds_on]
    tunings, read_pictures = tunings_of(runs), any(run.record().reads_ocr for run in runs)
    if not isinstance(cache, Corpora):
        return add_streams(cache, wanted, device, executor, tunings, read_pictures)
    members = []
    for member in cache.members:
        own = [in_cache(member, stream) for stream in wanted if not can_do_without(member, stream)]
        members.append(add_streams(member, own, device, executor, tunings, read_pictures))
    return joined(members)


def _preset_and_settings(suffix: str) -> tuple[str | None, dict[str, str]]:
    parts = [part.strip().partition("=") for part in suffix.split(",") if part.strip()]
    presets = [key for key, equals, _ in parts if not equals]
    settings = {key: value for key, equals, value in parts if equals}
    if len(presets[:1]) + len(settings) < len(parts):
        raise InputError(f"After a head's name, give one preset and each setting once, unlike in @{suffix}.")
    return next(iter(presets), None), settings
