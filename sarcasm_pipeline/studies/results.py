"""Score finished runs on a split, each alone or together as an ensemble."""

import errno
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.protocols import protocol_name
from sarcasm_pipeline.core.wording import describe
from sarcasm_pipeline.encoders.tuning import TunedBlocks
from sarcasm_pipeline.heads.registry import HeadKind
from sarcasm_pipeline.metrics import decide, measure
from sarcasm_pipeline.metrics.intervals import few_posts_warnings, intervals
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import Predictions, write_predictions
from sarcasm_pipeline.runs.record import RunRecord
from sarcasm_pipeline.runs.results import Result, SeedResult
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.studies.validation import OPTIMISTIC
from sarcasm_pipeline.training.examples import load_examples
from sarcasm_pipeline.training.leaks import find_leaks
from sarcasm_pipeline.training.mismatches import input_warnings
from sarcasm_pipeline.training.roles import same_inputs
from sarcasm_pipeline.training.scoring import load_model
from sarcasm_pipeline.training.splits import predict, predictions_path
from sarcasm_pipeline.training.thresholds import Threshold, one_verdict_warnings
from sarcasm_pipeline.training.train import Workspace

ENSEMBLE = "ensemble of"  # How an ensemble's label begins


def seeds_result(runs: Sequence[Run], head: HeadKind | None, cache: Cache, split: str, workspace: Workspace) -> Result:
    """Of the seeds of one recipe, each at its own threshold."""
    scored = zip(runs, _predict(runs, [run.path for run in runs], head, cache, split, workspace), strict=True)
    seeds = [_seed(run, path, one, run.outcome().threshold) for run, (one, path) in scored]
    return _result(runs[:1], cache, split, seeds)


def ensemble_result(
    runs: Sequence[Run],
    folders: Sequence[Path | None],
    heads: Sequence[HeadKind | None],
    threshold: Threshold,
    cache: Cache,
    split: str,
    workspace: Workspace,
) -> Result:
    """Of the mean probability of one run or more. The first stands for all in what the result says of the recipe.

    Each run's predictions are kept in its one of `folders`, if it has one.
    """
    members = [
        _predict([run], [folder], head, cache, split, workspace, optional=True)[0]
        for run, folder, head in zip(runs, folders, heads, strict=True)
    ]
    (first, path), mean = members[0], np.mean([one.probabilities for one, _ in members], axis=0)
    seed = _seed(runs[0], None if runs[1:] else path, replace(first, probabilities=mean), threshold.value)
    result = _result(runs, cache, split, [seed])
    return replace(result, threshold_support=threshold.support, warnings=[*threshold.warnings, *result.warnings])


def with_warnings(result: Result, more: Sequence[str]) -> Result:
    """For a result that has its final label."""
    flagged = [run.flagged for run in result.runs if run.flagged is not None]
    verdicts = one_verdict_warnings(result.label, flagged, result.posts, result.split)
    few = few_posts_warnings(result.sarcastic or 0, result.posts, result.split)
    return replace(result, warnings=list(dict.fromkeys([*more, *result.warnings, *verdicts, *few])))


def _predict(
    runs: Sequence[Run],
    folders: Sequence[Path | None],
    head: HeadKind | None,
    cache: Cache,
    split: str,
    workspace: Workspace,
    optional: bool = False,
) -> list[tuple[Predictions, Path | None]]:
    """For runs with the same inputs: their predictions, and where those are kept. Keeping may be `optional`."""
    device, record = head_device(workspace.device), runs[0].record()
    inputs = same_inputs(cache, record, split)
    (examples,) = load_examples(cache, inputs, [split], device, workspace.memory)
    name = predictions_path(inputs, cache, split)
    scored = (predict(load_model(run, device, head, TunedBlocks), examples) for run in runs)
    return [(one, folder and _keep(one, folder, name, optional)) for folder, one in zip(folders, scored, strict=True)]


def _keep(predictions: Predictions, folder: Path, name: Path, optional: bool) -> Path | None:
    try:
        write_predictions(folder / name, predictions)
    except OSError as error:
        if not (optional and read_only(error)):
            raise
        note(f"{folder} is read-only, so its predictions are not stored.")
        return None
    return folder / name


def read_only(error: OSError) -> bool:
    return isinstance(error, PermissionError) or error.errno == errno.EROFS


def _seed(run: Run, path: Path | None, predictions: Predictions, threshold: float) -> SeedResult:
    labels, probabilities = predictions.labels, predictions.probabilities
    metrics, flagged = measure(labels, probabilities, threshold), decide(probabilities, threshold)
    spans = intervals(labels, flagged, probabilities)
    return SeedResult(run.record().seed, str(run.path), str(path or ""), metrics, threshold, int(flagged.sum()), spans)


def _result(members: Sequence[Run], cache: Cache, split: str, seeds: list[SeedResult]) -> Result:
    record, posts = members[0].record(), [cache.dataset.posts[row] for row in cache.dataset.rows(split)]
    leaks = [find_leaks(run, cache, posts) for run in members if split == "test"]
    seen, texts = (np.any([getattr(one, of) for one in leaks], axis=0) for of in ("posts", "texts"))
    warnings = [warning for one in leaks for warning in one.warnings]
    for run in members:
        warnings += input_warnings(run.record(), cache, posts)
        if split != "test":
            warnings += _own_posts_warnings(run, posts)
    if picked := len(cache.picked(split)):
        warnings.append(
            f"{picked:,} of these posts were picked in `sarc label`, so the scores do not hold for the feed."
        )
    result = new_result(record, cache, split, posts, seeds, sum(run.outcome().parameters for run in members))
    if members[1:]:
        identities = sorted(run.record().identity for run in members)
        result = replace(result, label=f"{ENSEMBLE} {len(members)}", recipe_digest=json_digest(identities))
    return replace(
        result,
        seen_in_training=int(seen.sum()),
        skipped_in_training=record.skipped,
        repeated_texts=int((texts & ~seen).sum()),
        warnings=warnings,
    )


def _own_posts_warnings(run: Run, posts: Sequence[Post]) -> list[str]:
    seen, marks, warnings = run.seen(), [post.mark() for post in posts], []
    if learnt := np.isin(marks, seen.train).sum():
        warnings.append(f"The model was trained on {learnt:,} of these posts, so its scores on them are too high.")
    if np.isin(marks, seen.valid).any():
        warnings.append(OPTIMISTIC)
    return warnings


def new_result(
    record: RunRecord, cache: Cache, split: str, posts: Sequence[Post], seeds: list[SeedResult], parameters: int
) -> Result:
    """As yet without leaks or warnings."""
    return Result(
        protocol=protocol_name(record.dataset, cache.dataset.name),
        head=record.head,
        preset=record.preset,
        overrides=record.overrides,
        label=describe(record.head, record.preset, record.overrides),
        split=split,
        cache=str(cache.path),
        data_digest=json_digest([record.counts, [post.mark() for post in posts], [post.label for post in posts]]),
        recipe_digest=replace(record, seed=0).identity,
        posts=len(posts),
        sarcastic=sum(post.label for post in posts),
        seen_in_training=0,
        skipped=cache.dataset.skipped_in(split),
        skipped_in_training=0,
        sample=bool(record.limit or cache.dataset.limit),
        image_source=record.image_source,
        encoders=record.encoders,
        features="tokens" if record.settings["tokens"] else "pooled",
        parameters=parameters,
        runs=seeds,
        threshold=float(np.mean([seed.threshold for seed in seeds])),
    )
