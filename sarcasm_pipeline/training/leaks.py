"""Which of the posts that a run is scored on it has learnt from, under whatever ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.seen import content_marks, same_posts, same_texts
from sarcasm_pipeline.store.index import Cache, read_cache


@dataclass(frozen=True)
class Leaks:
    posts: np.ndarray  # For each post, whether the run was trained or validated on it
    texts: np.ndarray  # Whether it was on a post with that text
    warnings: list[str] = field(default_factory=list)


def own_cache(run: Run, cache_dir: Path) -> Path | None:
    """The cache that `run` was trained on, or one of that name in `cache_dir`."""
    record = run.record()
    places = [*([run.path / record.cache] if record.cache else []), cache_dir / f"{record.dataset}.h5"]
    return next((path.resolve() for path in places if path.is_file()), None)


def find_leaks(run: Run, cache: Cache, posts: Sequence[Post]) -> Leaks:
    """`posts` are some of `cache`."""
    seen, warnings = run.seen(), []
    if (record := run.record()).forgot_posts:
        name = record.start.name if record.start and not record.packed else run.path.resolve().name
        warnings.append(
            f"{name} keeps no record of its posts, so sarc cannot tell whether it learnt from these. "
            "If they are from a dataset that its card names, these scores may be too high."
        )
    learnt = np.concatenate([seen.train, seen.valid])
    if (content := seen.content) is None:  # Formats 1 and 2 know a post only by its id and text together.
        wanted = set(learnt.tolist())
        found = {mark: post for post in _at_hand(run, cache) if (mark := post.mark()) in wanted}
        content = content_marks(list(found.values()))
        if lost := len(wanted) - len(found):
            warnings.append(
                f"{run.path} is of an earlier format, and {lost:,} of the posts that it learnt from are not at hand, "
                "so one of those under a new id would pass unnoticed. Train it again to have them checked."
            )
    ours = content_marks(posts, View.TEXT.under(record.text_convention))
    # Without a text, a mark is only an id, and that may be only the number of a row.
    marked = np.isin([post.mark() for post in posts], learnt) & [post.has(View.TEXT) for post in posts]
    same = same_posts(ours, content) | marked
    return Leaks(same, same_texts(ours, content), warnings)


def _at_hand(run: Run, cache: Cache) -> Iterator[Post]:
    yield from cache.dataset.posts
    if (own := own_cache(run, cache.path.parent)) and own != cache.path.resolve():
        try:
            yield from read_cache(own).dataset.posts
        except (OSError, SarcError):
            return
