"""Score a run on cached posts of which one side has been swapped or rewritten."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.engines.choice import Compute
from sarcasm_pipeline.encoders.tuning import TunedBlocks
from sarcasm_pipeline.extraction.extend import extend_cache
from sarcasm_pipeline.extraction.live import LiveEncoders, Prepared
from sarcasm_pipeline.heads.registry import HeadKind
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.store.reader import StreamReader
from sarcasm_pipeline.training.roles import same_inputs
from sarcasm_pipeline.training.scoring import load_model, score_vectors
from sarcasm_pipeline.workers.executor import Executor

_POSTS_AT_ONCE = 512


class Probe:
    def __init__(self, run: Run, head: HeadKind | None, cache: Cache, split: str, device: str | None = None) -> None:
        self._compute, self._convention = Compute(device), run.record().text_convention
        self._model = load_model(run, head_device(device), head, TunedBlocks)
        self._posts, self._tunings = cache.dataset.posts, run.tunings()
        self._inputs = same_inputs(cache, run.record(), split)
        extend_cache(cache, (one.stream for one in self._inputs), Executor(), device, self._tunings)
        self._readers = {one.stream: StreamReader(cache, one.stream) for one in self._inputs}
        self._text_streams = [stream for stream in self._readers if stream.view.field == "text"]
        self.reads_text, self.reads_picture = (
            bool(self._text_streams),
            any(stream.view.side == "image" for stream in self._readers),
        )

    def probabilities(self, texts: np.ndarray, pictures: np.ndarray, rewritten: Mapping[int, str]) -> np.ndarray:
        """Post `i` has the text of the cache's row `texts[i]`, or else `rewritten[i]`, and the picture of another."""
        parts = []
        for some in chunks(range(len(texts)), _POSTS_AT_ONCE):
            vectors: dict = {}
            for stream, reader in self._readers.items():
                rows = (texts if stream.view.side == "text" else pictures)[some]
                vectors[stream] = np.split(reader.read(rows), np.cumsum(reader.lengths[rows])[:-1])
            if new := {place: rewritten[post] for place, post in enumerate(some) if post in rewritten}:
                posts = (Post(text=text, ocr=self._posts[texts[some[place]]].ocr) for place, text in new.items())
                prepared = list(map(self._prepared, posts))
                for stream, encoded in self._encoders.encode(prepared).items():
                    for place, values in zip(new, encoded, strict=True):
                        vectors[stream][place] = values
            parts.append(score_vectors(self._model, self._inputs, vectors)[0])
        return np.concatenate(parts)

    def _prepared(self, post: Post) -> Prepared:
        prepared = {}
        for view in {stream.view for stream in self._text_streams}:
            words = post.words((View.WORDS if view.joins_ocr else View.TEXT).under(self._convention))
            prepared.update(self._encoders.prepare(view, words))
        return prepared

    @cached_property
    def _encoders(self) -> LiveEncoders:
        return LiveEncoders(self._text_streams, self._compute, tunings=self._tunings)
