"""`sarc train`, from the caches to a finished run. What is there already is reused or resumed.

The steps, each in a module of its own: the `corpora` are checked and joined, the user's flags give a `recipe` or else
`choosing` picks one, extraction adds the features that it lacks, and its `plan` for these posts fits the model.
"""

import functools
import platform
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import torch

from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.errors import InputError, listing
from sarcasm_pipeline.core.files import atomic, relative_path
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.heads.registry import HEADS
from sarcasm_pipeline.metrics import measure
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.locate import READY, locate_run, place_run, remember_request
from sarcasm_pipeline.runs.predictions import write_predictions
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.store.upkeep import leased_cache
from sarcasm_pipeline.training.choosing import AS_IT_IS, ChosenHead, candidates, choose
from sarcasm_pipeline.training.corpora import check_cache, prospective
from sarcasm_pipeline.training.plan import Fitted, LoadedPosts, Plan
from sarcasm_pipeline.training.recipe import Choices, Recipe, check_splits, with_features
from sarcasm_pipeline.training.roles import assign_roles
from sarcasm_pipeline.training.start import Start

_MAY_KNOW = "If these posts are from a dataset that the ready model's card names, it leads because it has learnt them."


@dataclass(frozen=True)
class Workspace:
    """Where runs go, how much memory features may take, and what computes. None is part of a run's identity."""

    runs: Path = Path("runs")
    memory: int | None = None
    device: str | None = None  # As `--device` names it


@dataclass(frozen=True)
class Trained:
    run: Run
    reused: bool
    warnings: list[str] = field(default_factory=list)  # About the cache. The run's own are in its description.
    choice: ChosenHead | None = None


def train(
    caches: Sequence[Path],
    head: str | None,
    start: str | Path | None,
    choices: Choices,
    seed: int,
    out: Path | None,
    workspace: Workspace,
) -> Trained:
    """With neither a `head` nor a `start`, cross-validation chooses between the ready model and the heads."""
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed is {seed}, and must be from 0 to {2**32 - 1}.")
    if not (paths := list({path.resolve(): path for path in caches}.values())):
        raise InputError("Give one cache or more.")
    if start and paths[1:]:
        raise InputError("--from adapts a model to one --cache. To learn from several, leave it out.")
    head_device(workspace.device)  # A typo fails before anything is read.
    recipe, choice = _named_recipe(choices, None if head == "auto" else head, start, out)
    with ExitStack() as leases:
        members = [leases.enter_context(leased_cache(path)) for path in paths]
        offered = prospective(members)
        check_splits(offered, both_classes=bool(recipe and recipe.needs_both_classes))
        warnings = [warning for member in members for warning in check_cache(member)]
        recipes = _recipes(recipe, choices, offered, members)
        if recipe:
            cache = with_features(offered, recipes, workspace.device)
        else:
            choice, recipe, cache = choose(recipes, choices, offered, workspace.device, workspace.memory)
        if as_it_is := bool(choice and choice.head == AS_IT_IS):
            note(f"Warning: {_MAY_KNOW}")
            trained, warnings = _copy_ready(out, workspace.runs), [*warnings, _MAY_KNOW]
        else:
            trained = train_run(recipe.plan(cache), seed, workspace, out)
    if any(stream.view == View.CONTEXT for stream in cache.streams) and "context" not in recipe.overrides:
        note("The posts' context has seldom helped, and is read only with --set context=true.")
    request = {**recipe.to_json(workspace.runs), "seed": seed, "as_it_is": as_it_is}
    remember_request(workspace.runs, trained.run, request)
    return replace(trained, warnings=warnings, choice=choice)


def train_run(
    plan: Plan, seed: int, workspace: Workspace, out: Path | None = None, posts: LoadedPosts | None = None
) -> Trained:
    device, record = head_device(workspace.device), plan.for_seed(seed)
    run = Run(out) if out else place_run(workspace.runs, record)
    record = replace(record, cache=relative_path(plan.cache.path.resolve(), run.path), provenance=_provenance(device))
    with run.claim(record) as held:
        if held.outcome:
            note(f"Reusing {record.title}: {run.path}")
        else:
            note(f"{'Resuming' if run.has_checkpoint() else 'Training'} {record.title}, on {device}: {run.path}")
            _write(run, plan, plan.fit(seed, device, workspace.memory, run, posts))
    return Trained(run, reused=held.outcome is not None)


def _named_recipe(
    choices: Choices, head: str | None, start: str | Path | None, out: Path | None
) -> tuple[Recipe | None, ChosenHead | None]:
    """None if the head is yet to be chosen. It comes first, so that a typo fails before any cache is read."""
    if start:
        return Start.at(locate_run(start), choices, head), None
    if head:
        return choices.recipe(head), None
    if out and Run(out).exists() and (own := Run(out).record()).head in HEADS and own.from_scratch and not own.packed:
        return choices.recipe(own.head), ChosenHead(own.head, f"{out} was started with it")
    return None, None


def _recipes(named: Recipe | None, choices: Choices, offered: Cache, members: Sequence[Cache]) -> list[Recipe]:
    """The one that is named, or those to choose from. Of several caches, an error says which lacks what."""
    if named:
        for member in members[1:]:
            assign_roles(member, named.head.type.roles, named.roles, False, named.overrides.get("tune_blocks", 0))
    try:
        if named and members[1:]:
            named.resolve(offered)
        return [named] if named else candidates(choices, offered)
    except InputError as error:
        if not members[1:]:
            raise
        lines = [f"{one.path}: {', '.join(stream.name for stream in one.streams)}" for one in members]
        raise InputError(
            f"{error}\nOnly the streams that every cache has count. They have:\n{listing(lines)}"
        ) from error


def _copy_ready(out: Path | None, runs: Path) -> Trained:
    """So that it stays as it is when sarc comes with another."""
    record = Run(READY).record()
    run = Run(out or runs / f"ready-{record.identity[:8]}")
    with run.claim(replace(record, outcome=None)) as held:
        files = (path for path in READY.rglob("*") if path.is_file() and not held.outcome)
        for path in sorted(files, key=lambda path: path == READY / "run.json"):  # A run that has its record is whole.
            with atomic(run.path / path.relative_to(READY)) as scratch:
                shutil.copyfile(path, scratch)
    return Trained(run, reused=held.outcome is not None)


def _write(run: Run, plan: Plan, fitted: Fitted) -> None:
    record, model, valid = run.record(), fitted.model, fitted.valid
    if valid:
        write_predictions(run.path / plan.valid_predictions, valid)
    run.finish(
        replace(record, tuned_inputs=model.tuning.outputs(run.add_tuning)) if model.tuning else record,
        model.own_weights(),
        fitted.history,
        replace(plan.seen, valid_probabilities=valid.probabilities) if valid else plan.seen,
        best_epoch=fitted.best_epoch,
        valid=measure(valid.labels, valid.probabilities, fitted.threshold) if valid else None,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        threshold=fitted.threshold,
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
