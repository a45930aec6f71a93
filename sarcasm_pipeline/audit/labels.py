"""Likely wrong labels: those that a head trained on the other posts confidently contradicts."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit

from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.heads.registry import find_head
from sarcasm_pipeline.metrics import decide, fit_calibration
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import load_examples
from sarcasm_pipeline.training.loop import Trainer, reproducibly
from sarcasm_pipeline.training.model import Model
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.roles import assign_roles
from sarcasm_pipeline.training.splits import score

FOLDS = 3
DOUBT = 0.1  # A label is listed if it gets less probability than this.
MOST_LISTED = 1000
_FEWEST_OF_A_CLASS = 10


@dataclass(frozen=True)
class Suspect:
    id: str
    split: str
    label: int
    probability: float  # Of being sarcastic
    text: str


@dataclass(frozen=True)
class WrongLabels:
    head: str
    accuracy: float
    count: int
    posts: list[Suspect]  # The most doubtful first


def wrong_labels(cache: Cache, device: torch.device) -> WrongLabels | None:
    """None if there are too few posts to tell."""
    rows = np.flatnonzero([post.label != NO_LABEL for post in cache.dataset.posts])
    posts = [cache.dataset.posts[row] for row in rows.tolist()]
    labels = np.array([post.label for post in posts])
    if np.bincount(labels, minlength=2).min() < _FEWEST_OF_A_CLASS:
        return None
    sides = {stream.side for stream in cache.streams}
    head = "concat-mlp" if {"text", "image"} <= sides else "text-only" if "text" in sides else "image-only"
    logits = _cross_validated(cache, Recipe(find_head(head)), rows, labels, device)
    scale, bias = fit_calibration(logits, labels)
    probabilities = expit(max(scale, 0) * logits + bias)
    own = np.where(labels, probabilities, 1 - probabilities)
    # A rare class's labels are improbable as such, so the bar is set against the class's share.
    doubtful = np.flatnonzero(own < DOUBT * (2 * np.bincount(labels)[labels] / len(labels)).clip(max=1))
    suspects = [
        Suspect(posts[row].id, posts[row].split, posts[row].label, float(probabilities[row]), posts[row].words())
        for row in doubtful[np.argsort(own[doubtful], kind="stable")][:MOST_LISTED]
    ]
    return WrongLabels(head, float((decide(probabilities) == labels).mean()), len(doubtful), suspects)


def _cross_validated(
    cache: Cache, recipe: Recipe, rows: np.ndarray, labels: np.ndarray, device: torch.device
) -> np.ndarray:
    """The logit of each of `rows`. No fold chooses an epoch, so none has a say in its own scores."""
    inputs = assign_roles(cache, recipe.head.type.roles, {}, tokens=False)
    fold = np.argsort(np.lexsort((np.random.default_rng(0).random(len(labels)), labels))) % FOLDS
    settings = recipe.settings(cache.dataset.name, int((fold != 0).sum()))
    logits = np.zeros(len(labels))
    for number in range(FOLDS):
        note(f"Cross-validating the labels on {device}: fold {number + 1} of {FOLDS}")
        train, held = load_examples(cache, inputs, [rows[fold != number], rows[fold == number]], device)
        with reproducibly(number, device):
            model = Model(recipe.head.type, inputs, settings).to(device)
            Trainer(model, settings, number).fit(train, valid=None)
        logits[fold == number] = score(model, held).logits.numpy()
    return logits
