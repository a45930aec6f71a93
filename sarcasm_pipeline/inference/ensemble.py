"""One run, or several whose probabilities are averaged, ready to score new posts."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from sarcasm_pipeline.core.conventions import to_convention
from sarcasm_pipeline.core.device import default_device
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.posts import Picture, clean_text
from sarcasm_pipeline.core.streams import image_source
from sarcasm_pipeline.core.threads import chunks, map_ahead
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, read_pictures, to_rgb
from sarcasm_pipeline.data.records import MAX_CHARACTERS
from sarcasm_pipeline.encoders.live import LiveEncoders, Prepared
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.training.scoring import decision_threshold, load_model, named_heads, score_vectors

POSTS_AT_ONCE = 512
_PICTURES_AT_ONCE = 64

Item = TypeVar("Item")
Read = TypeVar("Read")

AnyPicture = str | Path | bytes | Image.Image
# A PIL image reads its file on first use, which is not safe in threads, and one image may serve many posts.
_OPEN_PICTURES = threading.Lock()
_NAMES = {"text": "text", "pixels": "picture", "tags": "image tags", "ocr": "text in the picture"}


@dataclass(frozen=True)
class NewPost:
    """What a run reads of a post, by view, and the same as its encoders take it."""

    views: dict[str, Any]
    prepared: Prepared
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scored:
    probabilities: np.ndarray
    extras: list[dict[str, np.ndarray]]  # For each run
    truncated: list[bool]


class Ensemble:
    def __init__(
        self,
        runs: Sequence[Path],
        head: str | None = None,
        encoders: Sequence[Path] = (),
        precision_target: float | None = None,
    ) -> None:
        folders = [Run(path) for path in runs]
        self.records = [run.record() for run in folders]
        conventions = {record.text_convention for record in self.records}
        if len(conventions) != 1:
            raise InputError("Give one run or more, and only runs that were trained on the same kind of text.")
        (self._convention,) = conventions
        self.threshold = decision_threshold(folders, precision_target)
        self._device = default_device()
        heads = zip(folders, named_heads(folders, head), strict=True)
        self._models = [load_model(run, self._device, named) for run, named in heads]
        self._streams = list(dict.fromkeys(one.stream for record in self.records for one in record.inputs))
        self.views = [view for view in _NAMES if any(stream.view == view for stream in self._streams)]
        self.encoders = LiveEncoders(self._streams, self._device, encoders)
        self._lock = threading.Lock()  # Tokenizers are not safe in threads, and the cores are busy anyway.

    def read(self, text: str = "", image: AnyPicture | None = None, tags: str = "", ocr: str = "") -> NewPost:
        """Check and prepare a post. Raises InputError if it cannot be scored."""
        if max(len(text), len(tags), len(ocr)) > MAX_CHARACTERS:
            raise InputError(f"The text is longer than the limit of {MAX_CHARACTERS:,} characters. Shorten it.")
        if image is not None and image_source(self._streams) == "tags" and not tags.strip():
            raise InputError(
                "This run was trained on image tags in place of pictures, so it cannot read a picture. Give a few "
                "words about the picture as its tags (--tags, or an image_tags column), or train on pictures."
            )
        given = {
            "text": to_convention(clean_text(text), self._convention),
            "tags": clean_text(tags),
            "ocr": clean_text(ocr),
            "pixels": _rgb(image) if image is not None and "pixels" in self.views else None,
        }
        views = {view: given[view] for view in self.views if given[view]}
        if not views:
            raise InputError(f"The post has no {' and no '.join(_NAMES[view] for view in self.views)} to score.")
        prepared = {slot: v for view, value in views.items() for slot, v in self.encoders.prepare(view, value).items()}
        notes = [f"no {_NAMES[view]}" for view in self.views if view not in (*views, "ocr")]
        return NewPost(views, prepared, notes)

    def in_batches(self, read: Callable[[Item], Read], items: Iterable[Item]) -> Iterator[list[Read]]:
        """As many as `score` should take at once. Threads pay off only where there are pictures to decode."""
        if "pixels" in self.views:
            return chunks(map_ahead(read, items, ahead=8), _PICTURES_AT_ONCE)
        return chunks(map(read, items), POSTS_AT_ONCE)

    def score(self, posts: Sequence[Prepared]) -> Scored:
        with self._lock:
            encoded = self.encoders.encode(posts, self._streams)
            runs = zip(self._models, self.records, strict=True)
            probabilities, extras = zip(*(score_vectors(m, r.inputs, encoded.vectors) for m, r in runs), strict=True)
        if np.isnan(probabilities).any():
            raise SarcError("The run's scores are not numbers. Check its encoders, and train it again.")
        return Scored(np.mean(probabilities, axis=0), list(extras), encoded.truncated)

    def verdict(self, scored: Scored, number: int, notes: Sequence[str]) -> dict[str, Any]:
        probability, notes = (
            float(scored.probabilities[number]),
            [*notes, *["text truncated"] * scored.truncated[number]],
        )
        return {"probability": probability, "label": int(probability >= self.threshold), "notes": notes}

    def judge(self, post: NewPost) -> dict[str, Any]:
        return self.verdict(self.score([post.prepared]), 0, post.notes)


@dataclass(frozen=True)
class EnsembleChoice:
    """An `Ensemble`'s arguments, for opening it later or in another process."""

    runs: Sequence[Path]
    head: str | None
    encoders: Sequence[Path]
    precision_target: float | None

    def open(self) -> Ensemble:
        return Ensemble(self.runs, self.head, self.encoders, self.precision_target)

    def threshold(self) -> float:
        return decision_threshold([Run(path) for path in self.runs], self.precision_target)

    def absolute(self) -> "EnsembleChoice":
        head = str(Path(self.head).absolute()) if self.head and ".py:" in self.head else self.head
        return EnsembleChoice(
            [*map(Path.resolve, self.runs)], head, [*map(Path.resolve, self.encoders)], self.precision_target
        )


def _rgb(image: AnyPicture) -> Image.Image:
    try:
        if isinstance(image, Image.Image):
            with _OPEN_PICTURES:
                return to_rgb(image)
        data = image if isinstance(image, bytes) else next(read_pictures([Picture(str(image))]))[1]
        if isinstance(data, BadPicture):
            raise data
        return decode_picture(data)
    except BadPicture as problem:
        name = f" {image}" if isinstance(image, str | Path) else ""
        raise InputError(f"The picture{name} cannot be read: {problem}.") from None
