"""What to train: a head, a preset, and the user's changes to it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.heads.base import text_role
from sarcasm_pipeline.heads.registry import HeadKind
from sarcasm_pipeline.heads.settings import ROBUST, TUNING, NamedSettings, Settings

_MOST_EPOCHS = 100
WARM = "warm"  # The preset of a recipe that has a start
WARM_SETTINGS = {"epochs": 1, "min_steps": 0, "input_dropout": 0.0, "calibrate": False}
RARE_SHARE = 0.4  # A class with a smaller share of the training posts is rare.


@dataclass(frozen=True)
class Recipe:
    """Checked when it is made, so that a typo fails before any cache is read."""

    head: HeadKind
    preset: str = "fast"
    overrides: Mapping[str, Any] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)  # Role → encoder, where the user has chosen.
    start: Path | None = None  # The run whose scores the head corrects

    def __post_init__(self) -> None:
        head = self.head.type
        if self.start and ((self.head.name, self.preset) != ("linear", WARM) or {*self.overrides} - {"context", "ocr"}):
            raise InputError(
                "--from adds a linear correction to that model's score, and solves for it without epochs. Leave out "
                "--head, --preset, --epochs and every setting but context and ocr; or leave out --from."
            )
        if self.preset not in self._presets:
            raise unknown(f"preset for {self.head.name}:", self.preset, self._presets)
        for role in self.roles:
            if role not in head.roles:
                raise unknown(f"role for {self.head.name}:", role, head.roles)
        object.__setattr__(self, "overrides", head.settings_type.parse(self.overrides, self.head.name))
        settings = self._as_given("", {})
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

    def settings(self, dataset: str, training_posts: int, sarcastic: float = 0.5, context: bool = False) -> Settings:
        """For so many training posts, of which the share `sarcastic` is, and some may have `context`.

        A few epochs of a small dataset are too few steps, so its epochs and patience are stretched.
        """
        called_for = {
            "rare_class": sarcastic < RARE_SHARE or sarcastic > 1 - RARE_SHARE,
            "context": context and text_role(self.head.type.roles) is not None,
        }
        settings = self._as_given(dataset, called_for)
        steps = math.ceil(training_posts / settings.batch_size)
        epochs = min(math.ceil(settings.min_steps / steps), _MOST_EPOCHS)
        if epochs <= settings.epochs or "epochs" in self.overrides:
            return settings
        patience = self.overrides.get("patience", math.ceil(settings.patience * epochs / settings.epochs))
        return replace(settings, epochs=epochs, patience=patience)

    @property
    def _presets(self) -> NamedSettings:
        if self.start:
            return {WARM: WARM_SETTINGS}
        own = self.head.type.presets
        return own if "robust" in own else {**own, "robust": {**own.get("fast", {}), **ROBUST}}

    def _as_given(self, dataset: str, called_for: Mapping[str, bool]) -> Settings:
        head = self.head.type
        own = {**self._presets[self.preset], **head.by_dataset.get(dataset, {})}
        own |= TUNING if self.overrides.get("tune_blocks") and self.preset != "paper" else {}
        return head.settings_type.of({"tokens": head.reads[0] == "tokens", **called_for, **own, **self.overrides})
