"""Why a post got its score: take a part away, and see how far the score moves."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageStat

from sarcasm_pipeline.core.cleaning import clean
from sarcasm_pipeline.core.files import atomic
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.streams import GRID
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import printable
from sarcasm_pipeline.data.pictures import decoded
from sarcasm_pipeline.encoders.encoder import Prepared
from sarcasm_pipeline.encoders.engine import Arrays
from sarcasm_pipeline.inference.ensemble import Ensemble
from sarcasm_pipeline.inference.whole_posts import CLASH, scene_post
from sarcasm_pipeline.metrics import log_odds

MOST_WORDS = 77  # No encoder reads further.
MOST_PICTURES = 4  # Of a post, whose regions are explained
# Parts are taken away from a copy of at most this size, and compared with that copy, whole.
_MOST_CHARACTERS = 2000
_LARGEST_SIDE = 1024
_WORDS_SHOWN = 15  # In a drawing
_LEAST_REACH = 0.25  # Of the longest bar. A region is one of many, so it gets its full colour sooner.

# A part of the post, by its kind and its number or name → the post without it. The part None gives the whole.
Variants = dict[tuple[object, object], Prepared]


def explain(ensemble: Ensemble, post: Post) -> dict[str, Any]:
    """Each effect is the post's log-odds minus those without the part: above 0, the part speaks for sarcasm.

    Of a post that was read in passages, the one that decided is explained. A post without a verdict has no effects.
    Where a clash with the picture gave the score, that clash is explained.
    """
    prepared = ensemble.prepare(post)
    prediction = {**ensemble.predict([prepared])[0], "threshold": ensemble.threshold}
    if not prepared.readings:
        return prediction | {"gates": {}, "sides": {}, "words": [], "ocr_words": [], "tags": [], "regions": []}
    post, passage = replace(post, ocr=prepared.ocr), prediction.get("passage")
    if prepared.scene and CLASH in prediction["notes"]:
        (unseen,) = ensemble.predict([replace(prepared, scene=None)])
        gain = float(log_odds(prediction["probability"]) - log_odds(unseen["probability"]))
        effects = _effects(ensemble.scene(), prepared.scene.readings[0][None], scene_post(post), gain)
        in_picture = {} if post.words() else {"words": [], "ocr_words": effects["words"]}
        return prediction | effects | in_picture | {"sides": {"image": gain}}
    whole = next(passages[passage] for passages in prepared.readings if passage in passages)
    return prediction | _effects(ensemble, whole, replace(post, text=passage, ocr="") if passage else post)


def _effects(ensemble: Ensemble, whole: Prepared, post: Post, most: float = np.inf) -> dict[str, Any]:
    """No part is given more than `most`: without a clash, a post still has the score of its words."""
    variants: Variants = {("side", None): whole}
    texts = {view.field: ensemble.words(post, view) for view in (View.TEXT, View.TAGS, View.OCR)}
    if ensemble.cleans_text:  # Taking half of a tag or a link away would leave the rest to be read as words.
        texts["text"] = clean(texts["text"])
    variants |= _without_sides(ensemble, whole, Post(text=texts["text"], ocr=texts["ocr"]))
    short = Post(**{field: text[:_MOST_CHARACTERS] for field, text in texts.items()})  # type: ignore[arg-type]
    words = {field: getattr(short, field).split() for field in texts}
    for field in texts:
        variants |= _without_words(ensemble, whole, short, field)
    pictures = islice(decoded(post.pictures), MOST_PICTURES if View.PIXELS in ensemble.views else 0)
    for number, picture in enumerate(pictures):
        variants |= _without_regions(ensemble, whole, number, picture)

    probabilities, outputs = ensemble.score(list(variants.values()))
    odds = dict(zip(variants, log_odds(probabilities).tolist(), strict=True))

    def effects(kind: object) -> dict[Any, float]:
        parts = (part for of, part in odds if of == kind and part is not None)
        return {part: min(odds[kind, None] - odds[kind, part], most) for part in parts}

    def word_effects(field: str) -> list[dict[str, Any]]:
        return [{"word": words[field][number], "effect": effect} for number, effect in effects(field).items()]

    grids = [
        np.reshape([*cells.values()], (GRID, GRID)).tolist() for cells in map(effects, range(MOST_PICTURES)) if cells
    ]
    return {
        "gates": _gates(outputs),
        "sides": effects("side"),
        "words": word_effects("text"),
        "ocr_words": word_effects("ocr"),
        "tags": word_effects("tags"),
        "regions": grids,
    }


def _side(view: View) -> str:
    return view.value if view == View.CONTEXT else view.side


def _rewritten(ensemble: Ensemble, prepared: Prepared, views: list[View], post: Post) -> Prepared:
    """With the words of `post`, which are in the runs' convention already, in each of `views`."""
    kept = {slot: inputs for slot, inputs in prepared.items() if slot[1] not in views}
    return kept | {slot: of for view in views for slot, of in ensemble.encoders.prepare(view, post.words(view)).items()}


def _without_sides(ensemble: Ensemble, whole: Prepared, post: Post) -> Variants:
    """A view that joins the text and the picture's words tells about both sides, and keeps the other one's."""
    joining = [view for view in ensemble.views if view.joins_ocr]
    sides = [_side(view) for _, view in whole if not view.joins_ocr]
    halves = {side: field for side, field in (("text", "text"), ("image", "ocr")) if joining and getattr(post, field)}
    variants: Variants = {}
    for side in dict.fromkeys([*halves, *sides]):
        rest: Prepared = {slot: of for slot, of in whole.items() if slot[1].joins_ocr or _side(slot[1]) != side}
        if side in halves:
            rest = _rewritten(ensemble, rest, joining, _with(post, halves[side], ""))
        variants["side", side] = rest
    return variants


def _without_words(ensemble: Ensemble, whole: Prepared, post: Post, field: str) -> Variants:
    views = [view for view in ensemble.views if view.field == field or (field == "ocr" and view.reads_ocr)]
    words = getattr(post, field).split() if views else []
    texts: dict[int | None, list[str]] = {None: words} if words else {}
    texts |= {number: words[:number] + words[number + 1 :] for number in range(min(len(words), MOST_WORDS))}
    return {
        (field, n): _rewritten(ensemble, whole, views, _with(post, field, " ".join(kept))) for n, kept in texts.items()
    }


def _with(post: Post, field: str, text: Any) -> Post:
    return replace(post, **{field: text})


def _without_regions(ensemble: Ensemble, whole: Prepared, number: int, picture: Image.Image) -> Variants:
    def instead(changed: Image.Image) -> Prepared:
        own = ensemble.encoders.prepare(View.PIXELS, [changed])
        return {**whole, **{slot: [*whole[slot][:number], *own[slot], *whole[slot][number + 1 :]] for slot in own}}

    large = max(picture.size) > _LARGEST_SIDE
    picture.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    cells: Variants = {(number, cell): instead(covered) for cell, covered in _covered(picture)}
    return {(number, None): instead(picture) if large else whole, **cells}


def _covered(picture: Image.Image) -> Iterator[tuple[tuple[int, int], Image.Image]]:
    """The picture with each cell of the grid in turn, row by row, painted in the picture's mean colour."""
    colour = tuple(map(round, ImageStat.Stat(picture).mean))
    xs, ys = ([round(size * step / GRID) for step in range(GRID + 1)] for size in picture.size)
    for row, column in product(range(GRID), repeat=2):
        covered = picture.copy()
        covered.paste(colour, (xs[column], ys[row], xs[column + 1], ys[row + 1]))
        yield (row, column), covered


def _gates(outputs: list[Arrays]) -> dict[str, float]:
    """The whole post's gate weights, summed by type of expert, as a mean over the runs that have a gate."""
    gated = [of_run for of_run in outputs if any(name.startswith("gate/") for name in of_run)]
    weights: dict[str, float] = defaultdict(float)
    for name, values in (item for of_run in gated for item in of_run.items() if item[0].startswith("gate/")):
        weights[name.removeprefix("gate/").rstrip("_0123456789")] += float(values[0]) / len(gated)
    return dict(weights)


def verdict_in_words(explanation: dict[str, Any]) -> str:
    if explanation["probability"] is None:
        return f"No verdict ({'; '.join(explanation['notes'])})"
    figures = f"probability {explanation['probability']:.3f}, threshold {explanation['threshold']:.3g}"
    return f"{'Sarcastic' if explanation['label'] else 'Not sarcastic'} ({'; '.join([figures, *explanation['notes']])})"


def draw_explanation(explanation: dict[str, Any], pictures: Iterable[Image.Image], out: Path) -> None:
    """The sides and the strongest words as bars and, for each picture, its regions as a heat map."""
    import matplotlib as mpl  # Importing it takes longer than explaining.
    from matplotlib.figure import Figure

    kinds = {"words": "", "tags": "tag: ", "ocr_words": "picture: "}
    words = [{**one, "word": start + one["word"]} for key, start in kinds.items() for one in explanation[key]]
    words = sorted(words, key=lambda word: -abs(word["effect"]))[:_WORDS_SHOWN]
    # The sides set the scale, so that words and regions that hardly matter look so.
    words = [
        *({"word": f"the whole {side}", "effect": effect} for side, effect in explanation["sides"].items()),
        *words,
    ]
    grids = explanation["regions"]
    effects = [word["effect"] for word in words]
    reach = np.abs(grids).max(initial=max([1e-9, *map(abs, effects)]) * _LEAST_REACH)
    colours = mpl.colormaps["RdBu_r"]
    with mpl.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # An emoji that the font lacks is drawn as a box.
        figure = Figure(figsize=(5 * (1 + len(grids)), 4.6), layout="constrained")
        panels = iter(figure.subplots(1, 1 + len(grids), squeeze=False)[0])
        figure.suptitle(verdict_in_words(explanation))
        figure.supxlabel("Log-odds that each part adds. Red speaks for sarcasm, blue against.", fontsize=9)
        panel = next(panels)
        panel.barh(range(len(words)), effects, color=[colours(0.85 if effect > 0 else 0.15) for effect in effects])
        panel.set_yticks(range(len(words)), [printable(word["word"][:30]) for word in words])
        panel.axvline(0, color="grey", linewidth=0.8)
        panel.invert_yaxis()
        for regions, picture in zip(grids, pictures, strict=False):
            panel, extent = next(panels), (0, picture.width, picture.height, 0)
            panel.imshow(picture, extent=extent)
            heat = panel.imshow(regions, colours, vmin=-reach, vmax=reach, extent=extent, alpha=0.6)
            figure.colorbar(heat, shrink=0.7)
            panel.set_axis_off()
        with atomic(out) as scratch:
            figure.savefig(scratch, format="png", dpi=130)
