"""How well the label can be guessed without reading a post. Rules are fitted on the training posts alone."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import sqrt
from typing import Any

import numpy as np
import regex
from scipy.stats import fisher_exact
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from sarcasm_pipeline.core.cues import cues_of, has_emoji, has_hashtag, is_hashtag, strip_cues
from sarcasm_pipeline.core.posts import CLASSES, SPLITS, Post
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.metrics import outcomes

BLOCK = 32
_LEAST_GAIN = 0.05  # Over chance
_SIGNIFICANCE = 0.001

KINDS = ("word", "hashtag", "emoji")
_FEWEST_POSTS = 5
_WORD = regex.compile(r"<\w+>|@?\w+")


@dataclass(frozen=True)
class Shortcut:
    name: str
    rule: str
    accuracy: dict[str, float]  # By split
    chance: dict[str, float]
    found: bool
    which: str  # What the posts of `ids` have in common
    ids: list[str]
    rates: list[float] | None = None  # Of a trait, among the training posts of label 0 and of label 1


@dataclass(frozen=True)
class Token:
    token: str
    kind: str
    posts: int
    sarcastic: float  # The share of those posts
    z: float  # How far that lies above the share among all posts, in standard errors


def find_shortcuts(posts: Sequence[Post], strongest: Token | None) -> list[Shortcut]:
    """The training posts must have both labels."""
    scorer = _RuleScorer(posts)
    traits: dict[str, tuple[str, Callable[[Post], bool]]] = {
        "stray whitespace": (
            "has a leading, trailing or double space",
            lambda post: post.text != " ".join(post.text.split()),
        ),
        "missing text": ("has no text", lambda post: not post.has(View.TEXT)),
        "missing picture": ("has no picture", lambda post: not post.pictures),
        "missing tags": ("has no image tags", lambda post: not post.has(View.TAGS)),
        "hashtags": ("has a hashtag", lambda post: has_hashtag(post.text)),
        "emoji": ("has an emoji", lambda post: has_emoji(post.text)),
    }
    if strongest:
        traits["strongest token"] = f"has {strongest.token!r}", lambda post: strongest.token in tokens_of(post)
    by_trait = (scorer.trait(name, words, np.array([*map(has, posts)])) for name, (words, has) in traits.items())
    return [scorer.file_order(), _id_range(scorer, posts), *filter(None, by_trait), _surface(scorer, posts)]


class _RuleScorer:
    def __init__(self, posts: Sequence[Post]) -> None:
        self.labels, splits = np.array([post.label for post in posts]), np.array([post.split for post in posts])
        self.splits = {split: splits == split for split in SPLITS if split in splits}
        self.train, self.ids = self.splits["train"], np.array([post.id for post in posts], dtype=object)

    def guesses(
        self, name: str, rule: str, marked: np.ndarray, label: int, rates: list[float] | None = None
    ) -> Shortcut:
        """Of the rule that the `marked` posts have `label`, and the rest the other.

        Found if, on held-out posts, the balanced accuracy clearly beats 50%: that also holds for a rare class.
        """
        guesses = marked == label
        judged = ~self.train if len(set(self.labels[~self.train])) > 1 else self.train
        counts = outcomes(self.labels[judged], guesses[judged]).sum(0).astype(int).reshape(2, 2)
        balanced = (counts.diagonal() / counts.sum(1).clip(1)).mean()
        found = balanced >= 0.5 + _LEAST_GAIN and fisher_exact(counts, alternative="greater").pvalue < _SIGNIFICANCE
        accuracy = {split: float((guesses == self.labels)[rows].mean()) for split, rows in self.splits.items()}
        chance = {split: _majority(self.labels[rows], len(rows)) for split, rows in self.splits.items()}
        which = f"Posts that the rule calls {CLASSES[label]}"
        return Shortcut(name, rule, accuracy, chance, bool(found), which, self.ids[marked].tolist(), rates)

    def trait(self, name: str, words: str, has: np.ndarray) -> Shortcut | None:
        if has.all() or not has.any():
            return None
        rates = [float(has[self.train & (self.labels == label)].mean()) for label in (0, 1)]
        label = int(rates[1] >= rates[0])
        return self.guesses(name, f"{CLASSES[label]} if it {words}", has, label, rates)

    def file_order(self) -> Shortcut:
        """A block's majority flatters itself, so chance is what it scores on shuffled posts."""
        random, accuracy, chance, found = np.random.default_rng(0), {}, {}, False
        for split, rows in self.splits.items():
            shuffled = [_majority(random.permutation(self.labels[rows]), BLOCK) for _ in range(50)]
            accuracy[split], chance[split] = _majority(self.labels[rows], BLOCK), float(np.mean(shuffled))
            room = 1 - chance[split]  # With a rare class, chance is already high.
            found |= accuracy[split] - chance[split] > max(2 * _LEAST_GAIN * room, 4 * float(np.std(shuffled)))
        stretches = (groupby(np.flatnonzero(rows), self.labels.__getitem__) for rows in self.splits.values())
        longest = self.ids[max((list(rows) for of in stretches for _, rows in of), key=len)].tolist()
        rule, which = f"the majority label of each block of {BLOCK}", "The longest stretch of posts with one label"
        return Shortcut("file order", rule, accuracy, chance, found, which, longest)


def _majority(labels: np.ndarray, block: int) -> float:
    blocks = np.arange(len(labels)) // block
    sarcastic = np.bincount(blocks, labels)
    return float(np.maximum(sarcastic, np.bincount(blocks) - sarcastic).sum() / len(labels))


def _id_range(scorer: _RuleScorer, posts: Sequence[Post]) -> Shortcut:
    """The one range of ids that best marks a class. Numbers within ids sort by their value."""
    padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(24), post.id) for post in posts]
    rank = np.argsort(sorted(range(len(posts)), key=padded.__getitem__))
    train = np.flatnonzero(scorer.train)[np.argsort(rank[scorer.train])]
    weights = 1 / np.bincount(scorer.labels[train])  # The classes weigh the same.
    sums = np.cumsum([0, *np.where(scorer.labels[train], weights[1], -weights[0])])
    # The sums end at 0, so the stretch between their lowest and highest point gains the most.
    start, end = sorted((int(sums[:-1].argmin()), int(sums[:-1].argmax())))
    label, first, last = int(sums[end] > sums[start]), train[start], train[end - 1]
    inside = (rank >= rank[first]) & (rank <= rank[last])
    rule = f"{CLASSES[label]} if its id is from {posts[first].id!r} to {posts[last].id!r}"
    return scorer.guesses("id range", rule, inside, label)


def _surface(scorer: _RuleScorer, posts: Sequence[Post]) -> Shortcut:
    traits: Any = CountVectorizer(analyzer=_surface_traits, binary=True).fit_transform(posts)
    model = LogisticRegression(solver="liblinear", random_state=0)
    model.fit(traits[scorer.train], scorer.labels[scorer.train])
    rule = "a classifier of hashtags, emoji, mentions, punctuation, capitals and length"
    return scorer.guesses("surface cues", rule, model.predict(traits) == 1, 1)


def _surface_traits(post: Post) -> Iterator[str]:
    text = post.words()
    yield from (cues := cues_of(text.casefold()))
    yield from re.findall(r"[!?.,:;\"'()*]", text)
    hashtags = sum(map(is_hashtag, cues))
    counts = {
        "hashtags": hashtags,
        "emoji": len(cues) - hashtags,
        "mentions": len(re.findall(r"<user>|(?<!\w)@\w", text)),
        "capitals": len(re.findall(r"\b[A-Z]{2,}\b", text)),
        "length": len(text.split()) // 4,
    }
    yield from (f"{name}={min(count, 10)}" for name, count in counts.items())


def tokens_of(post: Post) -> dict[str, str]:
    """Each distinct token of a post, with its kind."""
    text = post.words().casefold()
    cues = {cue: "hashtag" if is_hashtag(cue) else "emoji" for cue in cues_of(text)}
    return dict.fromkeys(_WORD.findall(strip_cues(text)), "word") | cues


def rank_tokens(train: Sequence[Post]) -> list[Token]:
    """The strongest first."""
    counts: Counter[tuple[str, str]] = Counter()
    sarcastic: Counter[tuple[str, str]] = Counter()
    for post in train:
        counts.update(tokens := tokens_of(post).items())
        sarcastic.update(tokens if post.label else ())
    usual, ranked = sum(post.label for post in train) / max(1, len(train)), []
    for key, posts in counts.items():
        variance = usual * (1 - usual) * (1 / posts - 1 / len(train))
        if posts >= _FEWEST_POSTS and variance > 0:
            share = sarcastic[key] / posts
            ranked.append(Token(*key, posts, share, (share - usual) / sqrt(variance)))
    return sorted(ranked, key=lambda token: (-abs(token.z), token.token))
