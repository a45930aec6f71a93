"""Score finished runs on a split, alone, together as an ensemble, or against each other."""

import errno
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from sarcasm_pipeline.core.benchmarks import protocol_name
from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.posts import NO_LABEL, SPLITS, Post
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.wording import describe
from sarcasm_pipeline.encoders.engine import Compute
from sarcasm_pipeline.extraction.extract import add_streams
from sarcasm_pipeline.heads.model import load_model
from sarcasm_pipeline.heads.registry import HeadKind, named_heads
from sarcasm_pipeline.inference.cached import as_in_use
from sarcasm_pipeline.inference.ensemble import EnsembleOptions
from sarcasm_pipeline.metrics import decide, measure
from sarcasm_pipeline.metrics.intervals import few_posts_warnings, intervals
from sarcasm_pipeline.runs.comparison import compare_results
from sarcasm_pipeline.runs.folder import Run, tunings_of
from sarcasm_pipeline.runs.locate import locate_run
from sarcasm_pipeline.runs.predictions import Predictions, write_predictions
from sarcasm_pipeline.runs.record import RunRecord
from sarcasm_pipeline.runs.results import Result, SeedResult, Study, posts_digests, run_digests, save_study
from sarcasm_pipeline.runs.validation import Threshold, chance_warnings, choose_threshold, one_verdict_warnings
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.store.upkeep import leased_cache
from sarcasm_pipeline.training.corpora import check_cache
from sarcasm_pipeline.training.examples import load_examples, predict
from sarcasm_pipeline.training.leaks import HeldOut, held_out
from sarcasm_pipeline.training.plan import predictions_path
from sarcasm_pipeline.training.roles import in_cache, same_inputs
from sarcasm_pipeline.training.train import Workspace

ENSEMBLE = "ensemble of"  # How an ensemble's label begins
ALL = "all"  # In place of a split: every labelled post that gives a fair score


def score_runs(
    named: Sequence[str | Path],
    path: Path,
    split: str,
    head: str | None,
    precision_target: float | None,
    workspace: Workspace | None = None,
    device: str | None = None,
    add_encoders: bool = False,
) -> Result:
    """A finished run, or an ensemble's mean probability, on any cache of the same encoders.

    `head` names the file of a user's head. With a `workspace`, the result is stored for the report. Without one,
    `device` says what computes. With `add_encoders`, the cache is first given those of the runs that it lacks.
    """
    runs = _located(named)
    threshold = choose_threshold(runs, precision_target)
    scoring = _Scoring.of(runs, named, path, split, head, workspace, device, add_encoders)
    result = scoring.result(range(len(runs)), threshold)
    scoring.store([result], plain=not runs[1:] and precision_target is None and split in ("test", ALL))
    return result


def compare_runs(
    named: Sequence[str | Path],
    path: Path,
    split: str,
    head: str | None,
    precision_target: float | None,
    workspace: Workspace,
    add_encoders: bool = False,
) -> list[Result]:
    """Each run at its own threshold, on the posts that none has learnt from, with its difference from the first."""
    runs = _located(named := list(dict.fromkeys(named)))
    thresholds = [choose_threshold([run], precision_target) for run in runs]
    scoring = _Scoring.of(runs, named, path, split, head, workspace, None, add_encoders)
    if len(set(labels := scoring.members[0].predictions.labels)) < 2:
        raise InputError(
            f"{'All' if labels.any() else 'None'} of the {len(labels):,} posts that no run has learnt from are "
            "sarcastic, so they cannot tell the runs apart. Label more with `sarc label --random-share 1`."
        )
    results = [scoring.result([number], thresholds[number], str(name)) for number, name in enumerate(named)]
    # What each has learnt from is part of what is compared.
    alike = [replace(one, protocol=scoring.cache.dataset.name, data_digest=results[0].data_digest) for one in results]
    predictions = {
        one.label: [replace(member.predictions, threshold=one.threshold)]
        for one, member in zip(alike, scoring.members, strict=True)
    }
    scoring.store(compared := compare_results(alike, lambda one: predictions[one.label]).results, plain=False)
    return compared


def _located(named: Sequence[str | Path]) -> list[Run]:
    if not named:
        raise InputError("Give one run or more.")
    return [Run(locate_run(name)) for name in named]


@dataclass(frozen=True)
class _Member:
    run: Run
    label: str  # Of one that is not the user's own folder: what they called it
    predictions: Predictions
    file: Path | None  # Where those are stored


@dataclass(frozen=True)
class _Scoring:
    """Runs that have scored the same posts."""

    members: list[_Member]
    cache: Cache
    split: str
    scored: HeldOut
    warnings: list[str]
    workspace: Workspace | None
    head: str | None
    device: str | None

    @classmethod
    def of(
        cls,
        runs: Sequence[Run],
        named: Sequence[str | Path],
        path: Path,
        split: str,
        head: str | None,
        workspace: Workspace | None,
        device: str | None,
        add_encoders: bool,
    ) -> Self:
        heads, where, members = named_heads(runs, head), workspace or Workspace(device=device), []
        with leased_cache(path) as cache:
            warnings = check_cache(cache)
            cache = _with_features(cache, runs, split, where.device, add_encoders)
            scored = held_out(runs, cache, None if split == ALL else split)
            for run, name, kind in zip(runs, named, heads, strict=True):
                (predictions,), file = predict_runs([run], kind, *_as_split(cache, split), scored, where)
                # Nothing is written into the package or the hub's cache: predictions name the user's posts.
                own = run.path == Path(name).expanduser()
                file = (run.path if own else where.runs / "scored" / run.outcome().weights_sha256[:12]) / file
                kept = (own or workspace) and _stored(partial(write_predictions, file, predictions), file.parent)
                members.append(_Member(run, "" if own else str(name), predictions, file if kept else None))
        return cls(members, cache, split, scored, warnings, workspace, head, where.device)

    def result(self, numbers: Sequence[int], threshold: Threshold, label: str = "") -> Result:
        """Of the mean probability of these members."""
        first, *others = members = [self.members[number] for number in numbers]
        records, outcomes = [one.run.record() for one in members], [one.run.outcome() for one in members]
        mean = replace(first.predictions, probabilities=np.mean([one.predictions.probabilities for one in members], 0))
        if others:  # Together they may read a post otherwise than each does alone.
            posts = [self.cache.dataset.posts[row] for row in self.scored.rows]
            together = EnsembleOptions([one.run.path for one in members], self.head, compute=Compute(self.device))
            mean = _as_in_use(together, posts, mean)
        file = None if others else first.file
        if self.workspace and first.file and (others or threshold.support):  # A study is known by this name.
            digest = json_digest([sorted(one.weights_sha256 for one in outcomes), threshold.value])
            file = self.workspace.runs / "scored" / digest[:12] / first.file.name
            file = file if _stored(partial(write_predictions, file, mean), file.parent) else None
        seed = seed_result(first.run, file, mean, threshold.value)
        parameters = sum(one.parameters for one in outcomes)
        result = new_result(records[0], *_as_split(self.cache, self.split), self.scored, [seed], parameters)
        if others:
            result = replace(result, recipe_digest=json_digest(sorted(record.identity for record in records)))
        result = replace(
            result,
            label=label or (f"{ENSEMBLE} {len(members)}" if others else first.label or result.label),
            split="labelled" if self.split == ALL else self.split,
            threshold_support=threshold.support,
        )
        by_chance = (warning for record in records for warning in chance_warnings(record))
        return with_warnings(result, [*self.warnings, *threshold.warnings, *by_chance])

    def store(self, results: list[Result], plain: bool) -> None:
        """A `plain` result may be ranked with any other on its posts. The rest stand apart in the report."""
        if self.workspace:
            snapshot = {str(self.cache.path): posts_digests(self.cache.dataset.posts)}
            snapshot |= {str(one.run.path): run_digests(one.run.outcome().weights_sha256) for one in self.members}
            study = Study("comparison" if plain else "scoring", results, snapshot=snapshot)
            _stored(partial(save_study, self.workspace.runs, study), self.workspace.runs)


def _as_split(cache: Cache, split: str) -> tuple[Cache, str]:
    """For `ALL`, every labelled post is a test post."""
    if split != ALL:
        return cache, split
    posts = [post if post.label == NO_LABEL else replace(post, split="test") for post in cache.dataset.posts]
    skipped = [replace(one, split="test") if one.split in SPLITS else one for one in cache.dataset.skipped]
    return replace(cache, dataset=replace(cache.dataset, posts=posts, skipped=skipped)), "test"


def _with_features(cache: Cache, runs: Sequence[Run], split: str, device: str | None, add_encoders: bool) -> Cache:
    records = [run.record() for run in runs]
    if split == ALL and any(one.packed and one.dataset == cache.dataset.name for one in records):
        raise InputError(
            f"A run was trained on {cache.dataset.name} and then packed, so it no longer knows which of these posts "
            "it has learnt from. Add --split test."
        )
    if add_encoders:
        theirs = (one.stream for record in records for one in record.inputs)
        frozen = [in_cache(cache, one) for one in theirs if not (one.fingerprint.tuned or one.fingerprint.imported)]
        cache = add_streams(cache, frozen, device)
    scored, split = _as_split(cache, split)
    streams = [one.stream for record in records for one in same_inputs(scored, record, split)]
    return add_streams(cache, streams, device, tunings=tunings_of(runs))


def predict_runs(
    runs: Sequence[Run], head: HeadKind | None, cache: Cache, split: str, scored: HeldOut, workspace: Workspace
) -> tuple[list[Predictions], Path]:
    """For runs with the same inputs: their predictions, and the name that those have in a run's folder."""
    device, inputs = head_device(workspace.device), same_inputs(cache, runs[0].record(), split)
    (examples,) = load_examples(cache, inputs, [scored.rows], device, workspace.memory)
    name = predictions_path(inputs, cache, split)
    if scored.left_out:  # Beside other runs, other posts may be left out.
        name = name.with_stem(f"{name.stem}-{json_digest(examples.ids)[:8]}")
    cached = (predict(load_model(run, device, head, with_blocks=True), examples) for run in runs)
    posts = [cache.dataset.posts[row] for row in scored.rows]
    options = (EnsembleOptions([run.path], compute=Compute(workspace.device)) for run in runs)
    return [_as_in_use(of_run, posts, one) for of_run, one in zip(options, cached, strict=True)], name


def _as_in_use(options: EnsembleOptions, posts: Sequence[Post], cached: Predictions) -> Predictions:
    probabilities = []
    whole = any(Run(run).record().whole_posts for run in options.runs)  # Any other run is done at once.
    with progress("Scoring", len(posts), "posts", shown=whole) as advance:
        for probability in as_in_use(options, posts, cached.probabilities):
            probabilities.append(probability)
            advance(1)
    return replace(cached, probabilities=np.array(probabilities))


def seed_result(run: Run, path: Path | None, predictions: Predictions, threshold: float) -> SeedResult:
    labels, probabilities = predictions.labels, predictions.probabilities
    metrics, flagged = measure(labels, probabilities, threshold), decide(probabilities, threshold)
    spans = intervals(labels, flagged, probabilities)
    return SeedResult(run.record().seed, str(run.path), str(path or ""), metrics, threshold, int(flagged.sum()), spans)


def new_result(
    record: RunRecord, cache: Cache, split: str, scored: HeldOut, seeds: list[SeedResult], parameters: int
) -> Result:
    posts = [cache.dataset.posts[row] for row in scored.rows]
    # A run that has moved validation posts into training still compares with one that has not.
    moved = not record.from_scratch and record.dataset == cache.dataset.name
    counts = {name: cache.dataset.counts()[name] for name in record.counts} if moved else record.counts
    return Result(
        protocol=protocol_name(record.dataset, cache.dataset.name),
        head=record.head,
        preset=record.preset,
        overrides=record.overrides,
        label=describe(record.head, record.preset, record.overrides),
        split=split,
        cache=str(cache.path),
        data_digest=json_digest([counts, [post.mark() for post in posts], [post.label for post in posts]]),
        recipe_digest=replace(record, seed=0).identity,
        posts=len(posts),
        sarcastic=sum(post.label for post in posts),
        seen_in_training=scored.seen,
        left_out=scored.left_out,
        repeated_texts=scored.repeated_texts,
        skipped=cache.dataset.skipped_in(split),
        skipped_in_training=record.skipped,
        sample=bool(record.limit or cache.dataset.limit),
        image_source=record.image_source,
        encoders=record.encoders,
        reads_ocr=record.reads_ocr,
        features="tokens" if record.settings["tokens"] else "pooled",
        parameters=parameters,
        runs=seeds,
        threshold=float(np.mean([seed.threshold for seed in seeds])),
        warnings=scored.warnings,
    )


def with_warnings(result: Result, more: Sequence[str]) -> Result:
    """For a result that has its final label."""
    flagged = [run.flagged for run in result.runs if run.flagged is not None]
    verdicts = one_verdict_warnings(result.label, flagged, result.posts, result.split)
    few = few_posts_warnings(result.sarcastic, result.posts, result.split)
    return replace(result, warnings=list(dict.fromkeys([*more, *result.warnings, *verdicts, *few])))


def _stored(write: Callable[[], None], folder: Path) -> bool:
    """A run may be scored where nothing can be written."""
    try:
        write()
    except OSError as error:
        if not (isinstance(error, PermissionError) or error.errno == errno.EROFS):
            raise
        note(f"{folder} is read-only, so what was scored is not stored there for the report.")
        return False
    return True
