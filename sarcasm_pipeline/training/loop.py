"""The training loop: AdamW on a schedule, early stopping on validation macro F1, and resuming."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sarcasm_pipeline.core.device import autocast, default_precision
from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.progress import progress
from sarcasm_pipeline.heads.base import Targets
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.metrics import fit_calibration, measure
from sarcasm_pipeline.runs.folder import History, Run
from sarcasm_pipeline.training.examples import Examples, Padded
from sarcasm_pipeline.training.model import Model
from sarcasm_pipeline.training.neighbours import MOST_REMEMBERED, Neighbours
from sarcasm_pipeline.training.scoring import score


class Trainer:
    def __init__(self, model: Model, settings: Settings, seed: int) -> None:
        self.model, self.settings, self.seed = model, settings, seed
        self.device = model.calibration.device
        self.optimizer = torch.optim.AdamW(
            model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self.scaler = torch.GradScaler(self.device.type, enabled=default_precision(self.device) == "fp16")
        self.history: History = []
        self._best: dict[str, Tensor] = {}

    @property
    def best_epoch(self) -> int:
        """By macro F1 and, where that ties, as it does on a small or easy validation set, by loss."""
        return max(self.history, key=lambda epoch: (epoch["valid"]["macro_f1"], -epoch["valid_loss"]))["epoch"]

    def fit(self, train: Examples, valid: Examples, run: Run) -> None:
        """Train, from the run's checkpoint if it has one, and leave the model at its best epoch, ready for use."""
        if checkpoint := run.checkpoint():
            self._restore(*checkpoint)
        else:
            self.start(train)
        left = (self.settings.epochs - len(self.history)) * (len(train) + train.repeats(self.settings.least_share)[1])
        with progress("  training", left, "posts") as advance:
            while not self._done():
                started = time.perf_counter()
                loss = self.epoch(train, len(self.history), advance)
                measured = self._validate(valid)
                seconds = round(time.perf_counter() - started, 3)
                self.history.append({"epoch": len(self.history) + 1, "loss": loss, **measured, "seconds": seconds})
                if self.best_epoch == len(self.history):
                    self._best = {name: value.clone() for name, value in self.model.state_dict().items()}
                run.save_checkpoint(*self._snapshot())
        self.model.load_state_dict(self._best)
        if self.model.neighbours is not None:
            self._remember(self.model.neighbours, train)
            self._validate(valid)  # The vote needs a calibration of its own.

    def start(self, train: Examples) -> None:
        """What comes before the first epoch."""
        if self.settings.standardize:
            self.model.standardize(map(train.take, train.batches(256)))

    def epoch(self, train: Examples, number: int, advance: Callable[[int], None] = lambda posts: None) -> float:
        """One pass, and its mean loss. It is seeded by its own number, so a checkpoint needs no random state."""
        random = np.random.default_rng([self.seed, number])
        torch.manual_seed(int(random.integers(2**63)))
        batches = train.shuffled_batches(self.settings.batch_size, self.settings.least_share, random)
        if train.views > 1:
            batches = [
                rows + len(train) * (random.random(len(rows)) < self.settings.cue_free_share) for rows in batches
            ]
        total = torch.zeros((), device=self.device)
        self.model.train()
        for step, rows in enumerate(batches, number * len(batches)):
            done = step / (self.settings.epochs * len(batches))
            self.optimizer.param_groups[0]["lr"] = learning_rate(self.settings, done)
            total += self.step(train.take(rows), train.targets(rows, self.device)) * len(rows)
            advance(len(rows))
        if not math.isfinite(loss := total.item() / sum(map(len, batches))):
            raise SarcError(
                f"The loss turned {loss} in epoch {number + 1}. Train with a learning rate below "
                f"{self.settings.learning_rate:g}: --set learning_rate=…."
            )
        return loss

    def step(self, stored: Sequence[Padded], targets: Targets) -> Tensor:
        with autocast(self.device):
            loss = self.model.loss(stored, targets)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.detach()

    def _done(self) -> bool:
        epochs = len(self.history)
        return epochs >= self.settings.epochs or (epochs > 0 and epochs - self.best_epoch >= self.settings.patience)

    def _validate(self, valid: Examples) -> dict[str, Any]:
        """Epochs are compared as they would be used: after calibration, and in all views."""
        logits = torch.cat([score(self.model, valid, view).logits for view in range(valid.views)])
        labels = np.tile(valid.labels, valid.views)
        if self.settings.calibrate:
            self.model.calibration.copy_(torch.tensor(fit_calibration(logits.numpy(), labels)))
        probabilities = self.model.probabilities(logits).numpy()
        likelihoods = np.where(labels, probabilities, 1 - probabilities).clip(1e-12)
        return {"valid_loss": float(-np.log(likelihoods).mean()), "valid": measure(labels, probabilities)}

    def _remember(self, neighbours: Neighbours, train: Examples) -> None:
        posts = np.sort(np.random.default_rng(self.seed).permutation(len(train))[:MOST_REMEMBERED])
        rows = np.concatenate([posts + view * len(train) for view in range(train.views)])
        parts = np.array_split(rows, math.ceil(len(rows) / 1024))
        labels = train.targets(rows, self.device).labels
        neighbours.remember(lambda: (self.model.eval().batch(train.take(part)) for part in parts), labels)

    def _snapshot(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        moments = {f"adam{number}": of for number, of in self.optimizer.state_dict()["state"].items()}
        groups = {"model": self.model.state_dict(), "best": self._best, **moments}
        tensors = {f"{group}/{name}": value for group, of in groups.items() for name, value in of.items()}
        return tensors, {"history": self.history, "scaler": self.scaler.state_dict()}

    def _restore(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = value.clone()
        self.model.load_state_dict(groups.pop("model"))
        self._best, self.history = groups.pop("best"), state["history"]
        moments = {int(group.removeprefix("adam")): of for group, of in groups.items()}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])


def learning_rate(settings: Settings, done: float) -> float:
    """The rate when the share `done` of all planned steps has been taken."""
    if done < settings.warmup:
        return settings.learning_rate * done / settings.warmup
    decayed = (done - settings.warmup) / (1 - settings.warmup)
    share = (1 + math.cos(math.pi * decayed)) / 2 if settings.schedule == "cosine" else 1 - decayed
    return settings.learning_rate * share


@contextmanager
def reproducibly(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch and, on CUDA, allow only deterministic kernels. The caller's state returns afterwards."""
    cuda = device.type == "cuda"
    before = torch.are_deterministic_algorithms_enabled()
    with torch.random.fork_rng(devices=[device] if cuda else []):
        torch.manual_seed(seed)
        if cuda:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        try:
            yield
        finally:
            if cuda:
                torch.use_deterministic_algorithms(before)
