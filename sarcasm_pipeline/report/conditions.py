"""What a reader must know to judge a table's figures, and what makes a comparison less fair than it looks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import in_a_line
from sarcasm_pipeline.metrics import THRESHOLD
from sarcasm_pipeline.runs.comparison import by_protocol
from sarcasm_pipeline.runs.results import Result
from sarcasm_pipeline.runs.validation import describe_support

_IMAGE_SOURCES = {
    "tags": "image tags in place of pictures",
    "pixels": "pictures",
    "pixels+tags": "pictures and image tags",
}
_LEFT_OUT = {
    "seen": "posts that a model has learnt from, or that are of one family with such a post",
    "picked": "posts that were picked in `sarc label`, and so do not stand for the feed",
}


def posts_of(result: Result) -> str:
    return f"{result.posts:,} {'validation' if result.split == 'valid' else result.split} posts"


def inputs_of(results: Sequence[Result]) -> str:
    encoders = dict.fromkeys(encoder for result in results for encoder in result.encoders.values())
    text = ["text"] if any("text" in result.encoders for result in results) else []
    images = dict.fromkeys(_IMAGE_SOURCES[r.image_source] for r in results if r.image_source != "none")
    extras = {
        "context": [one.label for one in results if View.CONTEXT not in one.encoders],
        "the text inside pictures": [one.label for one in results if not one.reads_ocr],
    }
    context, ocr = (
        [what + f" (not {', '.join(without)})" * bool(without)] if len(without) < len(results) else []
        for what, without in extras.items()
    )
    tuned = [result.tuned for result in results]
    kind = "tuned" if all(tuned) else "frozen or tuned" if any(tuned) else "frozen"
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
            "Each post is scored by a model that was trained and validated on the other folds, with each family of "
            "related posts in one fold. AP and AUC rank each post within its fold."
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
    notes += [*left_out(results), *leaks(results), *repeated_texts(results)]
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


def unequal_inputs(results: Sequence[Result]) -> list[str]:
    """Where heads on the same posts read a side through different features, more than the heads is being compared."""
    facts = [(where, "; ".join(_unequal(group))) for group, where in _groups_and_places(results) if group[1:]]
    if len({found for _, found in facts}) == 1:
        facts = [("", facts[0][1])]
    caveat = "So a difference may come from the inputs, and not from a head."
    return [f"The inputs differ{where}: {found}. {caveat}" for where, found in facts if found]


def _unequal(group: Sequence[Result]) -> list[str]:
    """That a head such as text-only reads just one side is its purpose, and is not listed."""
    reads = {one.label: _features_of(one) for one in sorted(group, key=lambda one: one.label)}
    facts = []
    for side, what in sorted({feature for own in reads.values() for feature in own}):
        concerned = [label for label, own in reads.items() if not side or side in dict(own)]
        readers = [label for label in concerned if (side, what) in reads[label]]
        if len(others := [label for label in concerned if label not in readers]) >= len(readers):
            facts.append(f"only {in_a_line(readers, 5)} {'read' if readers[1:] else 'reads'} {what}")
        elif others:
            facts.append(f"{in_a_line(others, 5)} {'do' if others[1:] else 'does'} not read {what}")
    return list(dict.fromkeys(facts))


def _features_of(result: Result) -> set[tuple[str, str]]:
    """Each with the side that it tells about, or "" if any head could read it."""
    sides = {role: "image" if role.endswith("image") else "text" for role in result.encoders if role != View.OCR}
    features = {
        ("", "token features"): result.features == "tokens",
        ("", "tuned blocks"): result.tuned,
        ("", "the words in pictures"): result.reads_ocr,
        ("text", "the context"): View.CONTEXT in result.encoders,
        ("image", "pictures"): View.PIXELS in result.image_source,
        ("image", "image tags"): View.TAGS in result.image_source,
    }
    encoders = {(side, result.encoders[role]) for role, side in sides.items()}
    return encoders | {feature for feature, read in features.items() if read}


def left_out(results: Sequence[Result]) -> list[str]:
    return [note for group, where in _groups_and_places(results) for note in not_scored(group[0].left_out, where)]


def not_scored(counts: Mapping[str, int], where: str = "") -> list[str]:
    return [f"Not scored{where}: {count:,} {_LEFT_OUT[reason]}." for reason, count in counts.items()]


def leaks(results: Sequence[Result]) -> list[str]:
    """In a benchmark's published split, which stays whole. Models with as many known posts share a sentence."""
    found: dict[str, list[str]] = {}
    for group, where in _groups_and_places(results):
        for seen in sorted({one.seen_in_training for one in group if "seen" not in one.left_out} - {0}):
            alike = [one.label for one in group if one.seen_in_training == seen]
            who = f"{in_a_line(alike, 5)} {'were' if alike[1:] else 'was'}"
            counts = found.setdefault("every model was" if len(alike) == len(group) > 1 else who, [])
            counts.append(f"{seen:,} of {group[0].posts:,}{where}")
    return [
        f"Leak: {who} trained or validated on copies of scored posts, which can flatter a score: {', '.join(counts)}."
        for who, counts in found.items()
    ]


def repeated_texts(results: Sequence[Result]) -> list[str]:
    found = []
    for group, where in _groups_and_places(results):
        counts = {one.repeated_texts for one in group if one.image_source == "none"} - {0}
        found += [f"{count:,} posts{where}" for count in sorted(counts)]
    return [
        f"{', '.join(found)} repeat the text of another post in train or valid, without being its copy. "
        "A head that reads only text cannot tell them apart."
    ] * bool(found)


def _groups_and_places(results: Sequence[Result]) -> list[tuple[list[Result], str]]:
    """The results on the same posts, with as many words as it takes to tell those posts from the others."""
    groups = by_protocol(results)
    if not groups[1:]:
        return [(group, "") for group in groups]
    protocols = Counter(group[0].protocol for group in groups)
    places = (f" in {one.cache}" if protocols[one.protocol] > 1 else f" under {one.protocol}" for one, *_ in groups)
    return list(zip(groups, places, strict=True))
