"""Rebuild the ready model from the public corpora, and score it."""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from benchmarks.ready.build import encode, fit
from benchmarks.ready.corpora import read_corpora
from benchmarks.ready.scores import describe, scored
from sarcasm_pipeline.core.progress import notes_to_standard_error
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.sharing.packing import Pack

_FALSE_ALARMS = 0.1  # The threshold flags this share of the ordinary tweets among iSarcasmEval's validation posts.
_FOLDER = click.Path(path_type=Path, file_okay=False)


@click.command()
@click.option("--data", type=_FOLDER, default="data", help="The folder with corpora/, MMSD2.0 and ocr/.")
@click.option("--work", type=_FOLDER, default="build/ready", help="For caches, runs and model/.")
@click.option("--without", metavar="CORPUS", help="Train without this corpus, and only score that one.")
def main(data: Path, work: Path, without: str | None) -> None:
    """Interrupt it freely: the same command goes on from there."""
    notes_to_standard_error()
    learnt, unseen = ({one.name: encode(one, work / "cache") for one in of} for of in read_corpora(data))
    if without and without not in learnt:
        raise click.UsageError(f"Give --without one of: {', '.join(learnt)}.")
    run, threshold = fit([cache for name, cache in learnt.items() if name != without], work / "runs"), None
    if not without:
        (valid,) = scored(run, [learnt["isarcasm"]], "valid").values()
        ordinary = (valid.labels == 0) & [not id.endswith("rephrased") for id in valid.ids]
        threshold = round(float(np.quantile(valid.probabilities[ordinary], 1 - _FALSE_ALARMS)), 2)
        if not Run(work / "model").exists():
            replace(Pack.of(Run(run), "en"), threshold=threshold).write(work / "model")
        print(f"{work / 'model'}: threshold {threshold}")
    tested = [cache for name, cache in (learnt | unseen).items() if name.startswith(without or "")]
    for name, predictions in scored(run, tested, "test").items():
        print(describe(name, predictions, threshold))


if __name__ == "__main__":
    main()
