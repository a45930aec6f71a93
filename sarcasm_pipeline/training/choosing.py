"""What `train` keeps when no head is named: the ready model, that model adapted, or a head that suits the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from sarcasm_pipeline.core.benchmarks import BENCHMARKS, convention_of
from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.language import mostly_foreign
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.metrics import Z, auc, decide, ranks_within
from sarcasm_pipeline.metrics.comparison import auc_difference
from sarcasm_pipeline.metrics.intervals import intervals
from sarcasm_pipeline.runs.locate import READY
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.corpora import Corpora
from sarcasm_pipeline.training.examples import load_examples
from sarcasm_pipeline.training.folds import TooFewForFolds, make_folds, out_of_fold
from sarcasm_pipeline.training.plan import LEARNT_FROM
from sarcasm_pipeline.training.recipe import Choices, Recipe, check_splits, with_features
from sarcasm_pipeline.training.roles import sides_of
from sarcasm_pipeline.training.start import Start

FOLDS = 3
AS_IT_IS, ADAPTED = "ready", "adapted"
_NAMES = {AS_IT_IS: "the ready model as it is", ADAPTED: "the adapted ready model"}
_MOST_POSTS = 3000
_MOST_FOR_READY = 20_000  # Posts that it may have to read unasked. A CPU core reads about 20 a second.
_LEAST_GAIN = 0.005  # Of AUC, for a larger head
# The simplest first, with the sides that each reads, and the fewest labels of the rarer class that suit it
_HEADS = {
    "text-only": ({"text"}, 0),
    "linear": ({"text", "image"}, 0),
    "concat-mlp": ({"text", "image"}, 30),
    "mmmoe": ({"text", "image"}, 150),
}


@dataclass(frozen=True)
class ChosenHead:
    head: str  # Or `AS_IT_IS`, or `ADAPTED`
    reason: str
    posts: int = 0  # On which they were compared
    candidates: Sequence[dict[str, object]] = ()  # Each `head`, with its `auc` and that figure's `interval`
    leads: dict[str, tuple[float, float, float]] = field(default_factory=dict)  # In AUC, with its interval, by rival
    without_ready: str = ""  # Why the ready model was not tried

    def __str__(self) -> str:
        kept = f"Kept {_NAMES[self.head]}" if self.head in _NAMES else f"The head is {self.head}"
        leads = (
            f"{100 * by:+z.1f} against {_NAMES.get(rival, rival)} ({100 * low:+z.1f} to {100 * high:+z.1f})"
            for rival, (by, low, high) in self.leads.items()
        )
        margins = f" In points of AUC, with 95% intervals, that is {', '.join(leads)}." * bool(self.leads)
        untried = f" The ready model was not tried, since {self.without_ready}." * bool(self.without_ready)
        return f"{kept}, since {self.reason}.{margins}{untried} --head or --from names another."


def choose(
    heads: Sequence[Recipe], choices: Choices, cache: Cache, device: str | None, memory: int | None
) -> tuple[ChosenHead, Recipe, Cache]:
    """Among the `candidates` and the ready model. Also gives the recipe, and the cache with the features that it reads.

    The recipe of the ready model as it is, is that which would adapt it.
    """
    recipes: dict[str, Recipe] = {}
    if not (untried := why_not_ready(ready := Start.at(READY), choices, cache)):
        note("The ready model is tried too, as it is and adapted. --head NAME does without it.")
        try:
            cache, recipes[ADAPTED] = with_features(cache, [ready], device), ready
        except SarcError as error:  # Without a network, or in a read-only folder, the heads can still be compared.
            note(f"Warning: {error}")
            untried = "its features could not be added to the cache"
    try:
        check_splits(cache, both_classes=True)
        recipes |= {recipe.head.name: recipe for recipe in heads}
    except InputError:
        if untried:
            raise
    cache = with_features(cache, [*recipes.values()], device)
    choice = replace(_cross_validate(recipes, cache, head_device(device), memory), without_ready=untried)
    return choice, recipes.get(choice.head, ready), cache


def why_not_ready(ready: Start, choices: Choices, cache: Cache) -> str:
    """Empty if it is worth trying. That takes a download and a slow pass over the posts, unless the cache has it."""
    posts, name = cache.dataset.posts, cache.dataset.name
    texts = [stream for stream in cache.streams if stream.view == View.TEXT and not stream.fingerprint.tuned]
    if isinstance(cache, Corpora):
        return "it adapts to one cache only"
    if choices != Choices():
        return "a preset, settings and roles are for a head of your own"
    if convention_of(name, (post.words() for post in posts)) in BENCHMARKS:
        return "this is a benchmark"
    if not any(post.words(View.WORDS) for post in posts):
        return "these posts have no words"
    if ready.record.language == "en" and mostly_foreign([post.text or post.ocr for post in posts]):
        return "these posts are not in English"
    if all(cache.stream_like(one.stream) for one in ready.record.served_inputs):
        return ""
    if all(stream.fingerprint.local or stream.fingerprint.imported for stream in texts):
        return "the cache has only encoders of pictures, or your own, and it would need a download"
    if not cache.source.read_pictures and any(post.pictures and not post.ocr for post in posts):
        return "it would first have to read the words in all the pictures"
    return f"it would first have to read all {len(posts):,} posts" * (len(posts) > _MOST_FOR_READY)


def candidates(choices: Choices, cache: Cache) -> list[Recipe]:
    """A recipe for each head that suits the cache and has the user's settings and roles, the simplest first."""
    labels = [post.label for post in cache.dataset.posts if post.split in LEARNT_FROM]
    sides, rarer = set(sides_of(cache)), min(labels.count(0), labels.count(1))
    heads = [name for name, (reads, fewest) in _HEADS.items() if reads <= sides and rarer >= fewest]
    recipes, errors = [], []
    for name in heads or ["image-only" if sides else "text-only"]:
        try:
            (recipe := choices.recipe(name)).resolve(cache)
            recipes.append(recipe)
        except InputError as error:
            errors.append(error)
    if not recipes:
        raise errors[-1]
    if recipes[1:] and recipes[0].overrides.get("tune_blocks"):
        raise InputError("Tuning blocks is too slow to try each head. Name one with --head.")
    return recipes


def _cross_validate(
    recipes: Mapping[str, Recipe], cache: Cache, device: torch.device, memory: int | None
) -> ChosenHead:
    """`recipes` are in the order of `candidates`, after any that adapts the ready model. Test posts have no say."""
    first, rows = next(iter(recipes)), np.flatnonzero([post.split in LEARNT_FROM for post in cache.dataset.posts])
    if len(recipes) == 1 and first != ADAPTED:
        return ChosenHead(first, "it is the only one that suits these streams and settings")
    try:
        folds = make_folds(cache, FOLDS, np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_POSTS]))
    except TooFewForFolds:
        best = "it needs the fewest labels" if first == ADAPTED else "it is the simplest"
        return ChosenHead(first, f"{best}, and one class has too few labels to compare heads")
    tested, ranks = np.concatenate([fold.test for fold in folds]), {}
    if isinstance(ready := recipes[first], Start):  # Within each fold, as those of `out_of_fold` are
        numbers = np.repeat(np.arange(FOLDS), [len(fold.test) for fold in folds])
        (as_it_is,) = load_examples(cache, [output := ready.output(cache)], [tested], device, memory)
        ranks[AS_IT_IS] = ranks_within(numbers, as_it_is.numbers(output.role))
    ranks |= {name: out_of_fold(recipe, cache, folds, device, memory=memory).ranks for name, recipe in recipes.items()}
    posts = [cache.dataset.posts[row] for row in tested]
    return _best(ranks, np.array([post.label for post in posts]), sum(post.picked for post in posts))


def _best(ranks: dict[str, np.ndarray], labels: np.ndarray, picked: int) -> ChosenHead:
    """Of the heads, the simplest that is as good as any. The adapted model gives way only to a clear lead.

    It has both what the ready model knows and what the labels teach, so a small lead over it is mostly luck. And
    `sarc label` picks the posts that it is least sure of, on which any other model looks better than it is.
    """
    scores = {name: auc(labels, of) or 0.0 for name, of in ranks.items()}

    def lead(name: str, rival: str) -> tuple[float, float, float]:
        low, high = auc_difference(labels, ranks[name][:, None], ranks[rival][:, None]) or (-1.0, 1.0)
        return scores[name] - scores[rival], low, high

    def is_clear(by: float, low: float, high: float) -> bool:
        return low > 0 if picked else by > max(_LEAST_GAIN, (by - low) / Z)  # One standard error

    heads = {name: value for name, value in scores.items() if name not in _NAMES}
    kept = [name for name, value in heads.items() if value >= max(heads.values()) - _LEAST_GAIN][:1]
    why = "no larger head gains half a point of AUC"
    if ADAPTED in scores:
        kept = [name for name in (AS_IT_IS, *kept) if is_clear(*lead(name, ADAPTED))] or [ADAPTED]
        why = "no other leads it clearly" if kept == [ADAPTED] else why
    head = max(kept, key=scores.__getitem__)
    why = "it has the best AUC" if scores[head] == max(scores.values()) else why
    bounds = {name: intervals(labels, decide(of), of)["auc"] or (0.0, 1.0) for name, of in ranks.items()}
    figures = (
        f"{name} {100 * scores[name]:.1f} ({100 * low:.1f}–{100 * high:.1f})" for name, (low, high) in bounds.items()
    )
    posts = f"{len(labels):,} training and validation posts"
    posts += f", {picked:,} of them picked in `sarc label` for being hard" * bool(picked)
    reason = f"{why} in {FOLDS}-fold cross-validation on {posts}: {', '.join(figures)}"
    compared = [{"head": name, "auc": scores[name], "interval": bounds[name]} for name in scores]
    return ChosenHead(head, reason, len(labels), compared, {one: lead(head, one) for one in scores if one != head})
