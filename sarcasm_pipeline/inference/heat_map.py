"""Draw an explanation."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from sarcasm_pipeline.core.files import atomic
from sarcasm_pipeline.core.wording import printable, verdict_in_words

_WORDS_SHOWN = 15
_LEAST_REACH = 0.25  # Of the longest bar. A region is one of many, so it gets its full colour sooner.


def draw_explanation(explanation: dict[str, Any], pictures: Iterable[Image.Image], out: Path) -> None:
    """The sides and the strongest words as bars and, for each picture, its regions as a heat map."""
    kinds = {"words": "", "tags": "tag: ", "ocr_words": "picture: "}
    words = [{**one, "word": start + one["word"]} for key, start in kinds.items() for one in explanation[key]]
    words = sorted(words, key=lambda word: -abs(word["effect"]))[:_WORDS_SHOWN]
    # The sides set the scale, so that words and regions that hardly matter look so.
    words = [
        *({"word": f"the whole {side}", "effect": effect} for side, effect in explanation["sides"].items()),
        *words,
    ]
    grids = [explanation["regions"], *explanation["more_regions"]] if explanation["regions"] else []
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
