"""Topic or sarcasm? Within a group, a sarcastic post and a sincere one share their topic, so only sarcasm is left."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.metrics import share_below, wilson_interval
from sarcasm_pipeline.runs.audits import FEWEST_GROUPS, Finding

_NEAR_CHANCE = 0.6


@dataclass(frozen=True)
class Pairs:
    """How often a group's sarcastic post outscores its sincere one. Each group counts once, and a tie half."""

    groups: int
    right: float
    low: float
    high: float


def mixed_groups(posts: Sequence[Post], rows: np.ndarray) -> list[list[int]]:
    """Of `rows`, those of each group that has both labels."""
    groups = defaultdict(list)
    for row in rows.tolist():
        groups[posts[row].group].append(row)
    return [group for name, group in groups.items() if name and len({posts[row].label for row in group}) > 1]


def judge_groups(groups: Sequence[Sequence[Post]], probabilities: np.ndarray) -> tuple[Pairs, list[Finding]]:
    """`probabilities` are of the posts of all `groups`, in their order."""
    shares, outscored = [], []
    for group, scores in zip(groups, np.split(probabilities, np.cumsum([*map(len, groups)])[:-1]), strict=True):
        sarcastic = np.array([post.label == 1 for post in group])
        beaten = share_below(scores[sarcastic], scores[~sarcastic])
        shares.append(float(beaten.mean()))
        outscored += [post.id for post, won in zip([p for p in group if p.label], beaten, strict=True) if won < 1]
    pairs = Pairs(len(groups), sum(shares) / len(groups), *wilson_interval(sum(shares), len(groups)))
    if pairs.groups < FEWEST_GROUPS or (pairs.right >= _NEAR_CHANCE and pairs.low > 0.5):
        return pairs, []
    finding = Finding(
        "topic or sarcasm",
        f"It may read topics, not sarcasm: in {pairs.groups:,} groups, the sarcastic post outscores the sincere one "
        f"{pairs.right:.1%} of the time (95% interval: {pairs.low:.1%} to {pairs.high:.1%}), and chance is 50%.",
        "Train with sincere posts on the same topics as the sarcastic ones, such as rephrasings, or on several "
        "corpora: give `sarc train` more than one --cache.",
        "Sarcastic posts that score no higher than a sincere one of their group",
        outscored,
    )
    return pairs, [finding]
