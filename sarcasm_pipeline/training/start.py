"""`train --from`: a finished model's log-odds as one more stream, and the linear head that corrects them.

logit = trust · (the start's logit − its mean) + level + weights · features. Each has a Gaussian prior, so a few
labels move the model little, and many outweigh the start. The optimum is unique, and needs no epochs or seed.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from sarcasm_pipeline.core.benchmarks import convention_of
from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.duplicates import Duplicates
from sarcasm_pipeline.core.errors import DamagedError, InputError
from sarcasm_pipeline.core.files import json_digest, relative_path
from sarcasm_pipeline.core.language import mostly_foreign
from sarcasm_pipeline.core.streams import LOG_ODDS, Spec, Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.extraction.extract import add_outputs
from sarcasm_pipeline.extraction.source import extract_command
from sarcasm_pipeline.heads.base import START
from sarcasm_pipeline.heads.baselines import Correction
from sarcasm_pipeline.heads.model import Model, load_model
from sarcasm_pipeline.heads.registry import HeadKind
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.inference.cached import as_in_use
from sarcasm_pipeline.inference.ensemble import EnsembleOptions
from sarcasm_pipeline.metrics import log_odds, matching_threshold, measure
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.locate import READY
from sarcasm_pipeline.runs.record import Input, RunRecord, StartRecord
from sarcasm_pipeline.runs.seen import Seen
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.corpora import without_leaks
from sarcasm_pipeline.training.examples import Examples, feed_rows, load_examples, predict
from sarcasm_pipeline.training.loop import log_loss
from sarcasm_pipeline.training.plan import Fitted, Plan, imported_places
from sarcasm_pipeline.training.recipe import Choices, Recipe, check_splits
from sarcasm_pipeline.training.roles import assign_roles, extra_input, in_cache, same_inputs, sides_of

_HEAD, _PRESET = HeadKind("linear", Correction), "warm"  # No name gives that head, and so only a start has it.
# Means and standard deviations, in log-odds
_TRUST = 0.75, 0.2  # A model is too sure of itself on posts of a new kind.
_LEVEL = -2.0, 2.0  # Sarcasm is mostly rare.
_OWN_SIDE, _EXTRA = 1.0, 0.5  # How far a stream may move a post's logit
_FLATTENING = 0.25
_AT_ONCE = 1024


@dataclass(frozen=True)
class Start(Recipe):
    """The recipe that corrects `run`. The rest of training takes it for any other."""

    run: Run = field(kw_only=True)

    needs_both_classes = False

    @classmethod
    def at(cls, path: Path, choices: Choices | None = None, head: str | None = None) -> Self:
        choices = choices or Choices()
        if head not in (None, _HEAD.name) or choices.preset not in (None, "fast", _PRESET):
            raise _no_settings()
        return cls(_HEAD, _PRESET, choices.overrides, choices.roles, run=Run(path))

    def __post_init__(self) -> None:
        if {*self.overrides} - {"context", "ocr"}:
            raise _no_settings()
        if self.record.head_code:
            raise InputError(
                f"{self.run.path} has a head from a Python file, which a run cannot carry along. Start from another."
            )
        self.run.outcome()  # One that is unfinished or damaged fails before anything is extracted.
        super().__post_init__()

    @cached_property
    def record(self) -> RunRecord:
        return self.run.record()

    @property
    def name(self) -> str:
        return "ready" if (path := self.run.path.resolve()) == READY else path.name

    @property
    def builds_on(self) -> list[Run]:
        return [self.run]

    def resolve(self, cache: Cache) -> tuple[Settings, list[Input]]:
        """The start's inputs, then those that the cache adds: for each side, and for context and pictures' words."""
        inputs, settings = self.own_inputs(cache), self._settings_on(cache)
        for side in dict.fromkeys([*sides_of(cache), *self.roles]):
            (added,) = assign_roles(cache, [side], self.roles, tokens=False)
            if not any(added.stream.interchangeable(one.stream) for one in inputs):
                inputs.append(replace(added, role=f"aux_{side}") if any(one.role == side for one in inputs) else added)
        if settings.context and not any(one.stream.view == View.CONTEXT for one in inputs):
            inputs.append(extra_input(cache, inputs, View.CONTEXT))
        if settings.ocr and not any(one.stream.view.reads_ocr for one in inputs):
            inputs.append(extra_input(cache, inputs, View.OCR))
        roles = {one.role for one in inputs}
        return replace(settings, context="context" in roles, ocr="ocr" in roles), inputs

    def plan(self, cache: Cache) -> Plan:
        """The new run holds the start, and reads a new post as that does."""
        check_splits(cache, self.needs_both_classes)
        (settings, inputs), own = self.resolve(cache), self.record
        cache = without_leaks(self._with_fair_validation(cache))
        in_use = self._in_use(cache)
        weights, count = self.run.outcome().weights_sha256, len(own.served_inputs)
        english = own.language == "en" and not mostly_foreign([post.text or post.ocr for post in cache.dataset.posts])
        record = replace(
            self._record(cache, settings, inputs, threshold_from_feed=True),
            start=StartRecord(self.name, weights, own.head, own.settings, count, own.start, own.forgot_posts),
            language="en" if english else None,
            whole_posts=own.whole_posts and in_use,
            has_scene=own.has_scene and in_use,
        )
        if record.whole_posts:  # Its output then does not follow from the cached features alone.
            output = self.output(cache).stream.fingerprint
            record = replace(record, posts_digest=json_digest([record.posts_digest, output.digest]))
        return _CorrectionPlan(self.head, cache, settings, record, self)

    def to_json(self, runs: Path) -> dict[str, Any]:
        place = "" if self.run.path == READY else relative_path(self.run.path.resolve(), runs)
        return {**super().to_json(runs), "start": place}

    def seen(self, cache: Cache) -> Seen | None:
        with suppress(DamagedError):  # A model scores without that file.
            return self.run.seen(cache)
        return None

    def own_inputs(self, cache: Cache) -> list[Input]:
        """What it reads of these posts. The cache may as yet lack the streams."""
        convention, dataset = self.record.text_convention, cache.dataset
        if convention != "raw" and convention == convention_of(dataset.name, (post.words() for post in dataset.posts)):
            convention = "raw"  # They are in that form already.
        inputs = self.record.served_inputs
        wanted = (replace(one.stream, view=one.stream.view.under(convention)) for one in inputs)
        return [replace(one, stream=self._in(cache, stream)) for one, stream in zip(inputs, wanted, strict=True)]

    def output(self, cache: Cache) -> Input:
        """Its log-odds of these posts, as it scores them in use. They follow from its weights and its inputs."""
        streams, weights = [one.stream for one in self.own_inputs(cache)], self.run.outcome().weights_sha256
        read = [(one.view, one.fingerprint.portable().digest) for one in streams]
        revision = json_digest([read, self.record.whole_posts and self._in_use(cache), imported_places(cache, streams)])
        spec = Spec("a run", revision, "run", "as in use", LOG_ODDS, "fp32", tuned=weights)
        return Input(START, Stream(f"{self.name}-{LOG_ODDS}-{spec.digest[:6]}", self.name, View.POST, spec), 1)

    def with_outputs(self, cache: Cache, device: str | None) -> Cache:
        """A clash and an author's mark are left out. They decide after the correction."""
        inputs, posts, in_use = self.own_inputs(cache), cache.dataset.posts, self._in_use(cache)
        options = EnsembleOptions([self.run.path], beyond_cache=False).exact_on(device)

        def outputs(rows: np.ndarray) -> Iterator[float]:
            (examples,) = load_examples(cache, inputs, [rows], place := head_device(device))
            cached = predict(load_model(self.run, place), examples).probabilities
            scored = as_in_use(options, [posts[row] for row in rows], cached, strict=True) if in_use else cached
            return (float(log_odds(one)) for one in scored)

        by_id = any(one.stream.fingerprint.imported for one in inputs)  # Another program may have read anything.
        return add_outputs(cache, self.output(cache).stream, outputs, by_id)

    def model(self, inputs: Sequence[Input], device: torch.device) -> Model:
        """As yet without a correction."""
        settings = Settings.of(Correction.presets[_PRESET])
        with torch.random.fork_rng(devices=[]):
            return Model(Correction, inputs, settings, start=load_model(self.run, device)).to(device).eval()

    def _in_use(self, cache: Cache) -> bool:
        """A run that reads imported features scores only cached posts, and so reads no passages and sees no clash."""
        return not any(one.stream.fingerprint.imported for one in self.resolve(cache)[1])

    def _with_fair_validation(self, cache: Cache) -> Cache:
        """Picked posts can validate nothing, nor can those that it has learnt. So they become training posts."""
        rows, posts = cache.dataset.rows("valid"), list(cache.dataset.posts)
        valid, unfair = [posts[row] for row in rows], np.array([posts[row].picked for row in rows], dtype=bool)
        if valid and (seen := self.seen(cache)):
            unfair |= seen.overlap(valid, View.TEXT.under(self.record.text_convention), with_valid=False).relatives
        if not unfair.any():
            return cache
        family = Duplicates(valid).family
        for row in np.array(rows)[np.isin(family, family[unfair])].tolist():
            posts[row] = replace(posts[row], split="train")
        return replace(cache, dataset=replace(cache.dataset, posts=posts))

    def _in(self, cache: Cache, wanted: Stream) -> Stream:
        if (stream := in_cache(cache, wanted)) in cache.streams:
            return stream
        if wanted.fingerprint.imported:
            line = extract_command(cache, wanted)
            raise InputError(f"{self.name} reads {wanted.name}, which {cache.path} lacks. Add it with:\n  {line}")
        if not wanted.view.extra and not any(post.content(wanted.view) for post in cache.dataset.posts):
            raise InputError(
                f"{self.name} reads a post's {wanted.view.noun}, and no post of {cache.path} has any. "
                "Start from another model, such as `ready`."
            )
        return stream


@dataclass(frozen=True, eq=False)
class _CorrectionPlan(Plan):
    start: Start

    @cached_property
    def inputs(self) -> list[Input]:
        return [*self.record.inputs, self.start.output(self.cache)]

    @cached_property
    def seen(self) -> Seen:
        earlier = self.start.seen(self.cache)
        return super().seen.with_earlier(earlier) if earlier else super().seen

    def streams_to_score(self, cache: Cache, split: str) -> list[Stream]:
        """A start brings its own encoders to any cache."""
        own = self.start.own_inputs(cache)
        added = same_inputs(cache, replace(self.record, inputs=self.record.inputs[len(own) :]), split)
        return [one.stream for one in (*own, *added)]

    def new_model(self, device: torch.device) -> Model:
        return self.start.model(self.record.inputs, device)

    def _fit(self, model: Model, examples: Sequence[Examples], seed: int, run: Run | None) -> Fitted:
        """Its history has the form of one epoch."""
        (train, *valid), started = examples, time.perf_counter()
        corrector = Corrector(model, self.cache, self.inputs)
        threshold = corrector.fit(train, np.arange(len(train)), train.labels)
        if run:  # So that it predicts on its own
            self.start.run.copy_parts(run)
        if not valid:
            return Fitted(model, threshold, None, [], 1)
        learnt, predictions = predict(model, train), predict(model, *valid)
        epoch = {
            "epoch": 1,
            "loss": log_loss(learnt.labels, learnt.probabilities),
            "valid_loss": log_loss(predictions.labels, predictions.probabilities),
            "valid": measure(predictions.labels, predictions.probabilities, threshold),
            "seconds": round(time.perf_counter() - started, 3),
        }
        return Fitted(model, threshold, predictions, [epoch], 1)


class Corrector:
    """Fits the head. Unlabelled posts tell it how the features spread, and how many posts a threshold flags."""

    def __init__(self, model: Model, cache: Cache, inputs: Sequence[Input]) -> None:
        """`inputs` end with the start's output."""
        assert isinstance(model.head, Correction)
        self.model, self._head = model.eval(), model.head
        (self._feed,) = load_examples(cache, inputs, [feed_rows(cache)], model.calibration.device)
        model.standardize(self._feed.take(some) for some in self._feed.batches(_AT_ONCE))
        self._centre = float(self._feed.numbers(START).mean())
        self._edges = np.cumsum([one.width for one in model.inputs])[:-1]
        reaches = (_EXTRA if one.stream.view.field in ("context", "ocr") else _OWN_SIDE for one in model.inputs)
        features = np.split(self._features(self._feed, np.arange(len(self._feed))), self._edges, axis=1)
        self._whitenings = [reach * _whitening(values) for reach, values in zip(reaches, features, strict=True)]

    @torch.no_grad()
    def fit(self, posts: Examples, rows: np.ndarray, labels: np.ndarray) -> float:
        """To the `labels` of some `rows` of `posts`. Returns its threshold.

        Labelled posts may have been picked by their scores. That leaves the probabilities honest, but not a threshold
        that is chosen on such posts. So it flags as many of the feed's posts as their probabilities add up to.
        """
        centred = posts.numbers(START)[rows] - self._centre
        trust, level, weights = self._solve(self._features(posts, rows), centred, labels)
        self._head.trust.fill_(trust)
        self._head.classify.bias.fill_(level - trust * self._centre)
        self._head.classify.weight.copy_(torch.from_numpy(weights))
        probabilities = expit(self.logits(self._feed).astype(np.float64))
        return matching_threshold(probabilities, probabilities)

    @torch.no_grad()
    def logits(self, posts: Examples) -> np.ndarray:
        batches = np.array_split(np.arange(len(posts)), -(-len(posts) // _AT_ONCE))
        return torch.cat([self.model(posts.take(rows)).logits for rows in batches]).cpu().numpy()

    def _features(self, posts: Examples, rows: np.ndarray) -> np.ndarray:
        features = np.empty((len(rows), self._head.classify.in_features), dtype=np.float32)
        for first in range(0, len(rows), _AT_ONCE):
            scaled = self.model.features(posts.take(rows[first : first + _AT_ONCE]))["text"].pooled
            features[first : first + _AT_ONCE] = scaled.cpu().numpy()
        return features

    def _solve(
        self, features: np.ndarray, start_logits: np.ndarray, labels: np.ndarray
    ) -> tuple[float, float, np.ndarray]:
        """In terms in which every prior is the standard normal."""
        parts = map(np.matmul, np.split(features, self._edges, 1), self._whitenings)
        design = np.column_stack([_TRUST[1] * start_logits, np.full(len(labels), _LEVEL[1]), *parts]).astype(np.float64)
        offset = _TRUST[0] * start_logits + _LEVEL[0]

        def loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
            logits = offset + design @ terms
            value = (np.logaddexp(0, logits) - labels * logits).sum() + terms @ terms / 2
            return value, (expit(logits) - labels) @ design + terms

        terms = minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x
        own = (
            turn @ of.astype(np.float32)
            for turn, of in zip(self._whitenings, np.split(terms[2:], self._edges), strict=True)
        )
        return _TRUST[0] + _TRUST[1] * terms[0], _LEVEL[0] + _LEVEL[1] * terms[1], np.concatenate(list(own))


def _no_settings() -> InputError:
    return InputError(
        "--from adds a linear correction to that model's score, and solves for it without epochs. Leave out "
        "--head, --preset, --epochs and every setting but context and ocr; or leave out --from."
    )


def _whitening(features: np.ndarray) -> np.ndarray:
    """Turns a stream's features so that their few main directions weigh less, and a post has a length of about 1."""
    if not len(features := features[features.any(1)]):
        return np.zeros((features.shape[1],) * 2, dtype=np.float32)
    variances, directions = np.linalg.eigh(features.T @ features / len(features))
    gains = (variances.clip(0) + 1) ** -_FLATTENING
    return directions * (gains / np.sqrt(variances.clip(0) @ gains**2))
