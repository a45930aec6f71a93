"""Cross-validation: each labelled post is scored by a model that has seen neither it nor a related post."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.model_selection import StratifiedGroupKFold

from sarcasm_pipeline.core.duplicates import Duplicates
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import NO_LABEL, UNLABELLED
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.metrics import Metrics, decide, measure_verdicts, ranks_within
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import load_examples, require_labels, score
from sarcasm_pipeline.training.plan import Plan
from sarcasm_pipeline.training.recipe import Recipe

_VALID_PARTS = 7  # One of so many parts of the posts outside a fold chooses its epoch and threshold.
_MOST_BUNDLES = 500


class TooFewForFolds(InputError):
    """Some fold would lack a class to train, validate or test on."""


@dataclass(frozen=True)
class Fold:
    """Rows of a cache."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray

    def plan(self, recipe: Recipe, cache: Cache) -> Plan:
        """What `sarc train` would do if the cache had these splits."""
        splits = dict.fromkeys(cache.dataset.rows("test"), "test")  # Those that it lacks are no part of the feed.
        splits |= {row: split for split, rows in vars(self).items() for row in rows.tolist()}
        posts = [replace(post, split=splits.get(row, UNLABELLED)) for row, post in enumerate(cache.dataset.posts)]
        return recipe.plan(replace(cache, dataset=replace(cache.dataset, posts=posts)))


@dataclass(frozen=True)
class OutOfFold:
    """For each post, fold after fold, what the model that held it out says."""

    rows: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    logits: np.ndarray  # Before calibration
    probabilities: np.ndarray
    thresholds: np.ndarray
    parameters: int

    @property
    def flagged(self) -> np.ndarray:
        return decide(self.probabilities, self.thresholds)

    @property
    def ranks(self) -> np.ndarray:
        """Each fold's model has a scale of its own, so only a post's place within its fold is comparable."""
        return ranks_within(self.folds, self.probabilities)

    def measure(self) -> Metrics:
        return measure_verdicts(self.labels, self.flagged, self.ranks)


def make_folds(cache: Cache, count: int, rows: np.ndarray | None = None) -> list[Fold]:
    """Of `rows`, or of all labelled posts, whatever their splits. A family stays together.

    The classes are spread evenly, and so are the posts that were picked for labelling.
    """
    require_labels(cache)
    posts = cache.dataset.posts
    labels = np.array([post.label for post in posts])
    labelled = np.flatnonzero(labels != NO_LABEL)
    rows, families = labelled if rows is None else rows, np.empty(len(posts), dtype=int)
    families[labelled] = Duplicates([posts[row] for row in labelled.tolist()]).family
    strata = labels + 2 * np.array([post.picked for post in posts])
    bundles = np.empty_like(families)
    bundles[rows] = _bundled(families[rows], strata[rows])

    def has_both(*splits: np.ndarray) -> bool:
        return all(len(set(labels[some])) == 2 for some in splits)

    folds = []
    for rest, test in _divide(rows, strata, bundles, count):
        if usable := [pair for pair in _divide(rest, strata, bundles, _VALID_PARTS) if has_both(*pair, test)]:
            # A very rare class does not reach every part, and a large family makes one too large.
            train, valid = min(usable, key=lambda pair: abs(len(pair[1]) * _VALID_PARTS - len(rest)))
            folds.append(Fold(train, valid, test))
    if len(folds) < count:
        sarcastic, other = (len(set(families[rows][labels[rows] == label])) for label in (1, 0))
        raise TooFewForFolds(
            f"{count} folds need both classes in every fold, and {cache.path} has {sarcastic:,} sarcastic and "
            f"{other:,} other posts, if each family of posts counts once. Ask for fewer folds, or label more posts."
        )
    return folds


def out_of_fold(
    recipe: Recipe,
    cache: Cache,
    folds: Sequence[Fold],
    device: torch.device,
    seed: int = 0,
    memory: int | None = None,
) -> OutOfFold:
    """Nothing is stored. The cache must have the streams that the recipe reads."""
    columns = []
    for number, fold in enumerate(folds):
        note(f"Cross-validating {recipe.head.name} on {device}: fold {number + 1} of {len(folds)}")
        plan = fold.plan(recipe, cache)
        fitted = plan.fit(seed, device, memory)
        (test,) = load_examples(cache, plan.inputs, [fold.test], device, memory)
        model, threshold = fitted.model, fitted.threshold
        logits = score(model, test).logits
        scores = logits.numpy(), model.probabilities(logits).numpy()
        columns.append((fold.test, test.labels, np.full(len(test), number), *scores, np.full(len(test), threshold)))
    rows, labels, numbers, raw, probabilities, thresholds = map(np.concatenate, zip(*columns, strict=True))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return OutOfFold(rows, labels, numbers, raw, probabilities, thresholds, parameters)


def _divide(rows: np.ndarray, strata: np.ndarray, groups: np.ndarray, count: int) -> list[tuple[np.ndarray, ...]]:
    """For each of `count` parts of `rows`, those outside it and those in it. Too few rows give fewer parts."""
    if (count := min(count, np.bincount(strata[rows]).max(initial=0), len(set(groups[rows])))) < 2:
        return []
    with warnings.catch_warnings(action="ignore"):  # It warns of a stratum that is too small to reach every part.
        parts = StratifiedGroupKFold(count, shuffle=True, random_state=0).split(rows, strata[rows], groups[rows])
        return [(rows[outside], rows[inside]) for outside, inside in parts]


def _bundled(families: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """scikit-learn places one group at a time, which is slow. So many families are first dealt into fewer bundles."""
    _, first, numbers = np.unique(families, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(0).random(len(first)), strata[first]))
    return (np.argsort(order) % _MOST_BUNDLES)[numbers]
