"""Which posts give a fair score of a run: those that it does not know, and that stand for their feed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sarcasm_pipeline.core.benchmarks import BENCHMARKS, convention_of
from sarcasm_pipeline.core.duplicates import Duplicates, Overlap
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import NO_LABEL, Post
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.validation import OPTIMISTIC
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.examples import split_rows


@dataclass(frozen=True)
class HeldOut:
    rows: np.ndarray  # Of the cache: the posts to score
    seen: int  # How many posts a run knows
    left_out: dict[str, int]  # How many are not among `rows`: as "seen", and of the others as "picked"
    repeated_texts: int  # Of `rows`, how many have the text of a known post without being its copy
    warnings: list[str]


def held_out(runs: Sequence[Run], cache: Cache, split: str | None) -> HeldOut:
    """Of a split, or of all labelled posts. It is the same for all `runs`, so that their scores compare.

    A run knows its training posts, its validation posts unless those are asked for, and the families of both. A
    benchmark's published split stays whole, as in the papers. So does a run's own training split, if asked for by name.
    """
    posts = cache.dataset.posts
    labelled = np.flatnonzero([post.label != NO_LABEL for post in posts])
    rows = split_rows(cache, split) if split else labelled
    whole = bool(split) and convention_of(cache.dataset.name, (post.words() for post in posts)) in BENCHMARKS
    # A family's other members may lie in any split.
    searched = rows if whole else labelled
    candidates, asked = [posts[row] for row in searched.tolist()], np.isin(searched, rows)
    found, warnings = _overlap(runs, cache, candidates, with_valid=split != "valid")
    known = found.copies
    if not whole and found.relatives.any():
        family = Duplicates(candidates).family
        known = np.isin(family, family[found.relatives])
    seen = known[asked]
    if split == "train" and seen.all():
        whole = True
        warnings.append("The model was trained on these posts, so its scores show how well it fits them, and no more.")
    picked = np.array([posts[row].picked for row in rows.tolist()], dtype=bool)
    unfair = {} if whole else {"seen": seen, "picked": picked & ~seen}
    kept = np.ones(len(rows), dtype=bool) if whole else ~(seen | picked)
    left_out = {reason: int(of.sum()) for reason, of in unfair.items() if of.any()}
    if not kept.any():
        raise _nothing_to_score(left_out, f"{len(rows):,} {split or 'labelled'} posts of {cache.path}")
    if split == "valid" and _validated_on(runs, [posts[row] for row in rows[kept]]):
        warnings.append(OPTIMISTIC)
    return HeldOut(rows[kept], int(seen.sum()), left_out, int((found.texts & ~known)[asked][kept].sum()), warnings)


def _overlap(runs: Sequence[Run], cache: Cache, posts: Sequence[Post], with_valid: bool) -> tuple[Overlap, list[str]]:
    """Of `posts` with those that any of `runs` has learnt from, and a warning where that cannot be told."""
    masks, warnings, checked = np.zeros((3, len(posts)), dtype=bool), [], set()
    for run in runs:
        record, seen = run.record(), run.seen()
        if record.forgot_posts:
            whose = run.path.resolve().name if record.packed else f"The model that {run.path} was adapted from"
            warnings.append(
                f"{whose} keeps no record of its posts, so sarc cannot tell whether it learnt from these. "
                "If they are from a dataset that its card names, these scores may be too high."
            )
        # The heads of a study mostly share their posts.
        if (key := (record.posts_digest, seen.train.tobytes(), record.text_convention)) not in checked:
            checked.add(key)
            seen = run.seen(cache)
            masks |= seen.overlap(posts, View.TEXT.under(record.text_convention), with_valid)
            if (lost := len(seen.incomplete)) and not record.forgot_posts:
                warnings.append(
                    f"{run.path} knows {lost:,} of its posts only word for word, and they are not at hand, so a repost "
                    "of one may pass unnoticed. Train it again to have them checked."
                )
    return Overlap(*masks), warnings


def _validated_on(runs: Sequence[Run], posts: Sequence[Post]) -> bool:
    marks = [post.mark() for post in posts]
    return any(np.isin(marks, run.seen().valid).any() for run in runs)


def _nothing_to_score(left_out: dict[str, int], which: str) -> InputError:
    reasons = {
        "seen": "the model has learnt from {:,}, or from posts of their families",
        "picked": "{:,} were picked in `sarc label`, and do not stand for the feed",
    }
    return InputError(
        f"None of the {which} can give a fair score: {'; '.join(reasons[of].format(n) for of, n in left_out.items())}. "
        "Score other posts, or label new ones with `sarc label --random-share 1`."
    )
