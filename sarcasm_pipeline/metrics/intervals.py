"""How far a score or a share on these posts may lie from that on all posts of their kind."""

from typing import NamedTuple

import numpy as np

from sarcasm_pipeline.metrics import Z, from_counts, outcomes, ranking, share_below, wilson_interval

FEWEST_OF_A_CLASS = 30
FEWEST_FOR_A_SHARE = 20  # Posts drawn at random
_MOST_UNLABELLED = 0.1  # With less of a feed unlabelled, its share needs no sample.
_DRAWS = 10_000
# A few posts say little about a variance, so it is drawn towards that of a model, which counts as so many posts.
_AUC_PRIOR, _AP_PRIOR = 4, 12
_LEAST_SCALE = 0.9
_LUCK = 0.25  # In posts

Interval = tuple[float, float]


def intervals(labels: np.ndarray, flagged: np.ndarray, scores: np.ndarray) -> dict[str, Interval | None]:
    """The 95% interval of each metric of `measure_verdicts`, or None where these posts say nothing about it.

    Resampling the posts would not do: if three of three sarcastic posts are found, every resample finds them all.
    """
    counts = outcomes(labels, flagged).sum(0)
    tn, fp, fn, tp = counts.astype(int).tolist()
    both = bool(tp + fn and tn + fp)

    def share(hits: int, misses: int) -> Interval | None:
        return wilson_interval(hits, hits + misses) if hits + misses else None

    overlap = share(tp, fp + fn)  # F1 rises with this share, and depends on nothing else.
    return {
        "accuracy": share(tp + tn, fp + fn),
        "precision": share(tp, fp),
        "recall": share(tp, fn),
        "f1": overlap and (2 * overlap[0] / (1 + overlap[0]), 2 * overlap[1] / (1 + overlap[1])),
        "macro_f1": _macro_f1(counts) if both else None,
        "average_precision": _average_precision(labels, scores) if both else None,
        "auc": _auc(labels, scores) if both else None,
    }


def few_posts_warnings(sarcastic: int, posts: int, split: str) -> list[str]:
    if min(sarcastic, posts - sarcastic) >= FEWEST_OF_A_CLASS:
        return []
    return [
        f"These scores rest on only {sarcastic:,} sarcastic and {posts - sarcastic:,} other {split} posts, which is "
        f"too few to trust them. Go by the intervals, and label at least {FEWEST_OF_A_CLASS} of each class."
    ]


def _macro_f1(counts: np.ndarray) -> Interval:
    """Jeffreys' interval: the four outcomes' shares are drawn as if half a post more had each."""
    drawn = from_counts(np.random.default_rng(0).dirichlet(counts + 0.5, _DRAWS) * 1e12)["macro_f1"]
    (low, high), value = np.percentile(drawn, [2.5, 97.5]), from_counts(counts)["macro_f1"]
    return float(min(low, value)), float(max(high, value))


def _auc(labels: np.ndarray, scores: np.ndarray) -> Interval:
    """Newcombe's (2006) score interval, scaled to DeLong's variance as far as there are posts to show that."""
    sarcastic, other = scores[labels == 1], scores[labels == 0]
    places = share_below(sarcastic, other), share_below(other, sarcastic)
    value, pairs = float(places[0].mean()), len(sarcastic) * len(other)

    def of_a_post(auc: np.ndarray | float) -> np.ndarray | float:
        return auc * (1 - auc) * ((1 - auc) / (2 - auc) + auc / (1 + auc)) / 2

    candidates = np.append(np.linspace(0, 1, 10_001), value)
    variance = candidates * (1 - candidates) / pairs
    for own in places:
        shown = len(own) * own.var() / of_a_post(value) if 0 < value < 1 else len(own) - 1
        scale = (_AUC_PRIOR + shown) / (_AUC_PRIOR + len(own) - 1)
        variance += max(scale, _LEAST_SCALE) * of_a_post(candidates) * (1 / len(own) - 1 / pairs)
    plausible = candidates[(candidates - value) ** 2 <= Z**2 * variance]
    return float(plausible.min()), float(plausible.max())


def _average_precision(labels: np.ndarray, scores: np.ndarray) -> Interval:
    """Wilson's interval, for as many trials as would give the variance that each post's influence shows."""
    _, reached, found = ranking(labels, scores)
    sarcastic, other = np.diff(found, prepend=0), np.diff(reached - found, prepend=0)
    precision, count = found / reached, float(found[-1])
    value = min(1.0, float(sarcastic @ precision) / count)
    raised, lowered = (np.cumsum((sarcastic * part / reached)[::-1])[::-1] for part in (1 - precision, precision))
    spread = float(sarcastic @ (precision - value + raised) ** 2 + other @ lowered**2)
    usual = 1 - value**2 / 5  # Of a share's variance, in simulation: a high average precision varies less.
    shown = spread / (value * (1 - value)) if value < 1 - 1e-9 else usual * count
    trials = count * (_AP_PRIOR + count) / (usual * _AP_PRIOR + shown)
    # One lucky post near the top lifts a low average precision by much, so the lower end leaves room for that.
    luck = min(value, _LUCK * (1 - value) / count)
    return wilson_interval((value - luck) * trials, trials)[0], max(value, wilson_interval(value * trials, trials)[1])


# How much of a feed is sarcastic, by its labels


class Count(NamedTuple):
    posts: int
    sarcastic: float


class Share(NamedTuple):
    value: float
    low: float  # With `high`, the 95% interval
    high: float
    clipped: bool = False  # The labels rule out the sample's own share, and `value` is the nearest that they allow.

    def in_words(self) -> str:
        if self.low == self.high:
            return f"{self.value:.1%}"
        bound = "" if not self.clipped else "at least " if self.value == self.low else "at most "
        return f"{bound}{self.value:.1%} (95% interval: {self.low:.1%} to {self.high:.1%})"


def count_labels(originals: np.ndarray, labels: np.ndarray, random: np.ndarray) -> tuple[Count, Count]:
    """Of all these labelled posts, and of those drawn at `random`.

    Copies have the same number in `originals`. They count once, and as sarcastic if any of them is.
    """

    def count(among: np.ndarray) -> Count:
        distinct = np.unique(among)
        return Count(len(distinct), int(np.isin(distinct, originals[labels == 1]).sum()))

    return count(originals), count(originals[random])


def true_share(posts: int, labelled: Count, random: Count) -> Share | None:
    """Of a feed's `posts`. `labelled` counts all labels, those of the `random` sample too. None if they say too little.

    Picked posts are no fair sample, and nor are those that the picking left. So the random ones give the estimate,
    and the others bound it: the share lies between that with no unlabelled post sarcastic, and that with all.
    """
    if not labelled.posts:
        return None
    least, most = labelled.sarcastic / posts, (labelled.sarcastic + posts - labelled.posts) / posts
    if random.posts < FEWEST_FOR_A_SHARE or least == most:
        return Share(labelled.sarcastic / labelled.posts, least, most) if most - least <= _MOST_UNLABELLED else None
    share = random.sarcastic / random.posts
    trials = random.posts * (posts - 1) / (posts - random.posts)  # A sample that is much of the feed says more.
    hits, misses = share * trials + 0.5, (1 - share) * trials + 0.5
    value = min(max(share, least), most)
    low, high = _lower_end(hits, misses, most), 1 - _lower_end(misses, hits, 1 - least)
    return Share(value, max(least, min(low, value)), min(most, max(high, value)), clipped=value != share)


def _lower_end(hits: float, misses: float, most: float) -> float:
    """Of Jeffreys' interval for a share that cannot pass `most`. To cut one there could leave it no width."""
    from scipy.special import betainc, betaincinv  # Scoring new posts must not wait for this import.

    return float(betaincinv(hits, misses, 0.025 * betainc(hits, misses, most)))
