"""What a reader must know to judge a table's figures."""

from collections.abc import Sequence
from datetime import datetime

from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.metrics import THRESHOLD
from sarcasm_pipeline.report.comparability import leaks, repeated_texts, unequal_inputs
from sarcasm_pipeline.runs.results import Result, describe_support

_IMAGE_SOURCES = {
    "tags": "image tags in place of pictures",
    "pixels": "pictures",
    "pixels+tags": "pictures and image tags",
}


def posts_of(result: Result) -> str:
    return f"{result.posts:,} {'validation' if result.split == 'valid' else result.split} posts"


def inputs_of(results: Sequence[Result]) -> str:
    encoders = dict.fromkeys(encoder for result in results for encoder in result.encoders.values())
    text = ["text"] if any("text" in result.encoders for result in results) else []
    images = dict.fromkeys(_IMAGE_SOURCES[r.image_source] for r in results if r.image_source != "none")
    ocr = ["the text inside pictures, where ocr=true"] if any(View.OCR in one.encoders for one in results) else []
    without = [one.label for one in results if View.CONTEXT not in one.encoders]
    context = ["context" + f" (not {', '.join(without)})" * bool(without)] if len(without) < len(results) else []
    tuned = [bool(result.overrides.get("tune_blocks")) for result in results]
    kind = "tuned" if all(tuned) else "frozen or, under tune_blocks, tuned" if any(tuned) else "frozen"
    return f"{kind} {', '.join(encoders)}; {' and '.join([*text, *context, *images, *ocr])}"


def conditions(results: Sequence[Result]) -> list[str]:
    seeds = " or ".join(map(str, sorted({len(result.runs) for result in results})))
    spread = "1 seed" if seeds == "1" else f"mean ± standard deviation over {seeds} seeds"
    presets = " or ".join(dict.fromkeys(result.preset for result in results))
    notes = [" ".join([f"Percent, {spread}. Preset: {presets}. Inputs: {inputs_of(results)}.", *dates(results)])]
    notes += unequal_inputs(results)
    if any(result.interval("accuracy") for result in results):
        whose = "its 95% interval" if seeds == "1" else "the mean of its seeds' 95% intervals"
        notes.append(f"With each score is {whose}: how far it could move on other posts of the same kind.")
    if any(result.folds for result in results):
        notes.append(
            "Each post is scored by a model that was trained and validated on the other folds, with copies and groups "
            "kept together. AP and AUC rank each post within its fold."
        )
    several = len({result.protocol for result in results}) > 1
    if any(result.sample for result in results):
        notes.append("A sample (--limit): not comparable with results on all posts.")
    for result in results:
        if result.skipped or result.skipped_in_training:
            notes.append(
                f"{result.protocol}: skipped for bad pictures: {result.skipped:,} {result.split} posts, "
                f"and {result.skipped_in_training:,} in training."
            )
        if result.threshold_support:
            notes.append(describe_support(result.threshold, result.threshold_support))
        elif any(run.threshold != THRESHOLD for run in result.runs):
            alone = len({run.threshold for one in results for run in one.runs}) == 1 and not result.folds
            threshold = f"probability {result.threshold:.3g}" if alone else "each run's own threshold"
            notes.append(f"Sarcastic from {threshold}, as set in training.")
    notes += [*leaks(results), *repeated_texts(results)]
    notes += [f"Warning{f' ({names})' * several}: {warning}" for warning, names in warnings_of(results).items()]
    return list(dict.fromkeys(notes))


def warnings_of(results: Sequence[Result]) -> dict[str, str]:
    """Each warning once, with the protocols that it is about."""
    protocols: dict[str, list[str]] = {}
    for result in results:
        for warning in result.warnings:
            protocols.setdefault(warning, []).append(result.protocol)
    return {warning: ", ".join(dict.fromkeys(names)) for warning, names in protocols.items()}


def dates(results: Sequence[Result]) -> list[str]:
    """Of stored results."""
    made = list(dict.fromkeys(map(date_in_words, sorted(result.made for result in results if result.made))))
    return [f"Scored from {made[0]} to {made[-1]}."] if made[1:] else [f"Scored on {date}." for date in made]


def date_in_words(iso: str) -> str:
    moment = datetime.fromisoformat(iso)
    return f"{moment.day} {moment:%B %Y, %H:%M} UTC"
