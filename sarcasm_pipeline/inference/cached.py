"""Cached posts as a run scores them in use, for training, evaluation and audits."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.encoders.encoder import Encoder
from sarcasm_pipeline.inference.ensemble import Ensemble, EnsembleOptions
from sarcasm_pipeline.inference.whole_posts import is_long, texts_of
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
    runs = [Run(path) for path in options.runs]
    scenes = options.beyond_cache and any(run.record().has_scene for run in runs)
    in_parts = [_read_in_parts(run) for run in runs if run.record().whole_posts]
    # Few posts may need the encoders, or none.
    ensemble = functools.cache(lambda: Ensemble(replace(options, threshold=THRESHOLD, heeds_marks=False)))

    def read(row: int) -> Post:
        """Unless the runs look at its pictures, the cache has their words already."""
        return posts[row] if posts[row].picture_key and ensemble().sees_scene else replace(posts[row], pictures=())

    for rows in chunks(range(len(posts)), _AT_ONCE):
        probabilities = {row: float(cached[row]) for row in rows}
        anew = [row for row in rows if (scenes and posts[row].picture_key) or any(of(posts[row]) for of in in_parts)]
        for row, prediction in ensemble().predict_each(read, anew, pictures=scenes) if anew else ():
            if isinstance(prediction, str):
                if strict:
                    raise InputError(f"The post {posts[row].id} must be read again, in parts. {prediction}")
            elif prediction["probability"] is not None:
                probabilities[row] = prediction["probability"]
        yield from probabilities.values()


def _read_in_parts(run: Run) -> Callable[[Post], bool]:
    """Which posts `Ensemble.prepare` reads otherwise than whole. That takes a tokenizer, and no weights."""
    stream = (record := run.record()).served_inputs[0].stream
    view, inputs = stream.view.under(record.text_convention), Encoder(stream, "cpu", tunings=run.tunings()).inputs

    def in_parts(post: Post) -> bool:
        return all(texts := texts_of(post)) or is_long(texts) or inputs.prepare([post.words(view)])[0].truncated

    return in_parts
