"""Cached posts as a run scores them in use, for training, evaluation and audits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.inference.ensemble import Ensemble, EnsembleOptions
from sarcasm_pipeline.metrics import THRESHOLD
from sarcasm_pipeline.runs.folder import Run

_AT_ONCE = 64  # Posts that are scored anew are slow, and progress must show.


def as_in_use(
    options: EnsembleOptions, posts: Sequence[Post], cached: np.ndarray, strict: bool = False
) -> Iterator[float]:
    """Each post's probability: the `cached` one, unless the runs read more of the post than a cache holds.

    That is only the start of a text, and no clash. Authors' marks do not count, since labels often come from them.
    A post that cannot be read again keeps its `cached` probability or, if `strict`, is an error.
    """
    records = [Run(run).record() for run in options.runs]
    scenes = options.beyond_cache and any(one.has_scene for one in records)
    if not (scenes or all(one.whole_posts for one in records)):
        yield from cached.tolist()
        return
    ensemble = Ensemble(replace(options, threshold=THRESHOLD, heeds_marks=False))

    def read(row: int) -> Post:
        """Unless the runs look at its pictures, the cache has their words already."""
        return posts[row] if posts[row].picture_key and ensemble.sees_scene else replace(posts[row], pictures=())

    for rows in chunks(range(len(posts)), _AT_ONCE):
        probabilities = {row: float(cached[row]) for row in rows}
        anew = [row for row in rows if (scenes and posts[row].picture_key) or ensemble.reads_in_parts(posts[row])]
        for row, prediction in ensemble.predict_each(read, anew, pictures=scenes):
            if isinstance(prediction, str):
                if strict:
                    raise InputError(f"The post {posts[row].id} must be read again, in parts. {prediction}")
            elif prediction["probability"] is not None:
                probabilities[row] = prediction["probability"]
        yield from probabilities.values()
