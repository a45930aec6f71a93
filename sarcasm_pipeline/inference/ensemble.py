"""The one path from a new post to its prediction, for `predict`, `explain`, `serve` and `Detector`.

    Post ─ Ensemble.prepare ─▶ tokens and pixels ─ Ensemble.predict ─▶ encoders ─▶ heads ─▶ probability, label, notes

On a CPU, encoders and heads are compiled graphs. Once those are kept, nothing here imports torch.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from sarcasm_pipeline.core.device import choose_device, gpu_memory_explained
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.language import is_foreign
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.threads import chunks, map_ahead
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import shortened
from sarcasm_pipeline.data.pictures import MAX_PICTURES, BadPicture, decoded
from sarcasm_pipeline.data.rows import MAX_CHARACTERS
from sarcasm_pipeline.encoders.encoder import LiveEncoders, Prepared, Slot
from sarcasm_pipeline.encoders.engine import Arrays, Compute
from sarcasm_pipeline.extraction.pictures import PictureWords
from sarcasm_pipeline.inference.head import RunHead
from sarcasm_pipeline.inference.whole_posts import (
    CLASH,
    LONG_FROM,
    MARKED_PROBABILITY,
    MOST_CHARACTERS,
    Score,
    clash_probability,
    is_long,
    own_mark,
    passages_of,
    pooled,
    scene_post,
    texts_of,
)
from sarcasm_pipeline.runs.folder import Run, tunings_of
from sarcasm_pipeline.runs.locate import READY
from sarcasm_pipeline.runs.record import RunRecord
from sarcasm_pipeline.runs.validation import decision_threshold

POSTS_AT_ONCE = 512
_PICTURES_AT_ONCE = 64
_READINGS_AT_ONCE = 32
NOT_ENGLISH = "not in English"
_UNREADABLE = "picture unreadable"
_NO_WORDS = "no words found in the picture"

Item = TypeVar("Item")
# A post's probability, label and notes, and its runs' `extra_keys`. Without a verdict, the first two are None.
Prediction = dict[str, Any]
Passages = dict[str | None, Prepared]  # Those of one text. None stands for the whole post.


@dataclass(frozen=True)
class EnsembleOptions:
    """Which runs score, and how. It can be opened later, or in another process."""

    runs: Sequence[Path]
    head: str | None = None
    encoders: Sequence[Path] = ()
    precision_target: float | None = None
    compute: Compute = field(default_factory=Compute)
    threshold: float | None = None  # Once it has been worked out
    heeds_marks: bool = True  # Such as `/s`, in runs that read whole posts
    beyond_cache: bool = True  # Whether it looks for a clash, and reads the pictures of a post that has no `ocr`

    def with_threshold(self) -> Self:
        """What the threshold rests on is told now, and only once."""
        if self.threshold is not None:
            return self
        return replace(self, threshold=decision_threshold([Run(path) for path in self.runs], self.precision_target))

    def exact_on(self, device: str | None) -> Self:
        """In the precision of the runs' own features, where the ready model would otherwise run in int8."""
        return replace(self, compute=Compute(device, precision="fp32"))

    def views(self) -> set[View]:
        return {one.stream.view for run in self.runs for one in Run(run).record().inputs}

    def reads_ocr(self) -> bool:
        return any(view.reads_ocr for view in self.views())

    def extra_keys(self) -> list[str]:
        return _extra_keys([Run(run).record() for run in self.runs])

    def absolute(self) -> Self:
        head = str(Path(self.head).absolute()) if self.head and ".py:" in self.head else self.head
        return replace(
            self, runs=[*map(Path.resolve, self.runs)], head=head, encoders=[*map(Path.resolve, self.encoders)]
        )


@dataclass(frozen=True)
class PreparedPost:
    """A post as a run's encoders take it, and what a reader of its score should know."""

    readings: list[Passages]  # The one that scores highest counts. A post that gets no verdict has none.
    notes: list[str]
    ocr: str = ""  # The words in its pictures, as they were given or read
    marked: bool = False  # Whether its author says that it is sarcastic
    scene: "PreparedPost | None" = None  # As the ready model's scene run takes it
    whole: Prepared | None = None  # As a cache would hold it, for runs that correct what is made of its `readings`

    def inputs(self) -> list[Prepared]:
        """What is the same in two of them is encoded once."""
        read = [one for passages in self.readings for one in passages.values()]
        return [*read, self.whole] if self.whole else read

    def by_words(self, scores: Sequence[Score]) -> tuple[float, dict[str | None, float]]:
        """From the scores of its `inputs`: its probability without a clash, and those of the passages that count."""
        each = iter(scores)
        readings = [{passage: next(each).uncorrected for passage in passages} for passages in self.readings]
        of_passages = max(readings, key=lambda of: pooled([*of.values()]))
        probability = pooled([*of_passages.values()])
        if self.whole:
            probability = scores[-1].corrected(probability)
        return max(probability, MARKED_PROBABILITY * self.marked), of_passages


class Ensemble:
    """One run, or several whose probabilities are averaged. Threads may share it."""

    @gpu_memory_explained()
    def __init__(self, options: EnsembleOptions) -> None:
        runs, compute = [Run(path) for path in options.runs], options.compute
        self.runs, self.records = runs, [run.record() for run in runs]
        self.is_ready_model = self.records == [Run(READY).record()]  # Or a copy of it
        conventions = {record.text_convention for record in self.records}
        if len(conventions) != 1:
            raise InputError("Give one run or more, and only runs that were trained on the same kind of text.")
        (self._convention,) = conventions
        self.threshold: Any = options.with_threshold().threshold
        named: Sequence[object] = [None] * len(runs)
        if options.head:
            from sarcasm_pipeline.heads.registry import named_heads  # It imports torch, as a user's head does.

            named = named_heads(runs, options.head)
        device = choose_device(compute.device)
        compute = compute.for_ready_model(device) if self.is_ready_model else compute
        self.heads = [RunHead(run, head, device, compute) for run, head in zip(runs, named, strict=True)]
        streams = list(dict.fromkeys(one.stream for record in self.records for one in record.served_inputs))
        self._first = streams[0]  # Of a run that reads passages, or of the one that it corrects
        self.views = [view for view in View if any(stream.view == view for stream in streams)]
        self.encoders = LiveEncoders(streams, compute, options.encoders, tunings_of(runs))
        self.reads_ocr = any(view.reads_ocr for view in self.views)
        self.cleans_text = all(_cleans(stream) for stream in streams if stream.view.field == "text")
        self._picture_words = PictureWords()
        self._english = any(record.language == "en" for record in self.records)
        self.extra_keys = _extra_keys(self.records)
        self._whole_posts = "passage" in self.extra_keys
        self._scene_run = next(filter(None, map(Run.scene, runs)), None) if options.beyond_cache else None
        self.sees_scene = bool(self._scene_run) or View.PIXELS in self.views
        self._own_threshold = float(np.mean([run.outcome().threshold for run in runs]))
        self._options = options
        self._scene: Ensemble | None = None
        self._opening = threading.Lock()

    def scene(self) -> "Ensemble":
        """The runs' scene run. Its encoders are fetched and loaded only when a post has a picture."""
        run = self._scene_run
        assert run
        with self._opening:
            if not self._scene:
                compute, threshold = self._options.compute, run.outcome().threshold
                self._scene = Ensemble(EnsembleOptions([run.path], compute=compute, threshold=threshold))
        return self._scene

    def words(self, post: Post, view: View) -> str:
        """What the runs read of a view in words."""
        return post.words(view.under(self._convention))

    def prepare(self, post: Post) -> PreparedPost:
        """Check and prepare a post. Raises InputError if it cannot be scored."""
        self._check(post)
        post, notes = self._with_picture_words(post)
        prepared: dict[Slot, Any] = {}
        for view in self.views:
            content = decoded(post.pictures) if view.tower == "image" else self.words(post, view)
            prepared |= self.encoders.prepare(view, content)
        present = {view for _, view in prepared}
        absent = [view for view in self.views if view not in present and (view.joins_ocr or not view.extra)]
        lacking = list(dict.fromkeys(f"no {view.noun}" for view in absent))
        if present <= {View.CONTEXT}:
            if _NO_WORDS in notes:
                raise InputError(
                    "The post has no text, and no words were found in its picture. This run reads the words in a "
                    "picture, and does not see the scene. Give the post's text, or use a run trained on pictures."
                )
            if post.pictures and self._scene_run:
                raise InputError(
                    "The post has no text, and no words were found in its picture. A scene alone is not sarcastic: "
                    "give the words that went with it."
                )
            raise InputError(f"The post has {' and '.join(lacking)} to score.")
        if self._english and is_foreign(post.text.strip() or (post.ocr if self.reads_ocr else "")):
            return PreparedPost([], [NOT_ENGLISH], post.ocr)
        notes = [*lacking, *notes, *["context not read"] * (View.CONTEXT not in self.views and post.has(View.CONTEXT))]
        scene, whole = None, prepared if any(record.corrects_passages for record in self.records) else None
        if post.pictures and self._scene_run and (post.words() or post.ocr):
            run = self.scene()
            try:
                scene = run.prepare(scene_post(post))
            except InputError:  # Its words were given, so the file need not exist.
                notes.append(_UNREADABLE)
        if not self._whole_posts:
            notes += self.encoders.notes(prepared)
            return PreparedPost([{None: prepared}], notes, post.ocr, scene=scene, whole=whole)
        texts = texts_of(post)
        # A long text may not drown the other one, and a picture's stray words may not drown a caption.
        readings: list[Passages]
        if is_long(texts) or self.encoders.cuts_short(self._first, prepared):
            readings = [self._passages(text, prepared) for text in texts if text] or [{None: prepared}]
        else:
            readings = [{None: prepared}, *([self._passages(texts[0], prepared)] if all(texts) else [])]
        notes += dict.fromkeys(note for of in readings for one in of.values() for note in self.encoders.notes(one))
        notes += ["text truncated"] * (max(map(len, texts)) > MOST_CHARACTERS and "text truncated" not in notes)
        mark = self._options.heeds_marks and own_mark(texts[0])
        notes += [f"marked as sarcastic by its author: {shortened(mark, 40)}"] if mark else []
        return PreparedPost(readings, notes, post.ocr, bool(mark), scene, whole)

    def _passages(self, text: str, whole: Prepared) -> Passages:
        """One, if the text is short. Each takes the place of the text in the `whole` post."""
        rest = {slot: inputs for slot, inputs in whole.items() if slot[1].field != "text"}
        fitted = list(self._fitted(text)) if len(text.split()) < LONG_FROM else []
        if len(fitted) != 1:
            fitted = [item for passage in passages_of(text) for item in self._fitted(passage)]
        return {passage: {**rest, **inputs} for passage, inputs in fitted}

    def _fitted(self, passage: str) -> Iterator[tuple[str, Prepared]]:
        """In halves, where emoji or rare words make it too long for the encoder."""
        post, words = Post(text=passage), passage.split()
        each = (self.encoders.prepare(view, self.words(post, view)) for view in self.views if view.field == "text")
        inputs = {slot: of for prepared in each for slot, of in prepared.items()}
        if len(words) == 1 or not self.encoders.cuts_short(self._first, inputs):
            yield passage, inputs
        else:
            for half in (words[: len(words) // 2], words[len(words) // 2 :]):
                yield from self._fitted(" ".join(half))

    def predict(self, posts: Sequence[PreparedPost]) -> list[Prediction]:
        """Every probability, label and note that a user is given comes from here."""
        scores = self._scores(one for post in posts for one in post.inputs())
        clashes = self._clashes([post.scene for post in posts if post.scene])
        predictions = []
        for post in posts:
            own = list(islice(scores, len(post.inputs())))
            probability, of_passages = post.by_words(own) if own else (None, {})
            notes = post.notes
            if post.scene and (clash := next(clashes)) > (probability or 0):
                probability, notes, of_passages = clash, [*notes, CLASH], {}
            label = None if probability is None else int(probability >= self.threshold)
            extras = {"ocr": post.ocr, "passage": max(of_passages, key=of_passages.__getitem__, default=None)}
            predictions.append(
                {"probability": probability, "label": label, "notes": notes}
                | {key: extras[key] for key in self.extra_keys}
            )
        return predictions

    def _scores(self, inputs: Iterable[Prepared]) -> Iterator[Score]:
        for some in chunks(inputs, POSTS_AT_ONCE):
            _, outputs = self.score(some)
            mean = np.mean([of.get("uncorrected", of["probability"]) for of in outputs], axis=0)
            own = np.stack([of["probability"] for of in outputs], axis=1)
            trusts = np.stack([of.get("trust", np.ones(len(some))) for of in outputs], axis=1)
            yield from map(Score, mean.tolist(), own, trusts)

    def _clashes(self, posts: Sequence[PreparedPost]) -> Iterator[float]:
        for one in self.scene().predict(posts) if posts else ():
            yield clash_probability(one["probability"], self.scene().threshold, self._own_threshold)

    def predict_one(self, post: Post) -> Prediction:
        return self.predict([self.prepare(post)])[0]

    def predict_each(
        self, read: Callable[[Item], Post], items: Iterable[Item], pictures: bool
    ) -> Iterator[tuple[Item, Prediction | str]]:
        """Each item with its prediction, or with why it has none. Threads pay off only with `pictures` to decode."""

        def prepare(item: Item) -> tuple[Item, PreparedPost | str]:
            try:
                return item, self.prepare(read(item))
            except (ValueError, InputError) as problem:
                return item, str(problem)

        if self.reads_ocr and pictures:
            batches = chunks(map_ahead(prepare, items, ahead=self._picture_words.reader.lanes), _READINGS_AT_ONCE)
        elif self.sees_scene and pictures:
            batches = chunks(map_ahead(prepare, items, ahead=8), _PICTURES_AT_ONCE)
        else:
            batches = _by_inputs(map(prepare, items))
        for batch in batches:
            predictions = iter(self.predict([post for _, post in batch if isinstance(post, PreparedPost)]))
            yield from ((item, post if isinstance(post, str) else next(predictions)) for item, post in batch)

    @gpu_memory_explained()
    def score(self, inputs: Sequence[Prepared]) -> tuple[np.ndarray, list[Arrays]]:
        """The runs' mean probability for each of `inputs`, and all that each run's head gives."""
        vectors = self.encoders.encode(inputs)
        outputs = [head(vectors) for head in self.heads]
        probabilities = np.mean([of_run["probability"] for of_run in outputs], axis=0)
        if np.isnan(probabilities).any():
            raise SarcError("The run's scores are not numbers. Check its encoders, and train it again.")
        return probabilities, outputs

    def _with_picture_words(self, post: Post) -> tuple[Post, list[str]]:
        """Read as `extract --read-pictures` reads them, unless they are given. With notes on what was not seen."""
        if not (self.reads_ocr and post.pictures and self._options.beyond_cache):
            return post, []
        if not post.has(View.OCR):
            try:
                post = replace(post, ocr=self._picture_words.of_post(post.pictures))
            except BadPicture as problem:
                if View.TAGS not in self.views:
                    raise InputError(str(problem)) from None
                return post, [_UNREADABLE]  # Its tags stand for it, and the file need not exist.
        if self.sees_scene or View.TAGS in self.views:
            return post, []
        return post, ["picture read for its words only" if post.ocr else _NO_WORDS]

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


def _by_inputs(prepared: Iterable[tuple[Item, PreparedPost | str]]) -> Iterator[list[tuple[Item, PreparedPost | str]]]:
    """In batches of about equal work: a long post counts once for each of its passages."""
    batch, inputs = [], 0
    for item, post in prepared:
        batch.append((item, post))
        inputs += 1 if isinstance(post, str) else max(1, len(post.inputs()))
        if inputs >= POSTS_AT_ONCE:
            yield batch
            batch, inputs = [], 0
    if batch:
        yield batch


def _extra_keys(records: Sequence[RunRecord]) -> list[str]:
    """`ocr` has the words in a post's pictures, and `passage` the part of a long text that scored highest."""
    reads_ocr, whole_posts = any(one.reads_ocr for one in records), all(one.whole_posts for one in records)
    return ["ocr"] * reads_ocr + ["passage"] * whole_posts


def _cleans(stream: Stream) -> bool:
    rules = stream.fingerprint.text
    return bool(rules and rules.clean) or stream.view in (View.AS_CLEAN, View.WORDS_AS_CLEAN)
