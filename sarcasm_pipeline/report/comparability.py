"""Which results can be compared, and what makes a comparison less fair than it looks."""

from collections import Counter
from collections.abc import Sequence

from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import in_a_line
from sarcasm_pipeline.runs.results import Result


def by_protocol(results: Sequence[Result]) -> list[list[Result]]:
    """Results that may share a table. Those of other posts, such as a sample, stand apart."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.protocol, result.data_digest), []).append(result)
    return list(groups.values())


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
        ("", "tuned blocks"): result.overrides.get("tune_blocks"),
        ("", "the words in pictures"): View.OCR in result.encoders or result.overrides.get("ocr"),
        ("text", "the context"): View.CONTEXT in result.encoders,
        ("image", "pictures"): View.PIXELS in result.image_source,
        ("image", "image tags"): View.TAGS in result.image_source,
    }
    encoders = {(side, result.encoders[role]) for role, side in sides.items()}
    return encoders | {feature for feature, read in features.items() if read}


def leaks(results: Sequence[Result]) -> list[str]:
    """Models that have learnt from as many of the scored posts share a sentence."""
    found: dict[str, list[str]] = {}
    for group, where in _groups_and_places(results):
        for seen in sorted({one.seen_in_training for one in group} - {0}):
            alike = [one.label for one in group if one.seen_in_training == seen]
            who = f"{in_a_line(alike, 5)} {'were' if alike[1:] else 'was'}"
            counts = found.setdefault("every model was" if len(alike) == len(group) > 1 else who, [])
            counts.append(f"{seen:,} of {group[0].posts:,}{where}")
    return [
        f"Leak: {who} trained or validated on copies of test posts, which can flatter a score: {', '.join(counts)}."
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
