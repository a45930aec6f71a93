"""Training against the plain transcriptions, on random features of MMSD2.0's size. Nothing is downloaded."""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader

from benchmarks.harness import Options, count_operations, print_profile, print_ratio, race
from benchmarks.plain_mmmoe import PlainMMMoE
from benchmarks.plain_rclmufn import PlainRCLMuFN
from benchmarks.weights import mmmoe_pairs, rclmufn_pairs
from sarcasm_pipeline.core.device import autocast
from sarcasm_pipeline.core.posts import Dataset, Post
from sarcasm_pipeline.core.streams import Fingerprint, Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.heads.registry import find_head
from sarcasm_pipeline.runs.record import Input
from sarcasm_pipeline.store.index import Cache, Placement
from sarcasm_pipeline.store.shards import ShardSet, key_array, write_shard
from sarcasm_pipeline.training.examples import load_examples
from sarcasm_pipeline.training.loop import Trainer
from sarcasm_pipeline.training.model import Model
from sarcasm_pipeline.training.recipe import Recipe

POSTS = 19_816
WIDTHS = {"fast": 1152, "paper": 768}  # MiniLM's three layers, and CLIP L/14's embedding
PEER = "the plain transcription"


class Pair:
    """A head in sarc's trainer, and its plain transcription with the same weights under torch's default AdamW."""

    def __init__(self, head: str, preset: str, posts: int, options: Options, device: Any = "cpu") -> None:
        recipe, self.device = Recipe(find_head(head), preset), torch.device(device)
        self.settings = settings = recipe.settings("mmsd2", POSTS)
        random, roles, width = np.random.default_rng(0), recipe.head.type.roles, WIDTHS[preset]
        self.features = {role: random.standard_normal((posts, width), np.float32).astype(np.float16) for role in roles}
        self.labels = random.integers(2, size=posts)
        cache, inputs = self._cache(options)
        (self.examples,) = load_examples(cache, inputs, ["train"], self.device)
        torch.manual_seed(0)
        self.trainer = Trainer(Model(recipe.head.type, inputs, settings).to(self.device), settings, seed=0)
        moe = head == "mmmoe"
        plain = PlainMMMoE(width, width, settings) if moe else PlainRCLMuFN(dict.fromkeys(roles, width), settings)
        self.plain = plain.to(self.device)
        for ours, theirs in (mmmoe_pairs if moe else rclmufn_pairs)(self.trainer.model.head, plain, lambda p: p.data):
            theirs.copy_(ours)
        self.optimizer = torch.optim.AdamW(
            plain.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
        )
        self.scaler = torch.GradScaler(self.device.type, enabled=self.device.type == "cuda")
        rows = np.arange(settings.batch_size)
        self.our_batch = self.examples.take(rows), self.examples.targets(rows, self.device)
        self.plain_batch = (
            {role: torch.from_numpy(x[rows]) for role, x in self.features.items()},
            self.our_batch[1].labels,
        )
        self._require_the_same_loss()
        self.step()  # The first step allocates the optimiser's state.
        self.plain_steps([self.plain_batch])

    def step(self) -> None:
        self.trainer.step(*self.our_batch)

    def plain_steps(self, batches: Iterable[tuple[dict[str, Tensor], Tensor]]) -> None:
        for features, labels in batches:
            with autocast(self.device):
                loss = self._plain_loss(features, labels)
            self.optimizer.zero_grad()
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()

    def _plain_loss(self, features: dict[str, Tensor], labels: Tensor) -> Tensor:
        dropout, labels = self.settings.input_dropout, labels.to(self.device).float()
        x = {
            r: F.dropout(of.to(self.device).float(), dropout, self.plain.training)[:, None]
            for r, of in features.items()
        }
        if isinstance(self.plain, PlainMMMoE):
            return self.plain.loss(x["text"], x["image"], labels)
        return self.plain.loss(x, labels)

    def _require_the_same_loss(self) -> None:
        """Without dropout, which the two draw differently."""
        self.plain.eval()
        ours, theirs = self.trainer.model.eval().loss(*self.our_batch), self._plain_loss(*self.plain_batch)
        print(f"  the losses agree: {ours.item():.6f} and {theirs.item():.6f}")
        torch.testing.assert_close(ours, theirs)
        self.plain.train()
        self.trainer.model.train()

    def _cache(self, options: Options) -> tuple[Cache, list[Input]]:
        keys = [str(number) for number in range(len(self.labels))]
        streams, inputs = {}, []
        for role, values in self.features.items():
            stream = Stream(role, "", View.TEXT, Fingerprint(role, str(values.shape), "text", "", "random", "fp32"))
            shard_set = ShardSet(options.scratch, stream.fingerprint)
            shard_set.adopt(write_shard(options.scratch, stream.fingerprint, keys, values))
            streams[stream] = Placement.on(shard_set, key_array(keys))
            inputs.append(Input(role, stream, shard_set.width))
        posts = [Post(key, "", int(label), "train") for key, label in zip(keys, self.labels, strict=True)]
        return Cache(options.scratch / "random.h5", Dataset("random", posts), streams, {}), inputs


class H5Posts(torch.utils.data.Dataset):
    """The usual way to feed cached features: a row of each dataset for each post."""

    def __init__(self, file: h5py.File, labels: np.ndarray) -> None:
        self.datasets, self.labels = dict(file.items()), labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[dict[str, np.ndarray], int]:
        return {role: dataset[row] for role, dataset in self.datasets.items()}, self.labels[row]


def step_fast(options: Options) -> None:
    """30 steps of MM-MoE, fast preset"""
    _steps(options, "fast", count=30, target=2.5)


def step_paper(options: Options) -> None:
    """2 steps of MM-MoE, paper preset"""
    _steps(options, "paper", count=2, target=2.2)


def epoch_mmmoe(options: Options) -> None:
    """An epoch of MM-MoE, fast preset"""
    _epoch(options, "mmmoe")


def epoch_rclmufn(options: Options) -> None:
    """An epoch of RCLMuFN, fast preset"""
    _epoch(options, "rclmufn")


def gpu_epoch(options: Options, device: Any = "cuda", posts: int = POSTS) -> None:
    """On a GPU: an epoch of MM-MoE, fast preset, with the features resident for both"""
    pair = Pair("mmmoe", "fast", posts, options, device)
    features = {role: torch.from_numpy(values).to(device) for role, values in pair.features.items()}
    labels = torch.from_numpy(pair.labels).to(device)

    def plain() -> None:
        batches = torch.randperm(posts, device=device).split(pair.settings.batch_size)
        pair.plain_steps(({role: values[rows] for role, values in features.items()}, labels[rows]) for rows in batches)

    print_ratio(
        race({"sarc": lambda: pair.trainer.epoch(pair.examples, 0), PEER: plain}, options.rounds), "sarc", PEER, 8
    )


def _steps(options: Options, preset: str, count: int, target: float) -> None:
    pair = Pair("mmmoe", preset, 256, options)
    contenders = {
        "sarc": lambda: [pair.step() for _ in range(count)],
        PEER: lambda: pair.plain_steps([pair.plain_batch] * count),
    }
    laps = race(contenders, 2 * options.rounds + 1)
    print_ratio(laps, "sarc", PEER, target)
    print_profile(count * count_operations(pair.step), laps["sarc"].median, contenders["sarc"])


def _epoch(options: Options, head: str) -> None:
    pair = Pair(head, "fast", POSTS, options)
    with h5py.File(options.scratch / "plain.h5", "w") as file:
        file.update(pair.features)
    with h5py.File(options.scratch / "plain.h5") as file:
        loader = DataLoader(H5Posts(file, pair.labels), pair.settings.batch_size, shuffle=True)
        contenders = {"sarc": lambda: pair.trainer.epoch(pair.examples, 0), PEER: lambda: pair.plain_steps(loader)}
        laps = race(contenders, options.rounds)
    print_ratio(laps, "sarc", PEER, 4)
    operations = count_operations(pair.step) * POSTS / pair.settings.batch_size
    print_profile(operations, laps["sarc"].median, lambda: [pair.step() for _ in range(10)])
