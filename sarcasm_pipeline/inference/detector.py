"""The public way to score new posts."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.data.columns import ReadingOptions, plain_name
from sarcasm_pipeline.data.memory import Table, is_table, post_from
from sarcasm_pipeline.data.pictures import AnyPicture
from sarcasm_pipeline.data.tables import open_table
from sarcasm_pipeline.encoders.engine import Compute
from sarcasm_pipeline.inference.ensemble import Ensemble, EnsembleOptions, Prediction
from sarcasm_pipeline.inference.explain import explain
from sarcasm_pipeline.inference.tables import RowWorker
from sarcasm_pipeline.metrics import decide
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.locate import locate_run

Pictures = AnyPicture | Sequence[AnyPicture] | None
Context = str | Sequence[str] | None


@dataclass(frozen=True)
class RunChoice:
    """Runs as a user names them, and how they are to score."""

    runs: tuple[str | Path | None, ...]  # None is the ready model.
    head: str | None = None
    encoders: tuple[Path, ...] = ()
    precision_target: float | None = None
    threshold: float | None = None
    compute: Compute = field(default_factory=Compute)

    def located(self) -> EnsembleOptions:
        if self.threshold is not None and self.precision_target is not None:
            raise InputError("A precision target picks the threshold. Give one of the two.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold is {self.threshold}, and must be a probability from 0 to 1.")
        if self.compute.precision not in (None, "fp32"):
            raise InputError("A run scores in its own precision, or in fp32. Give fp32, or leave the precision out.")
        runs = list(map(locate_run, self.runs))
        options = EnsembleOptions(runs, self.head, self.encoders, self.precision_target, self.compute).with_threshold()
        return options if self.threshold is None else replace(options, threshold=self.threshold)


class Detector:
    """A trained run with its encoders. Make one with `from_pretrained`; threads may share it.

    Its pickle holds only what names it. Another process opens the run when it first scores, and then keeps it.
    """

    def __init__(self, _choice: RunChoice, _weights: tuple[str, ...]) -> None:
        self._choice, self._weights = _choice, _weights
        self._by_process: dict[int, Ensemble] = {}  # An engine's threads do not survive a fork.

    @classmethod
    def from_pretrained(
        cls,
        run: str | Path | Sequence[str | Path] | None = None,
        *,
        threshold: float | None = None,
        precision_target: float | None = None,
        head: str | None = None,
        encoders: Sequence[str | Path] = (),
        device: str | None = None,
        engine: str | None = None,
        precision: Literal["fp32"] | None = None,
    ) -> Self:
        """Open a run by its folder or its Hugging Face id, or several as an ensemble. No cache is needed.

        Without `run`, it is the ready model that comes with sarc. On a CPU that runs in int8, unless `precision` is
        "fp32".

        `threshold` replaces the run's own, or `precision_target` picks one on the validation posts. `head` names the
        file of a head of your own again, as `file.py:Class`. `encoders` are the new places of encoders that came
        from local folders.
        """
        typed = (run,) if isinstance(run, str | PathLike | None) else tuple(run)
        compute = Compute(device, engine, precision)
        options = RunChoice(typed, head, tuple(map(Path, encoders)), precision_target, threshold, compute).located()
        whole = options.absolute()
        # The ready model and a run from the hub lie elsewhere on another machine, so they keep their names.
        names = tuple(
            folder if name is not None and (Path(name).expanduser() / "run.json").is_file() else name
            for name, folder in zip(typed, whole.runs, strict=True)
        )
        detector = cls(
            RunChoice(names, whole.head, (*whole.encoders,), None, whole.threshold, compute), _weights(whole)
        )
        detector._by_process[os.getpid()] = Ensemble(options)
        return detector

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling opens nothing, since a failure there would leave a pool of processes waiting for ever."""
        return type(self), (self._choice, self._weights)

    @property
    def _ensemble(self) -> Ensemble:
        if (process := os.getpid()) not in self._by_process:
            self._by_process[process] = _reopened(self._choice, self._weights, process)
        return self._by_process[process]

    @property
    def threshold(self) -> float:
        """The probability from which a post is called sarcastic."""
        return self._ensemble.threshold

    def predict_details(
        self,
        texts: Sequence[str | None] | Table | None,
        images: Sequence[Pictures] | None = None,
        *,
        tags: Sequence[str | None] | None = None,
        ocr: Sequence[str | None] | None = None,
        context: Sequence[Context] | None = None,
        columns: Mapping[str, str] | None = None,
        image_dir: str | Path | None = None,
    ) -> list[dict[str, Any]]:
        """For each post its `probability`, `label`, `notes` and `error`, as `sarc predict --json` gives them.

        It takes the posts as `predict_proba` does. A post that cannot be scored has an `error`, and raises none.
        """
        return list(self._predictions([texts, images, tags, ocr, context], columns, image_dir))

    def predict_proba(
        self,
        texts: Sequence[str | None] | Table | None,
        images: Sequence[Pictures] | None = None,
        *,
        tags: Sequence[str | None] | None = None,
        ocr: Sequence[str | None] | None = None,
        context: Sequence[Context] | None = None,
        columns: Mapping[str, str] | None = None,
        image_dir: str | Path | None = None,
        errors: Literal["raise", "nan"] = "raise",
    ) -> np.ndarray:
        """Each post's probability of being sarcastic, of shape [posts].

        Give a list for each part of the posts, with None where a post lacks it. A picture is a path, a file's bytes
        or a PIL image, and a post may have a list of them. `context` is a text, or a thread with its oldest post
        first. `tags` are for a run that was trained on image tags, and `ocr` for one that reads text inside pictures:
        where a post has none, its pictures are read.

        Or give only a table: a DataFrame, a list of dicts or a Hugging Face dataset, with `columns` and `image_dir`.

        With `errors="nan"`, a post that cannot be scored gets NaN and a warning, and the others go on. A model of
        English gives NaN for a post in another language in any case.
        """
        if errors not in ("raise", "nan"):
            raise unknown("value of errors:", str(errors), ("raise", "nan"))
        probabilities = []
        for one in self._predictions([texts, images, tags, ocr, context], columns, image_dir):
            if one["error"]:
                if errors == "raise":
                    raise InputError(f'{one["error"]} With errors="nan", the other posts are scored all the same.')
                note(f"Warning: {one['error']}")
            probabilities.append(np.nan if one["error"] else one["probability"])
        if withheld := probabilities.count(None):
            note(f"No verdict for {withheld:,} of {len(probabilities):,} posts: not in English, or deleted.")
        return np.array(probabilities, dtype=np.float64)

    def predict(
        self, texts: Sequence[str | None] | Table | None, images: Sequence[Pictures] | None = None, **more: Any
    ) -> np.ndarray:
        """1 for each post whose probability reaches `threshold`, else 0. It takes what `predict_proba` takes.

        A post whose probability is NaN gets -1.
        """
        probabilities = self.predict_proba(texts, images, **more)
        return np.where(np.isnan(probabilities), -1, decide(probabilities, self.threshold))

    def explain(
        self,
        text: str | None = None,
        image: Pictures = None,
        *,
        tags: str | None = None,
        ocr: str | None = None,
        context: Context = None,
    ) -> dict[str, Any]:
        """How far each side, word and picture region moves one post's score, as `sarc explain --json` gives it."""
        return explain(self._ensemble, post_from(text, image, tags, ocr, context))

    def _predictions(
        self, parts: list[Any], columns: Mapping[str, str] | None, image_dir: str | Path | None
    ) -> Iterator[Prediction]:
        if not is_table(parts[0]):
            if columns or image_dir:
                raise InputError("`columns` and `image_dir` go with a table of posts. With lists, give whole paths.")
            return self._of_lists(parts)
        if any(part is not None for part in parts[1:]):
            raise InputError("A table holds whole posts. Put the pictures, tags, ocr and context into its columns.")
        file = open_table(parts[0], ReadingOptions(columns or {}), Path(image_dir) if image_dir else None)
        return RowWorker(self._ensemble, file)((number, row, None) for number, row in enumerate(file.rows, 1))

    def _of_lists(self, lists: list[Any]) -> Iterator[Prediction]:
        if any(isinstance(column, AnyPicture) for column in lists):
            raise InputError("Give lists, also for one post: predict_proba([text], [image]).")
        if hasattr(lists[0], "keys") and "text" in map(plain_name, lists[0].keys()):  # A row of a DataFrame
            raise InputError("That is one post's row. Give a table, also for one post: predict_proba(df.iloc[[0]]).")
        lists = [None if column is None else list(column) for column in lists]
        count = max((len(column) for column in lists if column is not None), default=0)
        columns = [[None] * count if column is None else column for column in lists]
        if len(set(map(len, columns))) > 1:
            raise InputError("The lists differ in their number of posts. Put None where a post lacks a part.")
        return predict_posts(
            self._ensemble,
            lambda number: post_from(*(column[number] for column in columns)),
            range(count),
            pictures=lists[1] is not None,
        )


def predict_posts(
    ensemble: Ensemble, read: Callable[[int], Post], numbers: Iterable[int], pictures: bool
) -> Iterator[Prediction]:
    """For posts that are known by their place in a list. Each has an `error`, which is None if it was scored."""
    for number, one in ensemble.predict_each(read, numbers, pictures):
        if isinstance(one, str):
            unscored = dict.fromkeys(["probability", "label", *ensemble.extra_keys])
            yield unscored | {"notes": [], "error": f"Post {number}: {one}"}
        else:
            yield one | {"error": None}


def _weights(options: EnsembleOptions) -> tuple[str, ...]:
    return tuple(Run(path).outcome().weights_sha256 for path in options.runs)


@functools.lru_cache(maxsize=4)
def _reopened(choice: RunChoice, weights: tuple[str, ...], process: int) -> Ensemble:
    """A worker is sent the same detector with each of its tasks."""
    if _weights(options := choice.located()) != weights:
        raise InputError(
            f"{', '.join(map(str, options.runs))} is not the model that this detector was made from. Give every "
            "worker the same run and the same release of sarc, or make the detector again."
        )
    return Ensemble(options)
