"""What a stored result or audit rests on, so that a report can tell whether it still holds."""

import os
from collections.abc import Sequence
from pathlib import Path

from sarcasm_pipeline.core.files import list_digest, relative_path
from sarcasm_pipeline.core.posts import NO_LABEL, Post

State = dict[str, str]  # A digest of each part of a cache's posts, or of a run's weights
Basis = dict[str, State]  # By the path of the cache or run

_PARTS = ("picture_key", "tags", "ocr", "context", "group")


def posts_state(posts: Sequence[Post]) -> State:
    labelled = [post for post in posts if post.label != NO_LABEL]
    state = {"posts": list_digest((post.id, post.split, post.label, post.words()) for post in labelled)}
    parts = {part: [getattr(post, part) for post in labelled] for part in _PARTS}
    return state | {part: list_digest(values) for part, values in parts.items() if any(values)}


def run_state(weights_sha256: str) -> State:
    return {"weights": weights_sha256}


def has_changed(then: State, now: State) -> bool:
    """A part that was added since, such as pictures beside image tags, leaves what was measured as it was."""
    return any(now.get(part, digest) != digest for part, digest in then.items())


def stored_path(path: str, runs: Path) -> str:
    """As seen from the runs folder, so that a project can move as a whole."""
    return path and relative_path(Path(path).resolve(), runs)


def loaded_path(path: str, runs: Path) -> str:
    return path and os.path.normpath(runs.resolve() / path)
