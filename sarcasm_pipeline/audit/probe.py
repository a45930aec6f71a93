"""Score a run on cached posts of which one side has been swapped, or rewritten in a way that should keep its label."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from random import Random

import numpy as np

from sarcasm_pipeline.audit.shortcuts import rank_tokens
from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.encoder import LiveEncoders, Prepared
from sarcasm_pipeline.encoders.engine import Compute
from sarcasm_pipeline.heads.model import load_model, score_vectors
from sarcasm_pipeline.heads.registry import HeadKind
from sarcasm_pipeline.inference.cached import as_in_use
from sarcasm_pipeline.inference.ensemble import EnsembleOptions
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.record import Input
from sarcasm_pipeline.store.features import StreamReader
from sarcasm_pipeline.store.index import Cache

_POSTS_AT_ONCE = 512

TYPO_RATE = 0.15
_CUES_OF_A_CLASS = 10
_CUES_ADDED = 2


class Probe:
    def __init__(
        self, run: Run, head: HeadKind | None, cache: Cache, inputs: Sequence[Input], device: str | None = None
    ) -> None:
        """The cache must have the streams of the run's `inputs`."""
        self._compute, self._convention = Compute(device), run.record().text_convention
        self._in_use = EnsembleOptions([run.path], compute=self._compute, beyond_cache=False)
        self._model = load_model(run, head_device(device), head, with_blocks=True)
        self._posts, self._tunings, self._inputs = cache.dataset.posts, run.tunings(), inputs
        self._readers = {one.stream: StreamReader(cache, one.stream) for one in self._inputs}
        self._text_streams = [stream for stream in self._readers if stream.view.field == "text"]
        self.reads_text = bool(self._text_streams)
        self.reads_picture = any(stream.view.side == "image" for stream in self._readers)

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
        cached = np.concatenate(parts)
        changed = [self._post(texts[n], pictures[n], rewritten.get(n)) for n in range(len(texts))]
        return np.fromiter(as_in_use(self._in_use, changed, cached), float)

    def _post(self, text: int, picture: int, rewritten: str | None) -> Post:
        own, other = self._posts[text], self._posts[picture]
        words = own.text if rewritten is None else rewritten
        return replace(own, text=words, pictures=other.pictures, picture_key=other.picture_key, tags=other.tags)

    def _prepared(self, post: Post) -> Prepared:
        prepared = {}
        for view in {stream.view for stream in self._text_streams}:
            words = post.words((View.WORDS if view.joins_ocr else View.TEXT).under(self._convention))
            prepared.update(self._encoders.prepare(view, words))
        return prepared

    @cached_property
    def _encoders(self) -> LiveEncoders:
        return LiveEncoders(self._text_streams, self._compute, tunings=self._tunings)


def text_changes(train: Sequence[Post]) -> dict[str, Callable[[Post], str]]:
    """By name. Each is seeded by the post's text."""
    cues = [token for token in rank_tokens(train) if token.kind != "word" and abs(token.z) >= 2]
    of_class = [[cue.token for cue in cues if (cue.z > 0) == label][:_CUES_OF_A_CLASS] for label in (0, 1)]

    def with_other_cues(post: Post) -> str:
        text, others = post.words(), of_class[1 - post.label]
        return " ".join([text, *Random(text).sample(others, min(_CUES_ADDED, len(others)))]).strip()

    return {
        "hashtags and emoji removed": lambda post: post.words(View.CUE_FREE),
        "the other class's cues added": with_other_cues,
        "typos": lambda post: with_typos(post.words()),
    }


def with_typos(text: str) -> str:
    """Swap, drop or double an inner letter of some longer words, and of one at least. Hashtags stay whole."""
    words, random = text.split(), Random(text)
    longer = [n for n, word in enumerate(words) if len(word) > 3 and word.isalpha() and words[n - 1 : n] != ["#"]]
    for number in random.sample(longer, min(len(longer), max(1, round(TYPO_RATE * len(longer))))):
        word = words[number]
        at = random.randrange(1, len(word) - 2)
        first, second = word[at], word[at + 1]
        typed = random.choice([second, first * 2 + second, *[second + first] * (first != second)])
        words[number] = word[:at] + typed + word[at + 2 :]
    return " ".join(words)
