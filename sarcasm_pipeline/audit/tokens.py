"""The words, hashtags and emoji that predict the label most."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import regex

from sarcasm_pipeline.core.cues import cues_of, is_hashtag, strip_cues
from sarcasm_pipeline.core.posts import Post

KINDS = ("word", "hashtag", "emoji")
_FEWEST_POSTS = 5
_WORD = regex.compile(r"<\w+>|@?\w+")


@dataclass(frozen=True)
class Token:
    token: str
    kind: str
    posts: int
    sarcastic: float  # The share of those posts
    z: float  # How far that lies above the share among all posts, in standard errors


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
