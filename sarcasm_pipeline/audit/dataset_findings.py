"""What the measures of a dataset's audit come to, what to do about it, and the posts that show it."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from sarcasm_pipeline.audit.duplicates import Conflicts, Repeats
from sarcasm_pipeline.audit.shortcuts import Shortcut
from sarcasm_pipeline.runs.audits import Finding

_SOURCES = "The classes were probably collected apart, so check that they match in topic and time."
_MISSING = "Add what is missing or drop those posts, and run `sarc extract` again. Else a head learns the gap itself."
_CUES = "Train with --preset robust, and see with `sarc audit --run` whether the model still leans on such cues."
_NEXT_STEPS = {
    "file order": f"sarc scores each post on its own, but shuffle the file before you use other tools. {_SOURCES}",
    "id range": f"sarc never reads an id, but keep the ids from other models. {_SOURCES}",
    "stray whitespace": "sarc removes stray spaces before it encodes, but strip them before you use other tools.",
    "missing text": _MISSING,
    "missing picture": _MISSING,
    "missing tags": _MISSING,
    "hashtags": _CUES,
    "emoji": _CUES,
    "strongest token": (
        "If the posts were collected by this token, remove it from the texts and run `sarc extract` again. Otherwise "
        "add posts of the other class that have it."
    ),
    "surface cues": f"Take this score as the one to beat. {_CUES}",
}


def dataset_findings(
    shortcuts: Sequence[Shortcut], repeats: Sequence[Repeats], conflicts: Sequence[Conflicts]
) -> Iterator[Finding]:
    for shortcut in shortcuts:
        if shortcut.found:
            gains = {split: shortcut.accuracy[split] - chance for split, chance in shortcut.chance.items()}
            split = max(gains, key=gains.__getitem__) if shortcut.name == "file order" else list(gains)[-1]
            score = f"{shortcut.accuracy[split]:.1%} on {split}, against {shortcut.chance[split]:.1%} by chance"
            text = f"Guessing by {shortcut.name} ({shortcut.rule}) scores {score}."
            yield Finding(shortcut.name, text, _NEXT_STEPS[shortcut.name], shortcut.which, shortcut.ids)
    for (what, near), found in groupby((one for one in repeats if one.found), lambda one: (one.what, one.near)):
        group = list(found)
        places = ", ".join(f"{one.posts:,} of {one.split} in {one.also_in}" for one in group)
        copy = "a copy" if what == "post" else f"{'nearly ' * near}the same {what}, mostly with the same label,"
        post, original = group[0].examples[0]
        yield Finding(
            f"{'near ' * near}duplicates",
            f"Posts have {copy} in another split: {places}.",
            "They flatter every score. Delete these posts, or move each to the split of the post that it repeats "
            f"(as {post} repeats {original}), and run `sarc extract` again.",
            "Posts that repeat one of another split",
            list(dict.fromkeys(id for one in group for id in one.ids)),
        )
    for conflict in conflicts:
        if conflict.what == "post" and conflict.posts:
            yield Finding(
                "conflicting labels",
                f"{conflict.posts:,} posts have an exact copy with the other label.",
                "Read them, give all copies one label or keep only one, and run `sarc extract` again.",
                "The copies, side by side",
                conflict.ids,
            )
