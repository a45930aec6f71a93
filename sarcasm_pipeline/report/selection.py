"""Which stored studies and audits a report shows, and the runs and caches behind them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.wording import describe
from sarcasm_pipeline.report.conditions import date_in_words
from sarcasm_pipeline.runs.audits import Audit
from sarcasm_pipeline.runs.comparison import Comparison, by_protocol, compare_results, ranked
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import Predictions
from sarcasm_pipeline.runs.results import (
    Digests,
    Result,
    Snapshot,
    Study,
    has_changed,
    posts_digests,
    read_seeds,
    run_digests,
)
from sarcasm_pipeline.store.index import read_cache


class StoredFiles:
    """The predictions, caches and runs behind results. It reads each once.

    One that is gone costs only its own figures.
    """

    def __init__(self) -> None:
        self._predictions: dict[tuple[str, ...], list[Predictions]] = {}
        self.posts, self._digests = cache(self._read_posts), cache(self._read_digests)
        self.problems: list[str] = []

    def predictions(self, result: Result) -> list[Predictions]:
        paths = tuple(run.predictions for run in result.runs)
        if paths not in self._predictions:
            try:
                self._predictions[paths] = read_seeds(result)
            except SarcError as error:
                self._predictions[paths] = []
                self.problems.append(str(error))
        return self._predictions[paths]

    def changed(self, snapshot: Snapshot) -> str:
        """The names of the caches and runs that are no longer as `snapshot` has them."""
        changed = (path for path, then in snapshot.items() if has_changed(then, self._digests(path, "weights" in then)))
        return " and ".join(Path(path).name for path in changed)

    def _read_posts(self, path: str) -> Sequence[Post]:
        try:
            return read_cache(Path(path)).dataset.posts
        except SarcError as error:
            self.problems.append(f"Whether the results of {Path(path).name} are current is unknown. {error}")
            return []

    def _read_digests(self, path: str, is_run: bool) -> Digests:
        """Empty for what cannot be read."""
        if not is_run:
            return posts_digests(posts) if (posts := self.posts(path)) else {}
        with suppress(SarcError):
            return run_digests(Run(Path(path)).outcome().weights_sha256)
        return {}


@dataclass(frozen=True)
class Outdated:
    name: str
    reason: str
    replaced: bool = False  # By a current one


def current_audits(audits: Sequence[Audit], stored: StoredFiles) -> tuple[list[Audit], list[Outdated]]:
    kept, outdated = [], []
    for audit in audits:
        if changed := stored.changed(audit.snapshot):
            name = f"the audit of {audit.subject}"
            outdated.append(Outdated(name, f"Since {name} on {date_in_words(audit.made)}, {changed} changed."))
        else:
            kept.append(audit)
    return kept, outdated


def current_studies(studies: Sequence[Study], stored: StoredFiles) -> tuple[list[Study], list[Outdated]]:
    """Without the results whose caches or runs have changed, or that later results have outdated."""
    changes = [(study, stored.changed(study.snapshot)) for study in studies]
    unchanged = [study for study, changed in changes if not changed]
    kept, superseded = _newest([study for study in unchanged if study.kind != "scoring"])
    kept += [study for study in unchanged if study.kind == "scoring"]  # Their snapshots hold all that they rest on.
    stale = [(study.kind, result, changed) for study, changed in changes if changed for result in study.results]
    stale += [(kind, result, "the posts or the head") for kind, result in superseded]
    current = {(study.kind, result.protocol, _name(result)) for study in kept for result in study.results}
    outdated = []
    for kind, result, changed in stale:
        what = {"comparison": _name(result), "scoring": result.label}.get(kind, f"{kind} of {result.head}")
        name = f"{what} under {result.protocol}"
        reason = f"An earlier {name}, scored on {date_in_words(result.made)}: {changed} changed since."
        outdated.append(Outdated(name, reason, (kind, result.protocol, _name(result)) in current))
    return kept, outdated


def _newest(studies: Sequence[Study]) -> tuple[list[Study], list[tuple[str, Result]]]:
    """A later result can show that the posts, or the code or training posts of a head, have changed."""

    def posts_key(result: Result) -> tuple[str, ...]:
        return result.protocol, result.cache, result.split, str(result.left_out)

    def recipe_key(result: Result) -> tuple[str, ...]:
        return result.protocol, result.cache, _name(result), _condition(result)

    everything = [result for study in studies for result in study.results]
    newest_posts = {posts_key(result): result.data_digest for result in everything}
    newest_recipe = {recipe_key(result): result.recipe_digest for result in everything}
    kept, outdated = [], []
    for study in studies:
        stale = [
            result
            for result in study.results
            if (result.data_digest, result.recipe_digest)
            != (newest_posts[posts_key(result)], newest_recipe[recipe_key(result)])
        ]
        outdated += [(study.kind, result) for result in stale]
        if not stale:
            kept.append(study)
        elif study.kind == "comparison":  # Its other rows still hold, each on its own.
            kept += [replace(study, results=[result]) for result in study.results if result not in stale]
    return kept, outdated


def main_comparisons(studies: Sequence[Study], stored: StoredFiles) -> list[Comparison]:
    """All heads on the same posts are compared anew, whichever commands scored them, so a pair has one verdict."""
    comparisons = []
    for group in map(ranked, by_protocol(_main_results(studies))):
        named_first = {result.against for result in group}
        group.sort(key=lambda result: result.label not in named_first)
        comparisons.append(compare_results(group, stored.predictions))
    return comparisons


def _main_results(studies: Sequence[Study]) -> list[Result]:
    """For each recipe and protocol, the newest of the results with the most seeds."""
    compared = [result for study in studies if study.kind == "comparison" for result in study.results]
    rows: dict[tuple[str, ...], Result] = {}
    for result in compared:
        key = result.protocol, result.data_digest, result.label, _condition(result)
        if key not in rows or len(result.runs) >= len(rows[key].runs):
            rows[key] = result
    conditions = Counter(label for label, _ in {key[2:] for key in rows})
    return [
        replace(result, label=f"{result.label} [{_condition(result)}]") if conditions[result.label] > 1 else result
        for result in sorted(rows.values(), key=lambda result: result.protocol)
    ]


def distinct_studies(studies: Sequence[Study], kind: str) -> list[Study]:
    """The studies of a kind, less those that one with as many seeds or more covers."""

    def rows(study: Study) -> set[tuple[str, ...]]:
        return {(r.protocol, r.data_digest, r.recipe_digest, r.against or "") for r in study.results}

    own = [study for study in reversed(studies) if study.kind == kind]
    kept: list[Study] = []
    for study in sorted(own, key=lambda study: (-len(study.results[0].runs), -len(study.results))):
        if not any(rows(study) <= rows(other) for other in kept):
            kept.append(study)
    return sorted(kept, key=lambda study: (study.results[0].head, study.results[-1].protocol, study.varied))


def _name(result: Result) -> str:
    return describe(result.head, result.preset, result.overrides)


def _condition(result: Result) -> str:
    encoders = " + ".join(dict.fromkeys(result.encoders.values()))
    return f"{encoders}; {result.image_source}".removesuffix("; none") + (
        f"; a sample of {result.posts:,}" if result.sample else ""
    )
