"""The model that learns while a person labels, and what the labels so far say of it and of the feed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from sarcasm_pipeline.core.device import gpu_memory_explained
from sarcasm_pipeline.core.posts import NO_LABEL, RANDOM
from sarcasm_pipeline.labelling.feed import Feed
from sarcasm_pipeline.metrics import decide, measure_verdicts
from sarcasm_pipeline.metrics.intervals import (
    FEWEST_FOR_A_SHARE,
    FEWEST_OF_A_CLASS,
    Count,
    Share,
    count_labels,
    intervals,
    true_share,
)
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import load_examples
from sarcasm_pipeline.training.start import Corrector, Start

FEWEST_FOR_SCORES = 5  # Of each class
_SCORES = ("auc", "precision", "recall")

Figure = dict[str, float] | None  # `value`, `low` and `high`, or None where the posts are too few


@dataclass(frozen=True)
class Predictions:
    logits: np.ndarray  # Of every post
    threshold: float  # As a probability
    learnt: int  # From how many labels


class Learner:
    """It is the model that `sarc train --from` gives."""

    def __init__(self, start: Start, cache: Cache, device: torch.device) -> None:
        """The cache must have all that `start` trains on."""
        _, inputs = start.resolve(cache)
        stored = [*inputs, start.output(cache)]
        self._corrector = Corrector(start.model(inputs, device), cache, stored)
        (self._posts,) = load_examples(cache, stored, [np.arange(len(cache.dataset.posts))], device)

    @gpu_memory_explained()  # It runs in a thread of its own.
    def learn(self, rows: np.ndarray, labels: np.ndarray) -> Predictions:
        threshold = self._corrector.fit(self._posts, rows, labels)
        return Predictions(self._corrector.logits(self._posts), threshold, len(rows))


def estimate(feed: Feed, predictions: Predictions, random_share: float) -> dict[str, Any]:
    """The model is scored on the posts that were drawn at random, which it never learns from."""
    rows, (drawable, choosable) = feed.random_sample(), map(len, feed.waiting())
    sample = Count(len(rows), int(feed.labels[rows].sum()))
    scores = model_scores(feed.labels[rows], predictions.logits[rows].astype(np.float64), predictions.threshold)
    share, drawn = _share(feed, drawable)
    rests_on = (
        f"{sample.posts:,} post{'s' * (sample.posts != 1)} drawn at random, {sample.sarcastic:,} of them sarcastic"
    )
    if scores["auc"]:
        note = f"From {rests_on}.{' That is few, so go by the intervals.' * (_rarer(sample) < FEWEST_OF_A_CLASS)}"
    else:
        note = f"Too few to score the model: {rests_on}. That takes {FEWEST_FOR_SCORES} of each class."
    too_early = f"Too early to say: that takes {FEWEST_FOR_A_SHARE} posts drawn at random, and you have {drawn}."
    advice = {
        "model": _auc_in_words(scores["auc"]) or note,
        "share": f"By your labels, the share of sarcastic posts is {share.in_words()}." if share else too_early,
        "next": _whether_to_go_on(sample, drawn, drawable, choosable, random_share),
    }
    figure = share and {"value": share.value, "low": share.low, "high": share.high}
    return {**sample._asdict(), "share": figure, **scores, "note": note, "advice": advice}


def model_scores(labels: np.ndarray, logits: np.ndarray, threshold: float) -> dict[str, Figure]:
    if np.bincount(labels, minlength=2).min() < FEWEST_FOR_SCORES:
        return dict.fromkeys(_SCORES)
    flagged = decide(expit(logits), threshold)
    scores, bounds = measure_verdicts(labels, flagged, logits), intervals(labels, flagged, logits)
    return {name: (of := bounds[name]) and {"value": scores[name], "low": of[0], "high": of[1]} for name in _SCORES}


def _share(feed: Feed, drawable: int) -> tuple[Share | None, int]:
    """And how many random posts it rests on."""
    original = feed.duplicates.original
    rows = np.flatnonzero((feed.labels != NO_LABEL) & feed.offered[original])
    originals, labels, random = original[rows], feed.labels[rows], feed.drawn[rows] == RANDOM
    labelled, sample = count_labels(originals, labels, random)
    # Someone may have picked the sarcastic ones out of those set aside, so that the sample stands only for the rest.
    out_of_turn = feed.set_aside[originals] & ~np.isin(originals, originals[random])
    picked, _ = count_labels(originals[out_of_turn], labels[out_of_turn], random[out_of_turn])
    if sample.posts and picked.posts:
        rest = sample.posts + drawable
        share = (sample.sarcastic / sample.posts * rest + picked.sarcastic) / (rest + picked.posts)
        sample = Count(sample.posts, share * sample.posts)
    return true_share(int(feed.offered.sum()), labelled, sample), sample.posts


def _rarer(sample: Count) -> float:
    return min(sample.sarcastic, sample.posts - sample.sarcastic)


def _auc_in_words(auc: Figure) -> str | None:
    if not auc:
        return None
    verdict = "beats guessing" if auc["low"] > 0.5 else "may be no better than guessing"
    return (
        "Shown a sarcastic post and another, it picks the right one about {value:.0%} of the time "
        "({low:.0%} to {high:.0%}), which {verdict}."
    ).format(**auc, verdict=verdict)


def _whether_to_go_on(sample: Count, drawn: int, drawable: int, choosable: int, random_share: float) -> str:
    """By how many more random posts the next figure takes, if sarcasm stays as common among them."""
    if not drawable + choosable:
        return "You are done: no post is left."
    if _rarer(sample) >= FEWEST_OF_A_CLASS:
        return "You can stop: the figures rest on enough posts, though more labels may still teach the model."
    if not drawable:
        return "You can stop: no post is left to draw at random, so more labels would teach the model, but not test it."
    if drawn < FEWEST_FOR_A_SHARE:
        goal, draws = "a first estimate of the share", float(FEWEST_FOR_A_SHARE - drawn)
    else:
        first = _rarer(sample) < FEWEST_FOR_SCORES
        goal, fewest = ("a first", FEWEST_FOR_SCORES) if first else ("a firm", FEWEST_OF_A_CLASS)
        goal, draws = (
            f"{goal} score of the model",
            (fewest - _rarer(sample)) * (sample.posts + 2) / (_rarer(sample) + 1),
        )
    opening = f"Go on: {goal} takes"
    if draws > drawable:
        opening, draws = f"This feed may be too small for {goal}, and to get as near as it allows takes", drawable
    if not random_share:
        return f"{opening} about {math.ceil(draws):,} more labels with `--random-share 1`."
    labels = min(math.ceil(draws / random_share), drawable + choosable)
    faster = f", or {math.ceil(draws):,} if you run sarc label with `--random-share 1`" * (labels > draws + 100)
    return f"{opening} about {labels:,} more label{'s' * (labels > 1)}{faster}."
