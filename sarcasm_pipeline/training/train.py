"""From a plan to a finished run, reusing or resuming what is already there."""

import functools
import platform
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import torch

from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.files import relative_path
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.metrics import measure
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.library import Library
from sarcasm_pipeline.runs.predictions import write_predictions
from sarcasm_pipeline.runs.seen import Seen
from sarcasm_pipeline.training.contract import check_head
from sarcasm_pipeline.training.examples import Examples, load_examples
from sarcasm_pipeline.training.loop import Trainer, reproducibly
from sarcasm_pipeline.training.model import Model
from sarcasm_pipeline.training.plan import LEARNT_FROM, Plan
from sarcasm_pipeline.training.splits import predict
from sarcasm_pipeline.training.thresholds import own_threshold
from sarcasm_pipeline.training.tuning import BlocksMaker, Tuning


@dataclass(frozen=True)
class Workspace:
    """Where runs go, how much memory features may take, and what computes. None is part of a run's identity."""

    runs: Path = Path("runs")
    memory: int | None = None
    device: str | None = None  # As `--device` names it

    @property
    def library(self) -> Library:
        return Library(self.runs)


@dataclass(frozen=True)
class Trained:
    run: Run
    reused: bool
    warnings: list[str] = field(default_factory=list)  # About the cache. The run's own are in its description.


class LoadedPosts:
    """The features of the latest run's posts, which the next seed or setting of a study needs again."""

    def __init__(self) -> None:
        self._held: dict[tuple[object, ...], list[Examples]] = {}

    def of(self, plan: Plan, device: torch.device, memory: int | None) -> list[Examples]:
        inputs, cue_free = plan.record.inputs, plan.settings.cue_free_share > 0
        if (key := (plan.cache.path, plan.record.posts_digest, cue_free, device, *inputs)) not in self._held:
            self._held.clear()  # First, to make room
            self._held[key] = load_examples(plan.cache, inputs, LEARNT_FROM, device, memory, cue_free)
        return self._held[key]


def train(
    plan: Plan,
    seed: int,
    workspace: Workspace,
    out: Path | None = None,
    posts: LoadedPosts | None = None,
    blocks: BlocksMaker | None = None,
) -> Trained:
    """A plan that tunes needs `blocks`."""
    device, record = head_device(workspace.device), plan.for_seed(seed)
    run = Run(out) if out else workspace.library.place(record)
    record = replace(record, cache=relative_path(plan.cache.path.resolve(), run.path), provenance=_provenance(device))
    with run.claim(record) as held:
        if held.outcome:
            note(f"Reusing {record.title}: {run.path}")
        else:
            note(f"{'Resuming' if run.history() else 'Training'} {record.title}, on {device}: {run.path}")
            _fit(plan, run, device, blocks, *(posts or LoadedPosts()).of(plan, device, workspace.memory))
    return Trained(run, reused=held.outcome is not None)


def new_model(plan: Plan, device: torch.device, blocks: BlocksMaker | None = None) -> Model:
    inputs, settings, tuning = plan.record.inputs, plan.settings, None
    if settings.tune_blocks:
        assert blocks, "Tuning needs the encoders' blocks."
        tuning = Tuning(inputs, settings, device, blocks)
        tuned = dict.fromkeys(one.stream.name.rpartition(":")[0] for one in inputs if one.stream.fingerprint.cut)
        note(f"Tuning {sum(one.numel() for one in tuning.parameters()):,} weights, of {', '.join(tuned)}.")
    return Model(plan.recipe.head.type, tuning.outputs() if tuning else inputs, settings, tuning).to(device)


def _fit(
    plan: Plan, run: Run, device: torch.device, blocks: BlocksMaker | None, training: Examples, valid: Examples
) -> None:
    record, settings = run.record(), plan.settings
    with reproducibly(record.seed, device):
        model = new_model(plan, device, blocks)
        trainer = Trainer(model, settings, record.seed)
        # Before, to fail early; and after, since fresh weights of zero hide a leak.
        if record.head_code:
            check_head(model, valid)
        trainer.fit(training, valid, run)
        if record.head_code:
            check_head(model, valid)
        predictions = predict(model, valid)
    write_predictions(run.path / plan.valid_predictions, predictions)
    labels, probabilities = predictions.labels, predictions.probabilities
    threshold = own_threshold(settings, labels, probabilities)
    run.finish(
        replace(record, tuned_inputs=model.tuning.outputs(run.add_tuning)) if model.tuning else record,
        model.own_weights(),
        trainer.history,
        Seen(**plan.marks, valid_labels=labels, valid_probabilities=probabilities),
        best_epoch=trainer.best_epoch,
        valid=measure(labels, probabilities, threshold),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        threshold=threshold,
    )


def _provenance(device: torch.device) -> dict[str, str]:
    cuda = device.type == "cuda"
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": torch.cuda.get_device_name(device) if cuda else f"CPU, {torch.get_num_threads()} threads",
        "sarc": VERSION,
        "python": platform.python_version(),
        **_versions(),
    }


@functools.cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in ("torch", "transformers", "numpy", "scikit-learn")}
