"""Posts that repeat across splits, exactly or nearly, and copies whose labels disagree."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from sarcasm_pipeline.core.duplicates import Duplicates
from sarcasm_pipeline.core.posts import NO_LABEL, SPLITS, Post
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.store.features import StreamReader
from sarcasm_pipeline.store.index import Cache

NEAR = 0.95  # The cosine of centred features from which two are near duplicates
MOST_COMPARED = 5000  # Of a held-out split, for near duplicates
_PAIRS = (("valid", "train"), ("test", "train"), ("test", "valid"))
_AT_ONCE = 4096
_EXAMPLES = 20


@dataclass(frozen=True)
class Repeats:
    """Posts of `split` with a copy in `also_in`."""

    what: str
    near: bool
    split: str
    also_in: str
    compared: int
    posts: int
    other_label: int
    found: bool
    examples: list[tuple[str, str]]  # Pairs of ids
    ids: list[str]


@dataclass(frozen=True)
class Conflicts:
    """Groups of copies, in any splits, that have both labels."""

    what: str
    groups: int
    posts: int
    examples: list[list[str]]
    ids: list[str]


def find_duplicates(posts: Sequence[Post], duplicates: Duplicates) -> tuple[list[Repeats], list[Conflicts]]:
    """Among the labelled `posts`. An unlabelled one may still tie two of them into a family."""
    repeats, conflicts = [], []
    keys = {"post": duplicates.original.tolist(), **_parts(duplicates, posts), "family": duplicates.family.tolist()}
    for what, of in keys.items():
        copies = defaultdict(list)
        for post, key in zip(posts, of, strict=True):
            if key is not None and post.label != NO_LABEL:
                copies[key].append(post)
        if not copies:
            continue
        groups = [group for group in copies.values() if len(group) > 1]
        for split, also_in in _PAIRS:
            pairs = [pair for group in groups for pair in _pairs(group, split, also_in)]
            repeats.append(_repeats(what, False, split, also_in, [p for p in posts if p.split == split], pairs))
        mixed = [[post.id for post in group] for group in groups if len({post.label for post in group}) > 1]
        ids, examples = [id for group in mixed for id in group], [group[:10] for group in mixed[:_EXAMPLES]]
        conflicts += [Conflicts(what, len(mixed), len(ids), examples, ids)] * (what != "family")
    return repeats, conflicts


def near_duplicates(cache: Cache, duplicates: Duplicates) -> Iterator[Repeats]:
    """By the first encoder of texts, and of pictures. The same text or picture is not counted again."""
    parts = _parts(duplicates, cache.dataset.posts)
    for view, what in ((View.TEXT, "text"), (View.PIXELS, "picture")):
        if stream := next((one for one in cache.streams if one.view == view and one.fingerprint.plainly_pooled), None):
            yield from _near(cache, stream, what, parts[what])


def _parts(duplicates: Duplicates, posts: Sequence[Post]) -> dict[str, Sequence[Hashable]]:
    """For each post, what it shares with those that have the same text, and the same pictures. None if it has none."""
    return {
        "text": [text or None for text in duplicates.texts],
        "picture": [of if post.picture_key else None for post, of in zip(posts, duplicates.pictures, strict=True)],
    }


def _pairs(copies: Sequence[Post], split: str, also_in: str) -> list[tuple[Post, Post]]:
    """Each copy in `split`, beside one in `also_in` that has the commoner label there."""
    others = sorted((post for post in copies if post.split == also_in), key=lambda post: post.label)
    return [(post, others[len(others) // 2]) for post in copies if others and post.split == split]


def _near(cache: Cache, stream: Stream, what: str, parts: Sequence[Hashable]) -> Iterator[Repeats]:
    reader, posts, random = StreamReader(cache, stream), cache.dataset.posts, np.random.default_rng(0)
    rows = {split: np.array(cache.dataset.rows(split), dtype=int) for split in SPLITS}
    rows = {split: of[reader.lengths[of] > 0] for split, of in rows.items()}
    if not len(rows["train"]):
        return
    # Raw features all point much the same way.
    centre = reader.read(random.permutation(rows["train"])[:MOST_COMPARED]).mean(0, dtype=np.float32)

    def directions(some: np.ndarray) -> np.ndarray:
        values = reader.read(some) - centre
        return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-12)

    for split, also_in in _PAIRS:
        asked = np.sort(random.permutation(rows[split])[:MOST_COMPARED])
        queries, best, nearest = directions(asked), np.full(len(asked), -1.0), np.zeros(len(asked), dtype=int)
        for start in range(0, len(rows[also_in]), _AT_ONCE):
            cosines = queries @ directions(block := rows[also_in][start : start + _AT_ONCE]).T
            highest = cosines.max(1)
            nearest = np.where(highest > best, block[cosines.argmax(1)], nearest)
            best = np.maximum(best, highest)
        known = {parts[row] for row in rows[also_in]}
        close = zip(asked[best >= NEAR], nearest[best >= NEAR], strict=True)
        pairs = [(posts[row], posts[other]) for row, other in close if parts[row] not in known]
        yield _repeats(what, True, split, also_in, [posts[row] for row in asked], pairs)


def _repeats(
    what: str, near: bool, split: str, also_in: str, compared: Sequence[Post], pairs: Sequence[tuple[Post, Post]]
) -> Repeats:
    """A copy or a relative is a leak. Any other likeness is one if it is common and gives the label away."""
    same, found = sum(post.label == other.label for post, other in pairs), bool(pairs)
    if pairs and what not in ("post", "family"):
        share = float(np.mean([post.label for post in compared]))
        telling = binomtest(same, len(pairs), share**2 + (1 - share) ** 2, "greater").pvalue < 0.01
        found = bool(telling) and len(pairs) >= 0.01 * len(compared)
    examples = [(post.id, other.id) for post, other in pairs[:_EXAMPLES]]
    ids = [post.id for post, _ in pairs]
    return Repeats(what, near, split, also_in, len(compared), len(pairs), len(pairs) - same, found, examples, ids)
