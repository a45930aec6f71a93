"""Rebuild the ready model from the public corpora, and score it."""

import shutil
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from benchmarks.ready.build import encode, fit
from benchmarks.ready.corpora import read_corpora
from benchmarks.ready.scores import describe, scored
from sarcasm_pipeline.core.posts import Dataset
from sarcasm_pipeline.core.progress import notes_to_standard_error
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.sharing.packing import Pack

_FALSE_ALARMS = 0.1  # The threshold flags this share of the ordinary tweets among iSarcasmEval's validation posts.
_FOLDER = click.Path(path_type=Path, file_okay=False)


@click.command()
@click.option("--data", type=_FOLDER, default="data", help="The folder with corpora/, MMSD2.0 and ocr/.")
@click.option("--work", type=_FOLDER, default="build/ready", help="For caches, runs and model/.")
@click.option("--without", metavar="CORPUS", help="Train without this corpus, and only score that one.")
@click.option("--brief", is_flag=True, help="Train for one epoch on a third of the posts, and make no model.")
def main(data: Path, work: Path, without: str | None, brief: bool) -> None:
    """Interrupt it freely: the same command goes on from there."""
    notes_to_standard_error()
    corpora, others = read_corpora(data)
    learnt, unseen = ({one.name: encode(one, work / "cache") for one in of} for of in (corpora, others))
    if without and without not in learnt:
        raise click.UsageError(f"Give --without one of: {', '.join(learnt)}.")
    kept = [one for one in corpora if one.name != without]
    caches = [encode(_a_third(one), work / "cache") if brief else learnt[one.name] for one in kept]
    run, threshold = fit(caches, work / "runs", **({"epochs": 1} if brief else {})), None
    print(run)
    if not (without or brief):
        (valid,) = scored(run, [learnt["isarcasm"]], "valid").values()
        ordinary = (valid.labels == 0) & [not id.endswith("rephrased") for id in valid.ids]
        threshold = round(float(np.quantile(valid.probabilities[ordinary], 1 - _FALSE_ALARMS)), 2)
        shutil.rmtree(work / "model", ignore_errors=True)
        replace(Pack.of(Run(run), "en"), threshold=threshold).write(work / "model")
        print(f"{work / 'model'}: threshold {threshold}")
    tested = [cache for name, cache in (learnt | unseen).items() if name.startswith(without or "")]
    for name, predictions in scored(run, tested, "test").items():
        print(describe(name, predictions, threshold))


def _a_third(corpus: Dataset) -> Dataset:
    rows = [row for split in ("train", "valid") for row in corpus.rows(split)]
    drawn = np.sort(np.random.default_rng(0).permutation(rows)[: len(rows) // 3])
    return Dataset(f"{corpus.name}-third", [corpus.posts[row] for row in drawn])


if __name__ == "__main__":
    main()
