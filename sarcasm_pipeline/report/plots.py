"""The report's figures, each as a PNG inside a data URL."""

import base64
import io
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.decomposition import PCA

from sarcasm_pipeline.core.posts import CLASSES
from sarcasm_pipeline.metrics import outcomes
from sarcasm_pipeline.runs.predictions import Predictions, fused_rows
from sarcasm_pipeline.runs.results import Result

_COLOURS = ("#0072b2", "#d55e00")
_DPI = 150
_STYLE: Any = {
    "text.parse_math": False,  # Labels come from users.
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}

Seeds = Mapping[str, Sequence[Predictions]]  # By a result's label


@dataclass
class Plot:
    caption: str
    url: str = ""
    width: int = 0  # In CSS pixels


@contextmanager
def _panels(plot: Plot, titles: Sequence[str], size: tuple[float, float]) -> Iterator[list[Axes]]:
    """A grid of titled panels to draw on, which then becomes the plot's picture."""
    columns = min(len(titles), int(11 // size[0]))
    rows = math.ceil(len(titles) / columns)
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
        panels: list[Axes] = []
        for number, title in enumerate(titles, 1):
            panels.append(figure.add_subplot(rows, columns, number))
            panels[-1].set_title(textwrap.fill(title, int(13 * size[0])))
        yield panels
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=_DPI)
    plot.url = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    plot.width = round(100 * figure.get_figwidth())


def learning_curves(dataset: str, histories: Mapping[str, Sequence[list[dict[str, Any]]]]) -> list[Plot]:
    f1 = Plot(f"Trained on {dataset}: validation macro F1 by epoch, a line for each seed.")
    loss = Plot(f"Trained on {dataset}: the head's own training loss, and validation cross-entropy, by epoch.")
    with _panels(f1, list(histories), (2.2, 1.7)) as panels:
        for panel, seeds in zip(panels, histories.values(), strict=True):
            for history in seeds:
                _curve(panel, [100 * epoch["valid"]["macro_f1"] for epoch in history], _COLOURS[0])
    with _panels(loss, list(histories), (2.2, 1.7)) as panels:
        for panel, seeds in zip(panels, histories.values(), strict=True):
            for history in seeds:
                for key, colour in zip(("valid_loss", "loss"), _COLOURS, strict=True):
                    _curve(panel, [epoch[key] for epoch in history], colour)
        panels[0].legend(["validation", "training"])
    return [f1, loss]


def _curve(panel: Axes, values: Sequence[float], colour: str) -> None:
    panel.plot(range(1, len(values) + 1), values, color=colour, alpha=0.7, linewidth=1, marker=".", markersize=3)
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def confusion_matrices(title: str, predictions: Seeds) -> Plot:
    plot = Plot(f"{title}: posts by true class (rows) and predicted class (columns), as means over seeds.")
    with _panels(plot, list(predictions), (2.2, 1.8)) as panels:
        for panel, seeds in zip(panels, predictions.values(), strict=True):
            counts = np.mean([outcomes(s.labels, s.probabilities, s.threshold).sum(0) for s in seeds], axis=0)
            counts = counts.reshape(2, 2)
            panel.imshow(counts, cmap="Blues", vmin=0, vmax=1.8 * counts.max(), aspect="auto")
            for (row, column), count in np.ndenumerate(counts):
                panel.text(column, row, f"{count:,.0f}", ha="center", va="center")
            panel.set_xticks([0, 1], ["not", "sarcastic"])
            panel.set_yticks([0, 1], ["not", "sarcastic"], rotation=90, va="center")
    return plot


def gate_weights(title: str, weights: Mapping[str, Sequence[float]]) -> Plot:
    plot = Plot(f"{title}: mean gate weight by expert and true class. The dashed line is an even share.")
    with _panels(plot, [""], (8, 2.6)) as (panel,):
        places = np.arange(len(weights))
        for label, (name, colour) in enumerate(zip(CLASSES, _COLOURS, strict=True)):
            panel.bar(places + 0.4 * label - 0.2, [of[label] for of in weights.values()], 0.4, color=colour, label=name)
        panel.axhline(1 / len(weights), color="grey", linestyle="--", linewidth=0.8)
        panel.set_xticks(places, list(weights), rotation=30, ha="right")
        panel.legend()
    return plot


def feature_maps(title: str, predictions: Seeds) -> Plot:
    plot = Plot(f"{title}: the first seed's fused features on their two principal components, up to 1,000 posts.")
    with _panels(plot, list(predictions), (2.2, 2.2)) as panels:
        for panel, (first, *_) in zip(panels, predictions.values(), strict=True):
            labels = first.labels[fused_rows(len(first.labels))]
            # The extra column of zeros lets a feature of one number be drawn too.
            fused = np.pad(np.nan_to_num(first.fused).astype(np.float64), ((0, 0), (0, 1)))
            points = PCA(2, random_state=0).fit_transform(fused) if fused.std(0).any() else np.zeros((len(fused), 2))
            for label, (name, colour) in enumerate(zip(CLASSES, _COLOURS, strict=True)):
                x, y = points[labels == label].T
                panel.scatter(x, y, s=4, color=colour, alpha=0.5, linewidths=0, label=name)
            panel.set(xticks=[], yticks=[])
        panels[0].legend(markerscale=2.5, handletextpad=0)
    return plot


def ablation_differences(results: Sequence[Result]) -> Plot:
    plot = Plot("The change in macro F1, in points, with its 95% interval over test posts.")
    with _panels(plot, [""], (6, 0.6 + 0.25 * len(results))) as (panel,):
        for place, result in enumerate(results):
            difference = result.differences["macro_f1"]
            panel.plot([100 * difference.low, 100 * difference.high], [place, place], color=_COLOURS[0])
            panel.plot(100 * difference.mean, place, "o", color=_COLOURS[0])
        panel.axvline(0, color="grey", linewidth=0.8)
        panel.set_yticks(range(len(results)), [result.label for result in results])
        panel.invert_yaxis()
    return plot


def sweep_curve(results: Sequence[Result], varied: Sequence[str]) -> Plot:
    plot = Plot("Validation macro F1, with the standard deviation over seeds where there are several.")
    with _panels(plot, [""], (min(11, max(5, 0.7 * len(results))), 2.3)) as (panel,):
        means = [100 * result.mean("macro_f1") for result in results]
        deviations = [100 * (result.deviation("macro_f1") or 0) for result in results]
        line = "o-" if len(varied) == 1 else "o"
        panel.errorbar(range(len(results)), means, deviations, fmt=line, color=_COLOURS[0])
        ticks = ["\n".join(str(result.overrides[key]) for key in varied) for result in results]
        panel.set_xticks(range(len(results)), ticks)
        panel.set_xlabel(", ".join(varied))
    return plot


def parameter_counts(counts: Mapping[str, int]) -> Plot:
    plot = Plot("Trained parameters. The frozen encoders are not counted.")
    with _panels(plot, [""], (6, 0.6 + 0.22 * len(counts))) as (panel,):
        bars = panel.barh(list(counts), [count / 1e6 for count in counts.values()], color=_COLOURS[0])
        panel.bar_label(bars, [f"{count:,}" for count in counts.values()], padding=3)
        panel.set_xlabel("millions")
        panel.margins(x=0.15)
        panel.invert_yaxis()
    return plot
