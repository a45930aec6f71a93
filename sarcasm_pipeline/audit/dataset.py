"""Audit a cache's posts."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from sarcasm_pipeline.audit.dataset_findings import dataset_findings
from sarcasm_pipeline.audit.duplicates import Conflicts, Repeats, exact_duplicates, near_duplicates
from sarcasm_pipeline.audit.labels import wrong_labels
from sarcasm_pipeline.audit.shortcuts import Shortcut, find_shortcuts
from sarcasm_pipeline.audit.tokens import KINDS, rank_tokens
from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.runs.audits import Audit
from sarcasm_pipeline.runs.basis import posts_state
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
        "duplicates": list(map(_figures, repeats)),
        "conflicts": list(map(_figures, conflicts)),
        "shortcuts": list(map(_figures, shortcuts)),
        "tokens": [asdict(one) for kind in KINDS for one in [t for t in tokens if t.kind == kind][:_TOKENS_OF_A_KIND]],
        "wrong_labels": wrong and asdict(wrong),
    }
    findings = list(dataset_findings(shortcuts, repeats, conflicts))
    return Audit("dataset", dataset.name, findings, measures, {str(path): posts_state(dataset.posts)})


def _figures(measured: Shortcut | Repeats | Conflicts) -> dict[str, Any]:
    """Only a finding lists its posts."""
    return {name: value for name, value in vars(measured).items() if name not in ("which", "ids")}
