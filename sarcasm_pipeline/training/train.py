"""From a recipe and a cache to a finished run, reusing or resuming what is already there."""

import platform
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from sarcasm_pipeline.core.conventions import convention_of
from sarcasm_pipeline.core.device import default_device
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import relative_path
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.metrics import measure
from sarcasm_pipeline.runs.folder import Run, Seen
from sarcasm_pipeline.runs.library import Library
from sarcasm_pipeline.runs.predictions import write_predictions
from sarcasm_pipeline.runs.record import RunRecord
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.training.contract import check_head
from sarcasm_pipeline.training.examples import load_examples, split_rows
from sarcasm_pipeline.training.loop import Trainer, reproducibly
from sarcasm_pipeline.training.model import Model
from sarcasm_pipeline.training.recipe import Recipe
from sarcasm_pipeline.training.roles import assign_roles, cue_free_twin, extra_input
from sarcasm_pipeline.training.scoring import posts_digest, predict, predictions_path

# Training never reads a test post.
_SPLITS = ("train", "valid")


@dataclass(frozen=True)
class Workspace:
    """Where runs go, and how much memory features may take: neither changes a result."""

    runs: Path = Path("runs")
    memory: int | None = None

    @property
    def library(self) -> Library:
        return Library(self.runs)


@dataclass(frozen=True)
class Trained:
    run: Run
    reused: bool


def plan_run(recipe: Recipe, cache: Cache, seed: int) -> RunRecord:
    """The record that this training would have. Refuses a cache on which it cannot work."""
    dataset = cache.dataset
    counts = {split: count for split, count in dataset.counts().items() if split in _SPLITS}
    for split, count in counts.items():
        split_rows(cache, split)
        if count["sarcastic"] in (0, count["posts"]):
            raise InputError(
                f"The {split} posts of {cache.path} all have the same label. "
                "Training needs sarcastic and other posts in both train and valid."
            )
    settings = recipe.settings(dataset.name, counts["train"]["posts"])
    inputs = assign_roles(cache, recipe.head.type.roles, recipe.roles, settings.tokens)
    inputs += [extra_input(cache, inputs, View.OCR)] if settings.ocr else []
    return RunRecord(
        head=recipe.head.name,
        head_code=recipe.head.code,
        preset=recipe.preset,
        overrides=dict(recipe.overrides),
        settings=asdict(settings),
        seed=seed,
        inputs=inputs,
        dataset=dataset.name,
        text_convention=convention_of(dataset.name, (post.words() for post in dataset.posts if post.split == "train")),
        posts_digest=posts_digest(cache, inputs, _SPLITS),
        counts=counts,
        limit=dataset.limit,
        skipped=dataset.skipped_in(*_SPLITS),
        provenance=_provenance(),
    )


def lacking_streams(record: RunRecord, cache: Cache) -> list[Stream]:
    """The cue-free views that must be added to `cache` before this run can train."""
    texts = (one.stream for one in record.inputs if record.settings["cue_free_share"] and one.stream.view == View.TEXT)
    return [twin for stream in dict.fromkeys(texts) if (twin := cue_free_twin(cache, stream)) not in cache.streams]


def train(recipe: Recipe, cache: Cache, seed: int, workspace: Workspace, out: Path | None = None) -> Trained:
    return train_planned(recipe, plan_run(recipe, cache, seed), cache, workspace, out)


def train_planned(recipe: Recipe, record: RunRecord, cache: Cache, workspace: Workspace, out: Path | None) -> Trained:
    """For a caller that has the plan already: making it hashes every post."""
    run = Run(out) if out else workspace.library.place(record)
    with run.claim(replace(record, cache=relative_path(cache.path.resolve(), run.path))) as held:
        if held.outcome:
            note(f"Reusing {record.title}: {run.path}")
        else:
            note(f"{'Resuming' if run.history() else 'Training'} {record.title}: {run.path}")
            _fit(recipe, record, cache, run, workspace.memory)
    return Trained(run, reused=held.outcome is not None)


def _fit(recipe: Recipe, record: RunRecord, cache: Cache, run: Run, memory: int | None) -> None:
    device = default_device()
    settings = recipe.head.type.settings_type.of(record.settings)
    training, valid = load_examples(cache, record.inputs, _SPLITS, device, memory, settings.cue_free_share > 0)
    with reproducibly(record.seed, device):
        model = Model(recipe.head.type, record.inputs, settings).to(device)
        trainer = Trainer(model, settings, record.seed)
        # Before, to fail early; and after, since fresh weights of zero hide a leak.
        if record.head_code:
            check_head(model, valid)
        trainer.fit(training, valid, run)
        if record.head_code:
            check_head(model, valid)
    predictions, posts = predict(model, valid), cache.dataset.posts
    write_predictions(run.path / predictions_path(record.inputs, cache, "valid"), predictions)
    trained_on, validated_on = (np.array([posts[row].mark() for row in cache.dataset.rows(s)]) for s in _SPLITS)
    run.remember(Seen(trained_on, validated_on, predictions.labels, predictions.probabilities))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    scores = measure(predictions.labels, predictions.probabilities)
    run.finish(model.state_dict(), trainer.history, trainer.best_epoch, scores, parameters)


def _provenance() -> dict[str, str]:
    device = default_device()
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": torch.cuda.get_device_name() if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads",
        "sarc": VERSION,
        "python": platform.python_version(),
        **{package: version(package) for package in ("torch", "transformers", "numpy", "scikit-learn")},
    }
