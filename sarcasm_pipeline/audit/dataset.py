"""Audit a cache's posts: what is measured, what that comes to, and what to do about it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any

import torch

from sarcasm_pipeline.audit.duplicates import Conflicts, Repeats, find_duplicates, near_duplicates
from sarcasm_pipeline.audit.labels import wrong_labels
from sarcasm_pipeline.audit.shortcuts import KINDS, Shortcut, find_shortcuts, rank_tokens
from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.duplicates import Duplicates
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.extraction.source import check_source
from sarcasm_pipeline.runs.audits import Audit, Finding
from sarcasm_pipeline.runs.results import posts_digests
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.store.upkeep import leased_cache
from sarcasm_pipeline.training.examples import require_labels

_TOKENS_OF_A_KIND = 10

_SOURCES = "The classes were probably collected apart, so check that they match in topic and time."
_MISSING = "Add what is missing or drop those posts, and run `sarc extract` again. Else a head learns the gap itself."
_CUES = "Train with --preset robust, and see with `sarc audit --run` whether the model still leans on such cues."
_LEAKS = {"post": "a copy", "family": "a relative, by a shared text, picture or group,"}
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


def audit_dataset(path: Path, device: str | None = None) -> Audit:
    on = head_device(device)
    with leased_cache(path) as cache:
        check_source(cache)
        return _audit(cache, on)


def _audit(cache: Cache, device: torch.device) -> Audit:
    require_labels(cache)
    path, dataset = cache.path, cache.dataset
    posts = [post for post in dataset.posts if post.label != NO_LABEL]
    train = [post for post in posts if post.split == "train"]
    if len({post.label for post in train}) < 2:
        raise InputError(f"An audit needs sarcastic and other posts in the train split, and {path} lacks some.")
    tokens = rank_tokens(train)
    shortcuts = find_shortcuts(posts, next(iter(tokens), None))
    duplicates = Duplicates(dataset.posts)
    repeats, conflicts = find_duplicates(dataset.posts, duplicates)
    repeats = [one for one in (*repeats, *near_duplicates(cache, duplicates)) if one.compared]
    wrong = wrong_labels(cache, device)
    measures = {
        "posts": len(posts),
        "unlabelled": len(dataset.posts) - len(posts),
        "sample": dataset.limit is not None,
        "splits": dataset.counts(),
        "duplicates": list(map(_figures, repeats)),
        "conflicts": list(map(_figures, conflicts)),
        "shortcuts": list(map(_figures, shortcuts)),
        "tokens": [asdict(one) for kind in KINDS for one in [t for t in tokens if t.kind == kind][:_TOKENS_OF_A_KIND]],
        "wrong_labels": wrong and asdict(wrong),
    }
    findings = list(_findings(shortcuts, repeats, conflicts))
    return Audit("dataset", dataset.name, findings, measures, {str(path): posts_digests(dataset.posts)})


def _figures(measured: Shortcut | Repeats | Conflicts) -> dict[str, Any]:
    """Only a finding lists its posts."""
    return {name: value for name, value in vars(measured).items() if name not in ("which", "ids")}


def _findings(
    shortcuts: Sequence[Shortcut], repeats: Sequence[Repeats], conflicts: Sequence[Conflicts]
) -> Iterator[Finding]:
    for shortcut in shortcuts:
        if shortcut.found:
            gains = {split: shortcut.accuracy[split] - chance for split, chance in shortcut.chance.items()}
            split = max(gains, key=gains.__getitem__) if shortcut.name == "file order" else list(gains)[-1]
            score = f"{shortcut.accuracy[split]:.1%} on {split}, against {shortcut.chance[split]:.1%} by chance"
            text = f"Guessing by {shortcut.name} ({shortcut.rule}) scores {score}."
            yield Finding(shortcut.name, text, _NEXT_STEPS[shortcut.name], shortcut.which, shortcut.ids)
    listed: set[str] = set()
    for (what, near), found in groupby((one for one in repeats if one.found), lambda one: (one.what, one.near)):
        group = list(found)
        ids = list(dict.fromkeys(id for one in group for id in one.ids))
        if what == "family" and listed.issuperset(ids):
            continue
        listed.update(ids)
        places = ", ".join(f"{one.posts:,} of {one.split} in {one.also_in}" for one in group)
        copy = _LEAKS.get(what, f"{'nearly ' * near}the same {what}, mostly with the same label,")
        post, original = group[0].examples[0]
        yield Finding(
            f"{'near ' * near}duplicates",
            f"Posts have {copy} in another split: {places}.",
            "They flatter every score. Delete these posts, or move each to the split of the post that it repeats "
            f"(as {post} repeats {original}), and run `sarc extract` again. With --column split= and a new "
            "--cache-dir, it deals splits that keep copies and relatives together.",
            "Posts that repeat one of another split",
            ids,
        )
    for conflict in conflicts:
        if conflict.what == "post" and conflict.posts:
            yield Finding(
                "conflicting labels",
                f"{conflict.posts:,} posts have a copy with the other label.",
                "Read them, give all copies one label or keep only one, and run `sarc extract` again.",
                "The copies, side by side",
                conflict.ids,
            )
