"""The report's figures. Each panel is a PNG of its own, small enough for a phone, with its title and legend as text."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.decomposition import PCA

from sarcasm_pipeline.core.posts import CLASSES
from sarcasm_pipeline.metrics import outcomes
from sarcasm_pipeline.metrics.intervals import Share
from sarcasm_pipeline.runs.comparison import ranked
from sarcasm_pipeline.runs.predictions import Predictions, Verdicts, fused_rows
from sarcasm_pipeline.runs.results import Result

_COLOURS = ("#0072b2", "#d55e00")
_GREY = "#8a8f98"
_BY_CLASS = dict(zip(CLASSES, _COLOURS, strict=True))
_DPI = 200
_SMALL, _WIDE = 1.75, 3.6  # In inches of 100 CSS pixels: a phone has room for two panels, or for one.
_MOST_ON_AN_AXIS, _MOST_ROWS = 9, 40
_STYLE: Any = {
    "text.parse_math": False,  # Labels come from users.
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}

Seeds = Mapping[str, Sequence[Predictions]]  # By a result's label


@dataclass
class Plot:
    caption: str
    legend: Mapping[str, str] = field(default_factory=dict)  # Colours by name
    width: float = _SMALL
    panels: list[tuple[str, str]] = field(default_factory=list)  # Titles and data URLs

    @contextmanager
    def panel(self, title: str, height: float) -> Iterator[Axes]:
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently")  # Its table has every script.
            # Small panels are many, and fixed margins draw them in half the time.
            figure = Figure(figsize=(self.width, height), layout="constrained" if self.width == _WIDE else None)
            margins = {} if self.width == _WIDE else {"left": 0.26, "right": 0.96, "bottom": 0.18, "top": 0.95}
            yield figure.subplots(gridspec_kw=margins)
            picture = io.BytesIO()
            figure.savefig(picture, format="png", dpi=_DPI)
        self.panels.append((title, f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"))

    @contextmanager
    def rows(self, title: str, names: Sequence[str]) -> Iterator[Axes]:
        """A panel with a named row at 0, 1, 2 and so on, from the top down."""
        labels = [textwrap.fill(name, 22) for name in names]
        lines = max(label.count("\n") + 1 for label in labels)
        with self.panel(title, 0.5 + (0.07 + 0.15 * lines) * len(names)) as panel:
            yield panel
            panel.set_yticks(range(len(names)), labels)
            panel.set_ylim(len(names) - 0.4, -0.6)
            panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def learning_curves(dataset: str, histories: Mapping[str, Sequence[list[dict[str, Any]]]]) -> list[Plot]:
    f1 = Plot(f"Trained on {dataset}: validation macro F1 by epoch, a line for each seed.")
    loss = Plot(
        f"Trained on {dataset}: the head's own training loss, and validation cross-entropy, by epoch.",
        dict(zip(("validation", "training"), _COLOURS, strict=True)),
    )
    for label, seeds in histories.items():
        with f1.panel(label, 1.4) as panel:
            for history in seeds:
                _curve(panel, [100 * epoch["valid"]["macro_f1"] for epoch in history], _COLOURS[0])
        with loss.panel(label, 1.4) as panel:
            for history in seeds:
                for key, colour in zip(("valid_loss", "loss"), _COLOURS, strict=True):
                    _curve(panel, [epoch[key] for epoch in history], colour)
    return [f1, loss]


def _curve(panel: Axes, values: Sequence[float], colour: str) -> None:
    panel.plot(range(1, len(values) + 1), values, color=colour, alpha=0.7, linewidth=1, marker=".", markersize=3)
    panel.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def confusion_matrices(title: str, predictions: Seeds) -> Plot:
    plot = Plot(f"{title}: posts by true class (rows) and predicted class (columns), as means over seeds.")
    for label, seeds in predictions.items():
        verdicts = Verdicts.of(seeds)
        counts = outcomes(verdicts.labels[:, None], verdicts.flagged).sum(0).mean(0).reshape(2, 2)
        with plot.panel(label, 1.5) as panel:
            panel.imshow(counts, cmap="Blues", vmin=0, vmax=1.8 * counts.max(), aspect="auto")
            for (row, column), count in np.ndenumerate(counts):
                panel.text(column, row, f"{count:,.1f}".removesuffix(".0"), ha="center", va="center")
            panel.set_xticks([0, 1], ["not", "sarcastic"])
            panel.set_yticks([0, 1], ["not", "sarcastic"], rotation=90, va="center")
    return plot


def gate_weights(heads: Mapping[str, Mapping[str, Sequence[float]]]) -> Plot:
    caption = "The first seed's mean gate weight, by expert and true class. The dashed line is an even share."
    plot = Plot(caption, _BY_CLASS, _WIDE)
    for title, weights in heads.items():
        with plot.rows(title, list(weights)) as panel:
            for label, colour in enumerate(_COLOURS):
                places = np.arange(len(weights)) + 0.4 * label - 0.2
                panel.barh(places, [of[label] for of in weights.values()], 0.4, color=colour)
            panel.axvline(1 / len(weights), color="grey", linestyle="--", linewidth=0.8)
    return plot


def feature_maps(title: str, predictions: Seeds) -> Plot:
    caption = f"{title}: the first seed's fused features on their two principal components, up to 1,000 posts."
    plot = Plot(caption, _BY_CLASS)
    for name, (first, *_) in predictions.items():
        if not first.fused.size:  # Under cross-validation, each fold has features of its own.
            continue
        labels = first.labels[fused_rows(len(first.labels))]
        # The extra column of zeros lets a feature of one number be drawn too.
        fused = np.pad(np.nan_to_num(first.fused).astype(np.float64), ((0, 0), (0, 1)))
        points = PCA(2, random_state=0).fit_transform(fused) if fused.std(0).any() else np.zeros((len(fused), 2))
        with plot.panel(name, _SMALL) as panel:
            for label, colour in enumerate(_COLOURS):
                x, y = points[labels == label].T
                panel.scatter(x, y, s=4, color=colour, alpha=0.5, linewidths=0)
            panel.set(xticks=[], yticks=[], position=(0.03, 0.03, 0.94, 0.94))
    return plot


def ablation_differences(results: Sequence[Result]) -> Plot:
    """In the order of their table, and with its verdicts, which an interval alone would belie."""
    caption = (
        "The change in macro F1, in points, with its 95% interval over test posts. An interval may leave out 0 though "
        "the change does not hold, since the verdict also allows for the number of comparisons, and for the seeds."
    )
    held = "holds" if results[0].runs[1:] else "holds for this seed"
    plot, shown = Plot(caption, {held: _COLOURS[0], "does not hold": _GREY}, _WIDE), ranked(results)
    with plot.rows("", [result.label for result in shown]) as panel:
        for place, result in enumerate(shown):
            change = result.differences["macro_f1"]
            colour, fill = (_COLOURS[0], _COLOURS[0]) if change.holds else (_GREY, "white")
            panel.plot([100 * change.low, 100 * change.high], [place, place], color=colour)
            panel.plot(100 * change.mean, place, "o", color=colour, markerfacecolor=fill)
        panel.axvline(0, color="grey", linewidth=0.8)
    return plot


def sweep_curve(results: Sequence[Result], varied: Sequence[str]) -> Plot:
    """A curve over one setting's values, which only numbers have; for a grid or many values, the best in rows."""
    caption = "Validation macro F1."
    caption += " A pale bar is the 95% interval over posts." * bool(results[0].interval("macro_f1"))
    caption += " A thin bar is the standard deviation over seeds." * bool(results[0].runs[1:])
    plot = Plot(caption, width=_WIDE)
    curve = len(varied) == 1 and len(results) <= _MOST_ON_AN_AXIS
    ordered = all(type(result.overrides[varied[0]]) in (int, float) for result in results)
    shown = ranked(results)[:_MOST_ROWS]
    if curve and ordered:
        shown.sort(key=lambda result: result.overrides[varied[0]])
    means = [100 * result.mean("macro_f1") for result in shown]
    deviations = [100 * (result.deviation("macro_f1") or 0) for result in shown]
    # Without them, the axis would stretch a difference of no account over its whole length.
    lows, highs = 100 * np.array([result.interval("macro_f1") or (np.nan, np.nan) for result in shown]).T
    pale: Any = {"color": _COLOURS[0], "alpha": 0.2, "linewidth": 6}
    ticks = [", ".join(str(result.overrides[key]) for key in varied) for result in shown]
    if curve:
        with plot.panel("", 2.1) as panel:
            panel.vlines(range(len(shown)), lows, highs, **pale)
            panel.errorbar(range(len(shown)), means, deviations, fmt="o-" if ordered else "o", color=_COLOURS[0])
            panel.set_xticks(range(len(shown)), ticks, rotation=45 * (len("".join(ticks)) > 30))
            panel.set_xlabel(varied[0])
    else:
        with plot.rows(f"The best {len(shown)}, by {', '.join(varied)}", ticks) as panel:
            panel.hlines(range(len(shown)), lows, highs, **pale)
            panel.errorbar(means, range(len(shown)), xerr=deviations, fmt="o", color=_COLOURS[0])
    return plot


def parameter_counts(counts: Mapping[str, int]) -> Plot:
    plot = Plot("Trained parameters. The frozen encoders are not counted.", width=_WIDE)
    with plot.rows("", list(counts)) as panel:
        bars = panel.barh(range(len(counts)), [count / 1e6 for count in counts.values()], color=_COLOURS[0])
        panel.bar_label(bars, [f"{count:,}" for count in counts.values()], padding=3)
        panel.set_xlabel("millions")
        panel.margins(x=0.5)
    return plot


def shares_by_group(shares: Sequence[tuple[str, Share]]) -> Plot:
    plot = Plot("The share of posts that are flagged. A line is its 95% interval.", width=_WIDE)
    values, lows, highs = _values_and_ends(share for _, share in shares)
    with plot.rows("", [name for name, _ in shares]) as panel:
        panel.barh(range(len(shares)), values, 0.6, color=_COLOURS[1], alpha=0.45)
        panel.hlines(range(len(shares)), lows, highs, color="black", linewidth=1)
        panel.xaxis.set_major_formatter(PercentFormatter(1))
    return plot


def shares_over_time(unit: str, series: Sequence[tuple[str, Mapping[date, Share]]]) -> Plot:
    """A panel for each of `series`, all on the same axes."""
    plot = Plot(f"The share of posts that are flagged, by {unit}. A pale bar is its 95% interval.", width=_WIDE)
    days: Any = sorted({day for _, shares in series for day in shares})
    top = max(share.high for _, shares in series for share in shares.values())
    span = days[-1] - days[0]
    ticks = sorted({min(days, key=lambda day: abs(day - days[0] - span * part)) for part in (0, 0.5, 1)})
    margin = max(span / 12, timedelta(1))
    for title, shares in series:
        own: Any = list(shares)
        values, lows, highs = _values_and_ends(shares.values())
        with plot.panel(title, 1.9) as panel:
            panel.vlines(own, lows, highs, color=_COLOURS[1], alpha=0.25, linewidth=min(6, 150 / len(days)))
            panel.plot(own, values, ".-", color=_COLOURS[1], linewidth=1, clip_on=False)
            panel.set_ylim(0, 1.05 * top)
            panel.yaxis.set_major_formatter(PercentFormatter(1))
            panel.set_xticks(ticks, map(str, ticks))
            panel.set_xlim(days[0] - margin, days[-1] + margin)
    return plot


def _values_and_ends(shares: Iterable[Share]) -> np.ndarray:
    return np.array([(share.value, share.low, share.high) for share in shares]).T
