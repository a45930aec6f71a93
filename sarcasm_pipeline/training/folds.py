"""Cross-validation: each labelled post is scored by a model that has seen neither it nor a related post."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.kinship import related_posts
from sarcasm_pipeline.core.posts import NO_LABEL, UNLABELLED
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.metrics import Metrics, decide, measure_verdicts, ranks_within
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import load_examples, require_labels
from sarcasm_pipeline.training.fitting import fit
from sarcasm_pipeline.training.plan import Plan, make_plan
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.splits import score
from sarcasm_pipeline.training.tuning import BlocksMaker

_VALID_PARTS = 7  # One of so many parts of the posts outside a fold chooses its epoch and threshold.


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
        splits = {row: split for split, rows in vars(self).items() for row in rows.tolist()}
        posts = [replace(post, split=splits.get(row, UNLABELLED)) for row, post in enumerate(cache.dataset.posts)]
        return make_plan(recipe, replace(cache, dataset=replace(cache.dataset, posts=posts)))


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
    """Of `rows`, or of all labelled posts, whatever their splits. The classes are spread evenly."""
    require_labels(cache)
    labels = np.array([post.label for post in cache.dataset.posts])
    rows = np.flatnonzero(labels != NO_LABEL) if rows is None else rows
    posts = [cache.dataset.posts[row] for row in rows.tolist()]
    groups = [rows[related] for related in related_posts(posts, {})]
    folds = []
    for number, test in enumerate(parts := _deal(groups, labels, count)):
        rest = [group for other, part in enumerate(parts) if other != number for group in part]
        # Not the first part, which takes the largest group; nor a later one, which a very rare class never reaches.
        first, valid, *others = _deal(rest, labels, _VALID_PARTS)
        folds.append(Fold(_rows_of(first, *others), _rows_of(valid), _rows_of(test)))
    if any(len(set(labels[some])) < 2 for fold in folds for some in vars(fold).values()):
        sarcastic, other = (sum(label in labels[group] for group in groups) for label in (1, 0))
        raise TooFewForFolds(
            f"{count} folds need both classes in every fold, and {cache.path} has {sarcastic:,} sarcastic and "
            f"{other:,} other posts, if copies and groups count once. Ask for fewer folds, or label more posts."
        )
    return folds


def out_of_fold(
    recipe: Recipe,
    cache: Cache,
    folds: Sequence[Fold],
    device: torch.device,
    seed: int = 0,
    memory: int | None = None,
    blocks: BlocksMaker | None = None,
) -> OutOfFold:
    """Nothing is stored. The cache must have the streams that the recipe reads, and one that tunes needs `blocks`."""
    columns = []
    for number, fold in enumerate(folds):
        note(f"Cross-validating {recipe.head.name} on {device}: fold {number + 1} of {len(folds)}")
        plan = fold.plan(recipe, cache)
        inputs, settings = plan.record.inputs, plan.settings
        splits = [fold.train, fold.valid, fold.test]
        train, valid, test = load_examples(cache, inputs, splits, device, memory, settings.cue_free_share > 0)
        fitted = fit(plan, train, valid, seed, device, blocks)
        model, threshold = fitted.model, fitted.threshold
        logits = score(model, test).logits
        scores = logits.numpy(), model.probabilities(logits).numpy()
        columns.append((fold.test, test.labels, np.full(len(test), number), *scores, np.full(len(test), threshold)))
    rows, labels, numbers, raw, probabilities, thresholds = map(np.concatenate, zip(*columns, strict=True))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return OutOfFold(rows, labels, numbers, raw, probabilities, thresholds, parameters)


def _deal(groups: Sequence[np.ndarray], labels: np.ndarray, count: int) -> list[list[np.ndarray]]:
    """Each group, the largest first, goes to the part that has the least of its classes so far."""
    sizes = np.array([np.bincount(labels[group], minlength=2) for group in groups]).reshape(-1, 2)
    shares = sizes / sizes.sum(0).clip(1)
    parts: list[list[np.ndarray]] = [[] for _ in range(count)]
    held = np.zeros((count, 2))
    shuffled = np.random.default_rng(0).permutation(len(groups))
    for number in shuffled[np.argsort(-shares[shuffled].sum(1), kind="stable")]:
        least = (held @ shares[number]).argmin()
        parts[least].append(groups[number])
        held[least] += shares[number]
    return parts


def _rows_of(*parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.array(sorted(row for part in parts for group in part for row in group.tolist()), dtype=int)
