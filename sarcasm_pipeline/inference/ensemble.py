"""One run, or several whose probabilities are averaged, ready to score new posts."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from PIL import Image

from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.posts import Picture, Post, content_key
from sarcasm_pipeline.core.threads import chunks, map_ahead
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.cells import MAX_CHARACTERS
from sarcasm_pipeline.data.picture_cells import MAX_PICTURES
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, read_pictures
from sarcasm_pipeline.encoders.engines.choice import Compute
from sarcasm_pipeline.extraction.live import LiveEncoders, Prepared, Slot
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.training.scoring import decision_threshold, load_model, named_heads, score_vectors

POSTS_AT_ONCE = 512
_PICTURES_AT_ONCE = 64

Item = TypeVar("Item")
Read = TypeVar("Read")


@dataclass(frozen=True)
class EnsembleChoice:
    """Which runs score, and how. It can be opened later, or in another process."""

    runs: Sequence[Path]
    head: str | None = None
    encoders: Sequence[Path] = ()
    precision_target: float | None = None
    compute: Compute = field(default_factory=Compute)
    threshold: float | None = None  # Once it has been worked out

    def settled(self) -> Self:
        """With its threshold. What that rests on is told now, and only once."""
        if self.threshold is not None:
            return self
        return replace(self, threshold=decision_threshold([Run(path) for path in self.runs], self.precision_target))

    def absolute(self) -> Self:
        head = str(Path(self.head).absolute()) if self.head and ".py:" in self.head else self.head
        return replace(
            self, runs=[*map(Path.resolve, self.runs)], head=head, encoders=[*map(Path.resolve, self.encoders)]
        )


@dataclass(frozen=True)
class ReadPost:
    """A post as a run's encoders take it, and what a reader of its score should know."""

    prepared: Prepared
    notes: list[str]


@dataclass(frozen=True)
class Scored:
    probabilities: np.ndarray
    extras: list[dict[str, np.ndarray]]  # For each run


class Ensemble:
    """Threads may share it."""

    def __init__(self, choice: EnsembleChoice) -> None:
        runs, compute = [Run(path) for path in choice.runs], choice.compute
        self.records = [run.record() for run in runs]
        conventions = {record.text_convention for record in self.records}
        if len(conventions) != 1:
            raise InputError("Give one run or more, and only runs that were trained on the same kind of text.")
        (self._convention,) = conventions
        self.threshold: Any = choice.settled().threshold
        device = head_device("cpu" if compute.precision == "fp32" else compute.device)  # On CUDA, heads use fp16.
        heads = zip(runs, named_heads(runs, choice.head), strict=True)
        self._models = [load_model(run, device, named) for run, named in heads]
        streams = list(dict.fromkeys(one.stream for record in self.records for one in record.inputs))
        self.views = [view for view in View if any(stream.view == view for stream in streams)]
        self.encoders = LiveEncoders(streams, compute, choice.encoders)
        self._heads_lock = threading.Lock()  # A user's head may not be safe in threads.

    def words(self, post: Post, view: View) -> str:
        """What the runs read of a view in words."""
        return post.words(view.under(self._convention))

    def read(self, post: Post) -> ReadPost:
        """Check and prepare a post. Raises InputError if it cannot be scored."""
        self._check(post)
        prepared: dict[Slot, Any] = {}
        for view in self.views:
            content = decoded(post.pictures) if view.tower == "image" else self.words(post, view)
            prepared |= self.encoders.prepare(view, content)
        present = {view for _, view in prepared}
        lacking = [f"no {view.noun}" for view in self.views if view not in present and not view.extra]
        if present <= {View.CONTEXT}:
            raise InputError(f"The post has {' and '.join(lacking)} to score.")
        return ReadPost(prepared, [*lacking, *self.encoders.notes(prepared)])

    def in_batches(self, read: Callable[[Item], Read], items: Iterable[Item]) -> Iterator[list[Read]]:
        """As many as `score` should take at once. Threads pay off only where there are pictures to decode."""
        if View.PIXELS in self.views:
            return chunks(map_ahead(read, items, ahead=8), _PICTURES_AT_ONCE)
        return chunks(map(read, items), POSTS_AT_ONCE)

    def score(self, posts: Sequence[Prepared]) -> Scored:
        vectors = self.encoders.encode(posts)
        with self._heads_lock:
            runs = zip(self._models, self.records, strict=True)
            probabilities, extras = zip(*(score_vectors(model, of.inputs, vectors) for model, of in runs), strict=True)
        if np.isnan(probabilities).any():
            raise SarcError("The run's scores are not numbers. Check its encoders, and train it again.")
        return Scored(np.mean(probabilities, axis=0), list(extras))

    def verdict(self, probability: float, post: ReadPost) -> dict[str, Any]:
        return {"probability": float(probability), "label": int(probability >= self.threshold), "notes": post.notes}

    def judge(self, posts: Sequence[ReadPost]) -> list[dict[str, Any]]:
        if not posts:
            return []
        return list(map(self.verdict, self.score([post.prepared for post in posts]).probabilities, posts))

    def _check(self, post: Post) -> None:
        if max(map(len, (post.text, post.tags, post.ocr, post.context))) > MAX_CHARACTERS:
            raise InputError(f"The text is longer than the limit of {MAX_CHARACTERS:,} characters. Shorten it.")
        if len(post.pictures) > MAX_PICTURES:
            raise InputError(f"The post has more than the limit of {MAX_PICTURES} pictures. Leave some out.")
        if post.pictures and View.TAGS in self.views and View.PIXELS not in self.views and not post.has(View.TAGS):
            raise InputError(
                "This run was trained on image tags in place of pictures, so it cannot read a picture. Give a few "
                "words about the picture as its tags (--tags, or an image_tags column), or train on pictures."
            )


def decoded(pictures: Iterable[Picture]) -> Iterator[Image.Image]:
    """In their order, one at a time. As in a cache, a picture that a post repeats counts once."""
    seen = set()
    for picture in pictures:
        ((_, data),) = read_pictures([picture])
        try:
            if isinstance(data, BadPicture):
                raise data
            if (key := content_key(data)) not in seen:
                seen.add(key)
                yield decode_picture(data)
        except BadPicture as problem:
            raise InputError(f"The picture {picture} cannot be read: {problem}.") from None
