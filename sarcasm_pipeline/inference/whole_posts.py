"""What the ready model reads of a post beyond one short text.

A long text is read in passages, since one sarcastic sentence drowns among many sincere ones. The marks by which authors
say that they are sarcastic count. And a second run sees whether the words clash with the scene in the picture.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex

from sarcasm_pipeline.core.cleaning import clean
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.metrics import log_odds

LONG_FROM = 40  # Words. A text with fewer is read in one piece.
MOST_CHARACTERS = 20_000
_FEWEST_WORDS, _MOST_WORDS = 7, 45
_SENTENCE_END = regex.compile(r"(?<=[.!?][\"')]*)(?<!\b(?:Mrs?|Ms|Dr|St|vs|e\.g|i\.e|[A-Z])\.) (?!\p{Ll}*\.\.)")

# A post that carries one is sarcastic unless it only speaks of the mark. This is a choice, not a measurement.
MARKED_PROBABILITY = 0.95
_NAMED = r"(?<!\b(?:the|an?|your|no|that|use|need|add|without|dir|rmdir|rd|del|xcopy|shutdown|findstr) )"
STATED_MARK = regex.compile(
    rf"(?<![^\s.!?…])(?:{_NAMED}[/\\](?:[sS]|sarc|sarcasm)|\(sarcasm\))(?=[.!)]*(?:\s*$|\s+[^\s/a-z])|[.!]\s)"
    rf"|(?i:{_NAMED}(?:</(?:s|sarc|sarcasm)>|#sarcas(?:m|tic)\w*|(?<!\S)/s$)|#not(?=(?:\W|#\w+)*$))"
)
_WORDS = regex.compile(r"(?<![\w@#/])[A-Za-z']*[a-z][A-Z][A-Za-z']*(?: [A-Za-z']+)*(?![\w/])")

CLASH = "the words clash with the picture"


class Score(NamedTuple):
    """What an ensemble's runs make of a whole post, or of one passage."""

    uncorrected: float  # Their mean probability, before any that corrects passages has done so
    probabilities: np.ndarray  # Each one's own
    trusts: np.ndarray  # By how much the uncorrected log-odds count in each one's

    def corrected(self, of_passages: float) -> float:
        """The mean probability of this whole post, if its passages give that uncorrected one.

        A correction is linear, and was fitted on the features of the whole post. So each run's log-odds move by its
        trust, times what reading passages has changed.
        """
        moved = log_odds(self.probabilities) + self.trusts * (log_odds(of_passages) - log_odds(self.uncorrected))
        return float(np.mean(1 / (1 + np.exp(-moved))))


def texts_of(post: Post) -> list[str]:
    """Its text and the words in its pictures, cleaned."""
    return [clean(post.words(view)) for view in (View.TEXT, View.OCR)]


def is_long(texts: Sequence[str]) -> bool:
    """By their words. So is a post that is past its encoder's token limit."""
    return sum(len(text.split()) for text in texts) >= LONG_FROM


def passages_of(text: str) -> list[str]:
    """The sentences of a cleaned text. A short one, such as "Great.", says little alone, and joins its neighbour."""
    groups: list[list[str]] = []
    for sentence in _SENTENCE_END.split(text[:MOST_CHARACTERS]):
        words = sentence.split()
        if groups and min(len(words), len(groups[-1])) < _FEWEST_WORDS and len(groups[-1] + words) <= _MOST_WORDS:
            groups[-1] += words
        else:
            groups.append(words)
    return list(dict.fromkeys(" ".join(piece) for words in groups for piece in _pieces(words) if piece))


def _pieces(words: list[str]) -> list[list[str]]:
    """A text without full stops is read through windows that overlap by half."""
    if len(words) <= _MOST_WORDS:
        return [words]
    step = _MOST_WORDS // 3
    return [words[start : start + 2 * step] for start in range(0, len(words) - step, step)]


def pooled(probabilities: Sequence[float]) -> float:
    """The probability of the mean odds: one clear passage carries the post, and more sincere ones never raise it."""
    if len(probabilities) == 1:
        return probabilities[0]
    clipped = np.clip(probabilities, 1e-12, 1 - 1e-12)
    odds = math.fsum(clipped / (1 - clipped)) / len(clipped)
    return odds / (1 + odds)


def own_mark(text: str) -> str | None:
    """The mark as it stands in a cleaned text: `/s`, a hashtag such as `#sarcasm`, or words in alternating case."""
    stated = STATED_MARK.search(text)
    return stated[0] if stated else next(iter(mocking_words(text)), None)


def mocking_words(text: str) -> list[str]:
    """Runs of words whose case changes at most letters. `iPhone` and `getElementById` change it too seldom."""
    runs = []
    for found in _WORDS.finditer(text):
        run: list[str] = []
        for word in [*found[0].split(), "ends"]:
            letters = word.replace("'", "")
            changes = sum(one.isupper() != other.isupper() for one, other in pairwise(letters))
            if changes >= 0.6 * (len(letters) - 1) and not (len(letters) > 2 and letters.istitle()):
                run.append(word)
                continue
            rises = [len(regex.findall("[a-z][A-Z]", one)) for one in run]
            if sum(rises) >= 3 and max(rises) >= 2:
                runs.append(" ".join(run))
            run = []
    return runs


def scene_post(post: Post) -> Post:
    """What the scene run is given. Where there is no caption, the words in the picture are one, as in a meme."""
    return Post(text=post.words() or post.ocr, pictures=post.pictures)


def clash_probability(clash: float, clash_threshold: float, threshold: float) -> float:
    """The least probability of a post, on the scale of a text model whose own `threshold` this is.

    The clash's odds are scaled so that the two thresholds meet. Below its threshold a clash counts for nothing.
    """
    if clash < clash_threshold:
        return 0.0
    scaled = clash * threshold / clash_threshold
    return max(threshold, scaled / (scaled + (1 - clash) * (1 - threshold) / (1 - clash_threshold)))
