"""The commands that score runs and compare them."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sarcasm_pipeline.cli import options
from sarcasm_pipeline.cli.data_flags import Data, data_flags
from sarcasm_pipeline.cli.output import Reply, command
from sarcasm_pipeline.core.benchmarks import PROTOCOLS, Protocol
from sarcasm_pipeline.core.posts import SPLITS
from sarcasm_pipeline.core.progress import note

if TYPE_CHECKING:
    from sarcasm_pipeline.runs.results import Result
    from sarcasm_pipeline.studies.evaluation import Evaluator
    from sarcasm_pipeline.training.recipe import Choices
    from sarcasm_pipeline.training.train import Workspace
    from sarcasm_pipeline.workers.executor import Executor

_one_head = click.option("--head", required=True, metavar="NAME", help=options.HEAD_HELP)
_report_folder = click.option("--out", type=options.FOLDER, default="report", help="The report's folder.")


def _protocol_flags(function: options.Function) -> options.Function:
    """Add --protocol, and --cache as its alternative. `_protocols` reads them."""
    named = click.option(
        "--protocol",
        "names",
        multiple=True,
        type=click.Choice([*PROTOCOLS, "all"], case_sensitive=False),
        help="mmsd3 trains on MMSD and tests on MMSD2.0; mmsd4 is the reverse.",
    )
    own = click.option(
        "--cache",
        "caches",
        multiple=True,
        type=options.PATH,
        callback=lambda context, parameter, paths: list({path.resolve(): path for path in paths}.values()),
        help="A cache to use in place of a protocol. Repeat to take each in turn.",
    )
    return named(own(function))


def _protocols(names: tuple[str, ...], caches: list[Path], cache_dir: Path) -> list[Protocol]:
    if bool(names) == bool(caches):
        raise click.UsageError("Give either --protocol NAME, or --cache FILE for a dataset of your own.")
    if caches:
        return [Protocol.within(cache) for cache in caches]
    return [Protocol.named(name, cache_dir) for name in (PROTOCOLS if "all" in names else dict.fromkeys(names))]


def _training_flags(seeds: int) -> Callable[[options.Function], options.Function]:
    """Add the flags of a study that trains seeds from 0. The command gets them as `evaluator` and `choices`."""

    def decorate(function: options.Function) -> options.Function:
        @options.seeds(default=seeds)
        @options.track
        @options.training
        @options.workers
        @functools.wraps(function)
        def call(seeds: int, track: Path | None, workspace: "Workspace", executor: "Executor", **rest: Any) -> Any:
            from sarcasm_pipeline.studies.evaluation import Evaluator

            with Evaluator(workspace, range(seeds), executor, options.tracker(track)) as evaluator:
                return function(evaluator=evaluator, **rest)

        return call

    return decorate


@command("eval")
@_protocol_flags
@data_flags
@click.option(
    "--head",
    "heads",
    multiple=True,
    metavar="NAME",
    help=f"{options.HEAD_HELP} Repeat to compare; NAME@PRESET,KEY=VALUE gives one its own preset or settings.",
)
@options.seeds(default=1)
@click.option(
    "--folds", type=click.IntRange(2, 100), metavar="K", help="Cross-validate on all labelled posts of --cache."
)
@click.option(
    "--run",
    "runs",
    multiple=True,
    metavar="RUN",
    help="Score this run, `ready` or a Hugging Face id on --data or each --cache. Repeat for an ensemble.",
)
@click.option(
    "--compare", "apart", is_flag=True, help="Compare several --run with each other, and do not average them."
)
@options.precision_target
@click.option(
    "--split",
    type=click.Choice([*SPLITS, "all"], case_sensitive=False),
    help="The labelled posts that --run scores.  [default: test, or with --data all that it has not learnt from]",
)
@options.track
@options.training
@options.workers
def evaluate(
    names: tuple[str, ...],
    caches: list[Path],
    data: Data,
    heads: tuple[str, ...],
    seeds: int,
    folds: int | None,
    runs: tuple[str, ...],
    apart: bool,
    precision_target: float | None,
    split: str | None,
    track: Path | None,
    choices: "Choices",
    workspace: "Workspace",
    executor: "Executor",
) -> Reply:
    """Score heads under a protocol, or finished runs on posts.

    Without --head, a protocol follows the latest `sarc train`: its head, preset, settings and seed. Runs
    that match are reused, and missing ones are trained. Heads are sorted by macro F1. The best is compared with
    the second, and each with the first that you name. Posts that a run has learnt from, their families, and posts
    that `sarc label` picked are left out and counted. A benchmark's published split stays whole.
    """
    from sarcasm_pipeline.report.tables import caches_table
    from sarcasm_pipeline.runs.locate import locate_run
    from sarcasm_pipeline.studies.evaluation import Evaluator
    from sarcasm_pipeline.studies.experiments import compare, cross_validate, kept_as_it_is, recipes_to_compare
    from sarcasm_pipeline.studies.scoring import compare_runs, score_runs
    from sarcasm_pipeline.training.recipe import Choices

    tracker = options.tracker(track)
    if apart and len(set(runs)) < 2:
        raise click.UsageError("--compare needs two --run or more. Several --head are compared without it.")
    if runs and not (caches or data.file):
        raise click.UsageError("--run needs --cache FILE or --data FILE: the posts to score.")
    data.check(names or caches, "--protocol NAME or --cache FILE")
    trains = names or folds or seeds > 1 or choices != Choices() or executor.remote
    if not (runs or heads or trains) and (kept := kept_as_it_is(workspace.runs)):
        note(f"Following the latest run: the ready model as it is, in {kept}.")
        runs = (str(kept),)
    if runs:
        if trains or len(heads) > 1:
            raise click.UsageError(
                "--run scores finished runs. Leave out --protocol, --folds, --seeds, --workers and settings."
            )
        head = heads[0] if heads else None
        caches = caches or data.caches(workspace.device, [*map(locate_run, runs)])
        how = split or ("all" if data.file else "test"), head, precision_target, workspace
        results = []
        for cache in caches:
            if apart:
                results += compare_runs(runs, cache, *how, add_encoders=bool(data.file))
            else:
                results.append(score_runs(runs, cache, *how, add_encoders=bool(data.file)))
    else:
        if split not in (None, "test"):
            raise click.UsageError("--split goes with --run. To compare on validation posts, use `sarc sweep`.")
        if precision_target:
            raise click.UsageError(
                "--precision-target goes with --run DIR --cache FILE. Protocols use each run's own threshold."
            )
        recipes, first = recipes_to_compare(heads, choices, workspace)
        protocols = _protocols(names, caches or data.caches(workspace.device), data.cache_dir)
        numbers = range(first, first + seeds)
        if not folds:
            with Evaluator(workspace, numbers, executor, tracker) as evaluator:
                return _results(compare(evaluator, recipes, protocols))
        if executor.remote or any(protocol.train != protocol.test for protocol in protocols):
            raise click.UsageError(
                "--folds divides the posts of one cache, on this machine. Give --cache, and no --workers."
            )
        results = [one for of in protocols for one in cross_validate(recipes, of.train, folds, numbers, workspace)]
    if tracker:
        for result in results:
            tracker.log_result(result)
    if runs and caches[1:] and not apart:
        return Reply({"results": [one.to_json() for one in results], "leads": []}, [caches_table(results).flat()])
    return _results(results)


@command("ablate")
@_one_head
@_protocol_flags
@options.cache_dir
@_training_flags(seeds=3)
def ablate(
    head: str, names: tuple[str, ...], caches: list[Path], cache_dir: Path, choices: "Choices", evaluator: "Evaluator"
) -> Reply:
    """Take a head's parts away, one at a time, as its paper does."""
    from sarcasm_pipeline.studies.experiments import ablate

    return _results(ablate(evaluator, choices.recipe(head), _protocols(names, caches, cache_dir)), ablation=True)


@command("sweep")
@_one_head
@click.option(
    "--vary",
    required=True,
    multiple=True,
    callback=options.pairs,
    metavar="KEY=A,B,…",
    help="A setting and its values. Repeat for a grid.",
)
@_protocol_flags
@options.cache_dir
@click.option("--test", is_flag=True, help="Then score the winner, and it alone, on the test posts.")
@_training_flags(seeds=1)
def sweep(
    head: str,
    vary: dict[str, str],
    names: tuple[str, ...],
    caches: list[Path],
    cache_dir: Path,
    test: bool,
    choices: "Choices",
    evaluator: "Evaluator",
) -> Reply:
    """Vary settings, and choose on validation posts."""
    from sarcasm_pipeline.report.sweeps import sweep_lead, sweep_points, sweep_tables
    from sarcasm_pipeline.runs.comparison import best_of
    from sarcasm_pipeline.studies.experiments import sweep

    protocol, *more = _protocols(names, caches, cache_dir)
    if more:
        raise click.UsageError("A sweep chooses on one validation split. Give one --protocol or --cache.")
    values = {key: listed.split(",") for key, listed in vary.items()}
    study = sweep(evaluator, choices.recipe(head), protocol, values, test)
    lead, best = sweep_lead(study), [one.label for one in best_of(sweep_points(study))]
    choice = {"chosen": study.chosen, "tied": best if best[1:] else [], "leads": [lead.to_json()] if lead else []}
    tables = [table.flat() for table in sweep_tables(study, lead)]
    return Reply({"results": [one.to_json() for one in study.results], **choice}, tables)


@command("reproduce")
@options.cache_dir
@click.option("--pooled-only", is_flag=True, help="Leave out the baselines that need token features.")
@_report_folder
@_training_flags(seeds=10)
def reproduce(cache_dir: Path, pooled_only: bool, out: Path, choices: "Choices", evaluator: "Evaluator") -> Reply:
    """Run both papers' tables, ablations and sweeps, and write the report.

    Interrupt it freely: the same command goes on from there.
    """
    from sarcasm_pipeline.report.page import write_report
    from sarcasm_pipeline.report.tables import overview_table
    from sarcasm_pipeline.studies.reproduce import reproduce

    results = reproduce(evaluator, choices, cache_dir, token_heads=not pooled_only)
    page = str(write_report(evaluator.workspace.runs, out)[0])
    document = {"results": [one.to_json() for one in results], "report": page}
    return Reply(document, [overview_table(results).flat(), page])


@command("report")
@options.runs_dir
@_report_folder
def report(runs_dir: Path, out: Path) -> Reply:
    """Write stored results as one HTML page, and its tables as Markdown, CSV and LaTeX."""
    from sarcasm_pipeline.report.page import write_report

    page, *tables = map(str, write_report(runs_dir, out))
    return Reply({"report": page, "tables": tables}, [page, f"Its tables are in {out / 'tables'}"])


def _results(results: "Sequence[Result]", ablation: bool = False) -> Reply:
    from sarcasm_pipeline.report.published import ablation_table
    from sarcasm_pipeline.report.tables import METRIC_TITLES, differences_table, overview_table, results_table
    from sarcasm_pipeline.runs.comparison import by_protocol, compare_results

    tables, leads = [], []
    for group in (groups := by_protocol(results)):
        lead = None if ablation else compare_results(group).lead
        leads += [lead.to_json()] if lead else []
        tables.append(ablation_table(group, [*METRIC_TITLES]) if ablation else results_table(group, lead))
        tables += [differences_table(group)] if any(result.differences for result in group) else []
    tables += [overview_table(results)] if groups[1:] and not ablation else []
    return Reply({"results": [one.to_json() for one in results], "leads": leads}, [table.flat() for table in tables])
