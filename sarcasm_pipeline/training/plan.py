"""A run that is yet to be trained: its posts and its record, and the fitting that gives its model and threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import expit
from torch import Tensor

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import list_digest
from sarcasm_pipeline.core.posts import RANDOM, UNLABELLED
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.heads.base import Output
from sarcasm_pipeline.heads.inputs import Tuning
from sarcasm_pipeline.heads.model import Model
from sarcasm_pipeline.heads.registry import HeadKind
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.metrics import matching_threshold
from sarcasm_pipeline.runs.folder import History, Run
from sarcasm_pipeline.runs.predictions import Predictions
from sarcasm_pipeline.runs.record import Input, RunRecord
from sarcasm_pipeline.runs.seen import Seen
from sarcasm_pipeline.runs.validation import own_threshold
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import Examples, feed_rows, load_examples, predict, score
from sarcasm_pipeline.training.loop import Trainer, reproducibly
from sarcasm_pipeline.training.roles import same_inputs

# Training never reads a test post.
LEARNT_FROM = ("train", "valid")


@dataclass(frozen=True)
class Fitted:
    model: Model
    threshold: float
    valid: Predictions | None  # None if every labelled post was learnt from
    history: History
    best_epoch: int


class LoadedPosts:
    """The features of the latest run's posts, which the next seed or setting of a study needs again."""

    def __init__(self) -> None:
        self._held: dict[tuple[object, ...], list[Examples]] = {}

    def of(self, plan: "Plan", device: torch.device, memory: int | None) -> list[Examples]:
        """The training posts, and the validation posts if there are any."""
        inputs, cue_free = plan.inputs, plan.settings.cue_free_share > 0
        if (key := (plan.cache.path, plan.record.posts_digest, cue_free, device, *inputs)) not in self._held:
            self._held.clear()  # First, to make room
            splits = [split for split in LEARNT_FROM if plan.record.counts[split]["posts"]]
            self._held[key] = load_examples(plan.cache, inputs, splits, device, memory, cue_free)
        return self._held[key]


@dataclass(frozen=True, eq=False)
class Plan:
    """It is worked out once for all seeds, since it takes a hash of every post."""

    head: HeadKind
    cache: Cache
    settings: Settings
    record: RunRecord  # Of seed 0, and as yet without its provenance

    def for_seed(self, seed: int) -> RunRecord:
        return replace(self.record, seed=seed)

    @property
    def inputs(self) -> list[Input]:
        """What its model is given of cached posts."""
        return self.record.inputs

    @cached_property
    def seen(self) -> Seen:
        """The posts that its runs will know. It has no probabilities yet."""
        dataset = self.cache.dataset
        train, valid = ([dataset.posts[row] for row in dataset.rows(split)] for split in LEARNT_FROM)
        return Seen.of(train, valid, np.empty(0))

    @cached_property
    def valid_predictions(self) -> Path:
        return predictions_path(self.record.inputs, self.cache, "valid")

    def streams_to_score(self, cache: Cache, split: str) -> list[Stream]:
        """What its runs will read of a split of any cache."""
        return [one.stream for one in same_inputs(cache, self.record, split)]

    def new_model(self, device: torch.device) -> Model:
        inputs, settings, tuning = self.record.inputs, self.settings, None
        if settings.tune_blocks:
            tuning = Tuning(inputs, settings, device)
            tuned = dict.fromkeys(one.stream.name.rpartition(":")[0] for one in inputs if one.stream.fingerprint.cut)
            note(f"Tuning {sum(one.numel() for one in tuning.parameters()):,} weights, of {', '.join(tuned)}.")
        return Model(self.head.type, tuning.outputs() if tuning else inputs, settings, tuning).to(device)

    def fit(
        self,
        seed: int,
        device: torch.device,
        memory: int | None = None,
        run: Run | None = None,
        posts: LoadedPosts | None = None,
    ) -> Fitted:
        """With a `run`, training keeps its checkpoint there."""
        examples = (posts or LoadedPosts()).of(self, device, memory)
        with reproducibly(seed, device):
            return self._fit(self.new_model(device), examples, seed, run)

    def _fit(self, model: Model, examples: Sequence[Examples], seed: int, run: Run | None) -> Fitted:
        (train, valid), trainer = examples, Trainer(model, self.settings, seed)
        # Before, to fail early; and after, since fresh weights of zero hide a leak.
        if self.record.head_code:
            check_head(model, valid)
        trainer.fit(train, valid, run)
        if self.record.head_code:
            check_head(model, valid)
        threshold = _fit_to_feed(self, model) if self.record.chosen else None
        predictions = predict(model, valid)
        if threshold is None:
            threshold = own_threshold(self.settings.rare_class, predictions.labels, predictions.probabilities)
        return Fitted(model, threshold, predictions, trainer.history, trainer.best_epoch)


def posts_digest(cache: Cache, inputs: Sequence[Input], splits: tuple[str, ...]) -> str:
    views = sorted({one.stream.view for one in inputs})
    posts = [post for post in cache.dataset.posts if post.split in splits]
    imported = imported_places(cache, [one.stream for one in inputs])
    # How the labelled posts were drawn counts where the feed does.
    drawn = [(row, post.drawn) for row, post in enumerate(posts) if post.drawn and UNLABELLED in splits]
    return list_digest(chain(((p.id, p.split, p.label, *map(p.key, views)) for p in posts), imported, drawn))


def imported_places(cache: Cache, streams: Sequence[Stream]) -> list[tuple[list[str], list[int], list[int]]]:
    """Imported features do not follow from the posts, so a digest needs their places. Content names a shard."""
    places = [cache.streams[stream] for stream in streams if stream.fingerprint.imported]
    return [(place.shards, place.shard.tolist(), place.row.tolist()) for place in places]


def predictions_path(inputs: Sequence[Input], cache: Cache, split: str) -> Path:
    """Within a run's folder. Named by the posts too, so that two caches of one name do not overwrite each other's."""
    digest = posts_digest(cache, inputs, (split,))
    return Path("predictions") / f"{cache.dataset.name}-{split}-{digest[:8]}.jsonl"


def _fit_to_feed(plan: Plan, model: Model) -> float:
    """The threshold that flags the feed's share of sarcastic posts. A calibration is moved to that share too.

    Far more of the posts that `sarc label` picks are sarcastic, so the share comes from those that it drew at
    random, or else from the file's own labels.
    """
    cache = plan.cache
    (feed,) = load_examples(cache, plan.record.inputs, [feed_rows(cache)], model.calibration.device)
    logits = score(model, feed).logits
    labelled = [post for post in cache.dataset.posts if post.split in LEARNT_FROM and not post.picked]
    labels = [post.label for post in labelled if post.drawn == RANDOM] or [post.label for post in labelled]
    guess = float(model.probabilities(logits).mean().clamp(0.01, 0.99))
    share = (sum(labels) + guess) / (len(labels) + 1)  # The model's own guess counts as one post.
    if plan.settings.calibrate:
        scaled = logits.double().numpy() * float(model.calibration[0])
        model.calibration[1] = brentq(
            lambda bias: expit(scaled + bias).mean() - share, -40 - scaled.max(), 40 - scaled.min()
        )
    return matching_threshold(np.full(len(feed), share), model.probabilities(logits).numpy())


def check_head(model: Model, examples: Examples) -> None:
    """Try a user's head on a few posts, so that a leak never reaches a table."""
    rows = np.unique(np.linspace(0, len(examples) - 1, 8).astype(int))
    model.eval()
    with torch.no_grad():
        together = _logits(model, examples, rows)
        alone = torch.cat([_logits(model, examples, rows[[number]]) for number in range(len(rows))])
    tolerance = 1e-2 if together.is_cuda else 1e-4  # cuDNN rounds to TF32.
    if not torch.allclose(together, alone, rtol=tolerance, atol=tolerance):
        raise InputError(
            f"{type(model.head).__name__} scores a post differently alone and in a batch (by up to "
            f"{(together - alone).abs().max():.2g}), which leaks labels from sorted test files. Look for "
            "attention over 2-D tensors or without batch_first, batch statistics, and unmasked padding."
        )


def _logits(model: Model, examples: Examples, rows: np.ndarray) -> Tensor:
    output = model(examples.take(rows))
    if not (
        isinstance(output, Output)
        and output.fused.dim() == 2
        and all(values.shape == rows.shape for values in (output.logits, *output.extras.values()))
    ):
        raise InputError(
            f"{type(model.head).__name__}.forward must return Output(logits, fused, extras): logits and each "
            "extra of shape [posts], also for one post, and fused of shape [posts, width]."
        )
    return output.logits
