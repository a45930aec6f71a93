"""Audit a cache's posts."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import torch

from sarcasm_pipeline.audit.duplicates import Conflicts, Repeats, exact_duplicates, near_duplicates
from sarcasm_pipeline.audit.labels import wrong_labels
from sarcasm_pipeline.audit.shortcuts import Shortcut, find_shortcuts
from sarcasm_pipeline.audit.tokens import KINDS, rank_tokens
from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.runs.audits import Audit, Finding
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.store.leases import leased_cache
from sarcasm_pipeline.training.examples import require_labels

_TOKENS_OF_A_KIND = 10


def audit_dataset(path: Path, device: str | None = None) -> Audit:
    on = head_device(device)
    with leased_cache(path) as cache:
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
    repeats, conflicts = exact_duplicates(posts)
    repeats = [one for one in (*repeats, *near_duplicates(cache)) if one.compared]
    wrong = wrong_labels(cache, device)
    measures = {
        "posts": len(posts),
        "unlabelled": len(dataset.posts) - len(posts),
        "sample": dataset.limit is not None,
        "splits": dataset.counts(),
        "duplicates": list(map(asdict, repeats)),
        "conflicts": list(map(asdict, conflicts)),
        "shortcuts": list(map(asdict, shortcuts)),
        "tokens": [asdict(one) for kind in KINDS for one in [t for t in tokens if t.kind == kind][:_TOKENS_OF_A_KIND]],
        "wrong_labels": wrong and asdict(wrong),
    }
    return Audit("dataset", dataset.name, list(_findings(shortcuts, repeats, conflicts)), measures, (path,))


def _findings(
    shortcuts: Sequence[Shortcut], repeats: Sequence[Repeats], conflicts: Sequence[Conflicts]
) -> Iterator[Finding]:
    for shortcut in shortcuts:
        if shortcut.found:
            gains = {split: shortcut.accuracy[split] - chance for split, chance in shortcut.chance.items()}
            split = max(gains, key=gains.__getitem__) if shortcut.name == "file order" else list(gains)[-1]
            score = f"{shortcut.accuracy[split]:.1%} on {split}, against {shortcut.chance[split]:.1%} by chance"
            yield Finding(shortcut.name, f"Guessing by {shortcut.name} ({shortcut.rule}) scores {score}.")
    for (what, near), group in groupby((one for one in repeats if one.found), lambda one: (one.what, one.near)):
        places = ", ".join(f"{one.posts:,} of {one.split} in {one.also_in}" for one in group)
        copy = "a copy" if what == "post" else f"{'nearly ' * near}the same {what}, mostly with the same label,"
        yield Finding(f"{'near ' * near}duplicates", f"Posts have {copy} in another split: {places}.")
    for conflict in conflicts:
        if conflict.what == "post" and conflict.posts:
            yield Finding("conflicting labels", f"{conflict.posts:,} posts have an exact copy with the other label.")
