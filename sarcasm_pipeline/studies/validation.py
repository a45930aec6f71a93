"""What a run's validation score rests on."""

from typing import Any

from sarcasm_pipeline.metrics import decide
from sarcasm_pipeline.metrics.intervals import few_posts_warnings, intervals
from sarcasm_pipeline.runs.folder import Run

OPTIMISTIC = (
    "Validation scores are optimistic, since training made its choices on the same posts. "
    "Only the test posts give a fair score, as in `sarc eval`; if those are few, add `--folds 5`."
)


def validation_support(run: Run) -> dict[str, Any]:
    """Of a finished run."""
    seen = run.seen()
    labels, probabilities = seen.valid_labels, seen.valid_probabilities
    return {
        "posts": len(labels),
        "sarcastic": int(labels.sum()),
        "intervals": intervals(labels, decide(probabilities, run.outcome().threshold), probabilities),
        "warnings": few_posts_warnings(int(labels.sum()), len(labels), "validation"),
    }
