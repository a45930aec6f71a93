"""Which of some results on the same posts is the best, and whether its lead holds."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sarcasm_pipeline.core.wording import in_points
from sarcasm_pipeline.metrics.comparison import bootstrap, paired_p
from sarcasm_pipeline.report.tables import ONE_SEED, best_of, ranked
from sarcasm_pipeline.runs.predictions import Predictions
from sarcasm_pipeline.runs.results import SIGNIFICANCE, Difference, Result
from sarcasm_pipeline.runs.verdicts import Verdicts, read_seeds

RULE = (
    f"A lead holds if its 95% interval lies above 0 and, with several seeds, p is below {SIGNIFICANCE}. The interval "
    "(a paired bootstrap) asks whether the lead would last on other posts, and p (a paired t-test) whether it would "
    "last with other seeds."
)


@dataclass(frozen=True)
class Lead:
    """Of the best over the second, in macro F1."""

    best: Result
    second: Result
    difference: Difference
    seeds: int  # That both were trained with

    @property
    def holds(self) -> bool:
        return self.difference.low > 0 and self.difference.holds

    @property
    def tied(self) -> bool:
        return len(best_of([self.best, self.second])) > 1

    def in_words(self, best: str = "") -> str:
        """`best` is what to call the best, in place of its name."""
        mean, low, high, p = (getattr(self.difference, name) for name in ("mean", "low", "high", "p"))
        if self.tied:
            return f"{self.best.label} and {self.second.label} tie in macro F1."
        tested = "" if p is None else "; p < 0.001" if p < 0.001 else f"; p = {p:.3f}"
        figures = f"{in_points(mean).lstrip('+')} points of macro F1 (95% interval: {in_points(low, high)}{tested})"
        if not self.holds:
            verdict = f"The lead does not hold: other {'seeds' if low > 0 else 'posts'} could reverse it."
        elif self.seeds > 1:
            verdict = "The lead holds."
        else:
            verdict = f"The lead would last on other posts. {ONE_SEED}"
        return f"{best or self.best.label} is ahead of the second, {self.second.label}, by {figures}. {verdict}"

    def to_json(self) -> dict[str, Any]:
        names = {"protocol": self.best.protocol, "best": self.best.label, "second": self.second.label}
        figures = {key: value for key, value in asdict(self.difference).items() if key != "p_holm"}
        return {**names, **figures, "holds": self.holds}


def lead_of(results: Sequence[Result], read: Callable[[Result], list[Predictions]] = read_seeds) -> Lead | None:
    """None for a single result, or if the predictions are not at hand."""
    if len(results) < 2:
        return None
    best, second = ranked(results)[:2]
    if not all(predictions := [read(best), read(second)]):
        return None
    ours, theirs = map(Verdicts.of, predictions)
    scores = [{run.seed: run.metrics["macro_f1"] for run in result.runs} for result in (best, second)]
    shared = sorted(scores[0].keys() & scores[1].keys())
    p = paired_p(*([of[seed] for seed in shared] for of in scores))
    interval = bootstrap(ours.labels, ours.flagged, theirs.flagged)["macro_f1"]
    return Lead(best, second, Difference(best.mean("macro_f1") - second.mean("macro_f1"), *interval, p), len(shared))


def lead_notes(lead: Lead | None) -> list[str]:
    return [lead.in_words(), RULE] if lead else []
