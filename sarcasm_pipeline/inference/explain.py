"""Why a post got its score: take a part away, and see how far the score moves."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from PIL import Image, ImageStat
from scipy.special import logit

from sarcasm_pipeline.core.streams import GRID
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.live import Prepared
from sarcasm_pipeline.inference.ensemble import Ensemble, NewPost

MOST_WORDS = 77  # No encoder reads further.
_LARGEST_SIDE = 1024


def explain(ensemble: Ensemble, post: NewPost) -> dict[str, Any]:
    """Each effect is the post's log-odds minus those without the part: above 0, the part speaks for sarcasm."""

    def instead(view: View, value: str | Image.Image | None) -> Prepared:
        kept = {slot: given for slot, given in post.prepared.items() if slot[1] != view}
        return kept | ensemble.encoders.prepare(view, value)

    variants: dict[tuple[str, Any], Prepared] = {("whole", None): post.prepared}
    for side in dict.fromkeys(View(view).side for view in post.views):
        variants["side", side] = {slot: given for slot, given in post.prepared.items() if View(slot[1]).side != side}
    words: dict[str, list[str]] = {view: post.views[view].split() for view in ("text", "tags") if view in post.views}
    for view, of_view in words.items():
        for number in range(min(len(of_view), MOST_WORDS)):
            variants[view, number] = instead(view, " ".join(of_view[:number] + of_view[number + 1 :]))
    if picture := post.views.get("pixels"):
        if max(picture.size) > _LARGEST_SIDE:  # Regions are compared with this smaller copy, whole.
            picture = picture.copy()
            picture.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
            variants["smaller", None] = instead("pixels", picture)
        variants |= {("region", cell): instead("pixels", covered) for cell, covered in _covered(picture)}

    scored = ensemble.score(list(variants.values()))
    odds = dict(zip(variants, logit(scored.probabilities.clip(1e-15, 1 - 1e-15)).tolist(), strict=True))
    whole = odds["whole", None]

    def effects(kind: str, base: float = whole) -> dict[Any, float]:
        return {part: base - value for (of, part), value in odds.items() if of == kind}

    def word_effects(view: View) -> list[dict[str, Any]]:
        return [{"word": words[view][number], "effect": effect} for number, effect in effects(view).items()]

    regions = list(effects("region", odds.get(("smaller", None), whole)).values())
    return {
        **ensemble.verdict(scored, 0, post.notes),
        "threshold": ensemble.threshold,
        "gates": _gates(scored.extras),
        "sides": effects("side"),
        "words": word_effects("text"),
        "tags": word_effects("tags"),
        "regions": np.reshape(regions, (-1, GRID)).tolist(),
    }


def _covered(picture: Image.Image) -> Iterator[tuple[tuple[int, int], Image.Image]]:
    """The picture with each cell of the grid in turn, row by row, painted in the picture's mean colour."""
    colour = tuple(map(round, ImageStat.Stat(picture).mean))
    xs, ys = ([round(size * step / GRID) for step in range(GRID + 1)] for size in picture.size)
    for row, column in product(range(GRID), repeat=2):
        covered = picture.copy()
        covered.paste(colour, (xs[column], ys[row], xs[column + 1], ys[row + 1]))
        yield (row, column), covered


def _gates(extras: list[dict[str, np.ndarray]]) -> dict[str, float]:
    """The whole post's gate weights, summed by type of expert, as a mean over the runs that have a gate."""
    gated = [of_run for of_run in extras if any(name.startswith("gate/") for name in of_run)]
    weights: dict[str, float] = defaultdict(float)
    for name, values in (item for of_run in gated for item in of_run.items() if item[0].startswith("gate/")):
        weights[name.removeprefix("gate/").rstrip("_0123456789")] += float(values[0]) / len(gated)
    return dict(weights)
