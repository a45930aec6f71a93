"""The posts of a split in batches, from the device's memory or else from the shards, and a model's scores of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sarcasm_pipeline.core.device import free_memory, to_device
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.heads.base import Targets
from sarcasm_pipeline.heads.inputs import Padded
from sarcasm_pipeline.heads.model import Model
from sarcasm_pipeline.runs.predictions import Predictions, fused_rows
from sarcasm_pipeline.runs.record import Input
from sarcasm_pipeline.store.features import StreamReader
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.corpora import Corpora, balanced_draw
from sarcasm_pipeline.training.roles import in_view

_BATCHES_A_POOL = 32
_SCORED_AT_ONCE = 256
_FEED_POSTS = 4000
_BYTES_AT_ONCE = 64 * 2**20  # On their way to the device


class Column:
    """One stream, for the posts of one split."""

    def __init__(self, reader: StreamReader, posts: np.ndarray, device: torch.device, resident: bool) -> None:
        self._reader, self._posts, self._device = reader, posts, device
        self.lengths = reader.lengths[posts]
        self._starts = np.cumsum(self.lengths) - self.lengths
        self._resident = self._load() if resident else None

    def take(self, rows: np.ndarray) -> Padded:
        rows = rows % len(self._posts)  # A picture is the same in every form of a post.
        if self._resident is None:
            return Padded.picked(self._read(rows), self.lengths[rows])
        return Padded.picked(self._resident, self.lengths[rows], self._starts[rows])

    def _load(self) -> Tensor:
        """Piece by piece, so that a GPU can hold more than the host has room for."""
        width = self._reader.width
        vectors = torch.empty(int(self.lengths.sum()), width, dtype=torch.float16, device=self._device)
        longest = vectors.element_size() * width * max(1, int(self.lengths.max()))
        for rows in _cut(np.arange(len(self._posts)), max(1, _BYTES_AT_ONCE // longest)):
            piece, start = torch.from_numpy(self._reader.read(self._posts[rows])), int(self._starts[rows[0]])
            vectors[start : start + len(piece)] = piece
        return vectors

    def _read(self, rows: np.ndarray) -> Tensor:
        return to_device(torch.from_numpy(self._reader.read(self._posts[rows])), self._device)


class Examples:
    """The posts of one split, with a column for each input.

    With two `forms`, row `len(self) + i` is post `i` without its hashtags and emoji.
    """

    def __init__(self, cache: Cache, inputs: Sequence[Input], rows: np.ndarray, columns: list[Column]) -> None:
        posts = [cache.dataset.posts[row] for row in rows]
        self.ids = [post.id for post in posts]
        self.labels = np.array([post.label for post in posts], dtype=np.int64)
        self._columns, self._roles = columns, [one.role for one in inputs]
        # Where the posts come from several caches, which of them are each one's
        self.corpora = cache.corpus_of(rows) if isinstance(cache, Corpora) else {}
        self.forms = max(len(column.lengths) for column in columns) // len(rows)
        self._pictures = np.full(len(rows), -1, dtype=np.int64)
        if image := next((one.stream for one in inputs if one.role == "image"), None):
            # Posts have the same place in the store exactly when they have the same content key.
            shard, row = cache.streams[image].shard[rows].astype(np.int64), cache.streams[image].row[rows]
            self._pictures = np.where(shard < 0, -1, (shard << 32) + row)
        lengths = sum(column.lengths[: len(rows)] for column in columns)
        self._lengths = lengths if any(one.stream.fingerprint.tokens for one in inputs) else None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> list[Padded]:
        return [column.take(rows) for column in self._columns]

    def numbers(self, role: str) -> np.ndarray:
        """Of an input that is one number for each post."""
        column = self._columns[self._roles.index(role)]
        return column.take(np.arange(len(self))).values.flatten().float().cpu().numpy()

    def targets(self, rows: np.ndarray, device: torch.device) -> Targets:
        rows = rows % len(self)
        labels, pictures = torch.from_numpy(self.labels[rows]).float(), torch.from_numpy(self._pictures[rows])
        return Targets(to_device(labels, device), to_device(pictures, device))

    def batches(self, size: int, most: int | None = None) -> list[np.ndarray]:
        """Every post once, or the same `most` of them, in a fixed order."""
        rows = np.random.default_rng(0).permutation(len(self))[:most] if most else np.arange(len(self))
        return _cut(self._by_length(rows), size)

    def epoch_size(self, least_share: float) -> int:
        return len(self._epoch(least_share, np.random.default_rng(0)))

    def repeats(self, least_share: float) -> tuple[np.ndarray, int]:
        """The rarer class's posts, and how many more of them an epoch needs to give it `least_share`."""
        rare = np.flatnonzero(self.labels == (self.labels.mean() < 0.5))
        return rare, max(0, round((len(self) - len(rare)) * least_share / (1 - least_share)) - len(rare))

    def shuffled_batches(self, size: int, least_share: float, random: np.random.Generator) -> list[np.ndarray]:
        """An epoch's posts. With tokens, a batch holds posts of like length."""
        pools = _cut(random.permutation(self._epoch(least_share, random)), size * _BATCHES_A_POOL)
        batches = [batch for pool in pools for batch in _cut(self._by_length(pool), size)]
        return [batches[number] for number in random.permutation(len(batches))]

    def _epoch(self, least_share: float, random: np.random.Generator) -> np.ndarray:
        """Every post, and a rare class's `repeats`; or, of several corpora, a balanced draw."""
        if self.corpora:
            return balanced_draw(list(self.corpora.values()), self.labels, random)
        rows, (rare, more) = np.arange(len(self)), self.repeats(least_share)
        return np.concatenate([rows, np.resize(random.permutation(rare), more)]) if more else rows

    def _by_length(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._lengths is None else rows[np.argsort(np.take(self._lengths, rows), kind="stable")]


def require_labels(cache: Cache) -> None:
    if (posts := cache.dataset.posts) and all(post.label == NO_LABEL for post in posts):
        if lost := cache.answers.lost:
            raise InputError(
                f"{lost:,} labels from `sarc label` fit none of the posts of {cache.path}, as those are read now. If "
                "you named another --column for the text, name the right one again, and they count as before."
            )
        raise InputError(
            f"None of the {len(posts):,} posts of {cache.path} has a label. Label some with "
            f"`sarc label --cache {cache.path}`. To score unlabelled posts with a run, use `sarc predict`."
        )


def split_rows(cache: Cache, split: str) -> np.ndarray:
    if not (rows := cache.dataset.rows(split)):
        require_labels(cache)
        skipped = cache.dataset.skipped_in(split)
        fix = f"All {skipped:,} were skipped: mend their pictures" if skipped else f"Give some the split {split}"
        if cache.answers.in_file and not skipped:
            raise InputError(f"{cache.path} has no {split} posts yet. Go on with `sarc label --cache {cache.path}`.")
        raise InputError(f"{cache.path} has no {split} posts. {fix}, and run `sarc extract` again.")
    return np.array(rows)


def feed_rows(cache: Cache) -> np.ndarray:
    """A sample of all its posts, labelled or not, but for the test posts. It shows what new posts will be like."""
    posts = cache.dataset.posts
    rows = np.random.default_rng(0).permutation(len(posts)).tolist()
    return np.sort([row for row in rows if posts[row].split != "test"][:_FEED_POSTS] or rows[:1])


def load_examples(
    cache: Cache,
    inputs: Sequence[Input],
    splits: Sequence[str | np.ndarray],
    device: torch.device,
    memory: int | None = None,
    cue_free: bool = False,
) -> list[Examples]:
    """Splits go by name or by rows. Streams stay resident, smallest first, within `memory`: half of what is free."""
    rows = [split_rows(cache, split) if isinstance(split, str) else split for split in splits]
    twins = [
        [in_view(cache, s, View.CUE_FREE)] * (cue_free and s.view == View.TEXT) for s in (i.stream for i in inputs)
    ]
    readers = [StreamReader(cache, one.stream, *twin) for one, twin in zip(inputs, twins, strict=True)]

    def in_all_forms(reader: StreamReader, posts: np.ndarray) -> np.ndarray:
        return (np.arange(0, len(reader.lengths), len(cache.dataset.posts))[:, None] + posts).ravel()

    sizes = np.array([reader.size(in_all_forms(reader, np.concatenate(rows))) for reader in readers])
    order = np.argsort(sizes, kind="stable")
    resident = np.empty(len(sizes), dtype=bool)
    resident[order] = np.cumsum(sizes[order]) <= (free_memory(device) // 2 if memory is None else memory)
    if memory != 0 and not resident.all():
        note(f"{sizes[~resident].sum() / 1e6:,.1f} MB of features do not fit in memory, and stream from disk.")
    return [
        Examples(
            cache,
            inputs,
            posts,
            [Column(r, in_all_forms(r, posts), device, kept) for r, kept in zip(readers, resident, strict=True)],
        )
        for posts in rows
    ]


@dataclass(frozen=True)
class Scores:
    """A head's raw outputs, in the split's order."""

    logits: Tensor
    extras: dict[str, np.ndarray]
    fused: np.ndarray


def score(model: Model, examples: Examples, form: int = 0) -> Scores:
    batches = examples.batches(_SCORED_AT_ONCE)
    mapped = np.isin(np.arange(len(examples)), fused_rows(len(examples)))
    logits, fused, extras = [], [], defaultdict(list)
    for rows in batches:
        output = model.score(examples.take(rows + form * len(examples)))
        logits.append(output.logits)
        fused.append(output.fused[torch.from_numpy(mapped[rows])])
        for name, values in output.extras.items():
            extras[name].append(values)
    order = np.concatenate(batches)

    def in_order(parts: list[Tensor], rows: np.ndarray = order) -> np.ndarray:
        return torch.cat(parts).cpu().numpy()[np.argsort(rows)]

    named = {name: in_order(parts) for name, parts in extras.items()}
    scores = Scores(torch.from_numpy(in_order(logits)), named, in_order(fused, order[mapped[order]]))
    if not scores.logits.isfinite().all():
        raise SarcError("The head's scores are not finite. Train with a lower --set learning_rate=….")
    return scores


def predict(model: Model, examples: Examples) -> Predictions:
    scores = score(model, examples)
    probabilities = model.probabilities(scores.logits).numpy()
    return Predictions(examples.ids, examples.labels, probabilities, scores.extras, scores.fused)


def _cut(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
