"""Compare heads under five folds: `python -m benchmarks.folds CACHE "FLAGS OF SARC EVAL" ["OTHER FLAGS" …]`.

Every post is tested once, by a run that saw neither it nor a copy of it. The folds' indexes go beside the cache.
"""

import io
import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from sarcasm_pipeline import metrics
from sarcasm_pipeline.cli import main as sarc
from sarcasm_pipeline.data.splitting import related_posts
from sarcasm_pipeline.runs.predictions import Predictions, read_predictions
from sarcasm_pipeline.store.index import Cache, read_cache, write_cache

FOLDS = 5
_VALID_PARTS = 7  # One of so many parts of the other posts validates.


def write_folds(cache: Cache) -> Iterator[Path]:
    posts = cache.dataset.posts
    labels, groups = np.array([post.label for post in posts]), np.empty(len(posts), dtype=int)
    for number, rows in enumerate(related_posts(posts, {})):
        groups[rows] = number

    def divide(rows: np.ndarray, parts: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        divided = StratifiedGroupKFold(parts, shuffle=True, random_state=0).split(rows, labels[rows], groups[rows])
        return ((rows[rest], rows[held]) for rest, held in divided)

    for number, (rest, test) in enumerate(divide(np.arange(len(posts)), FOLDS)):
        splits = np.full(len(posts), "train")
        splits[test], splits[next(divide(rest, _VALID_PARTS))[1]] = "test", "valid"
        name = f"{cache.dataset.name}-fold{number}"
        fold = replace(
            cache.dataset, name=name, posts=[replace(p, split=str(s)) for p, s in zip(posts, splits, strict=True)]
        )
        write_cache(replace(cache, path=(path := cache.path.with_stem(name)), dataset=fold))
        yield path


def resampled_auc(folds: list[Predictions]) -> np.ndarray:
    """The mean AUC over `folds`, then that of 1,000 resamples of their posts, which are the same for every head."""
    random, aucs = np.random.default_rng(0), []
    for fold in folds:
        drawn = [np.arange(count := len(fold.ids)), *random.integers(count, size=(1000, count))]
        aucs.append([metrics.auc(fold.labels[rows], fold.probabilities[rows]) for rows in drawn])
    return 100 * np.mean(aucs, axis=0)


def main(cache: str, *variants: str) -> None:
    results = defaultdict(list)
    for path in write_folds(read_cache(Path(cache))):
        for flags in variants:
            with redirect_stdout(io.StringIO()) as printed:
                sarc(["eval", "--cache", str(path), *shlex.split(flags), "--json"], standalone_mode=False)
            for result in json.loads(printed.getvalue())["results"]:
                results[result["label"]].append(result)
    first = None
    for label, folds in results.items():
        auc = resampled_auc([read_predictions(Path(fold["runs"][0]["predictions"])) for fold in folds])
        first = auc if first is None else first
        f1, macro = (100 * np.mean([fold[metric] for fold in folds]) for metric in ("f1", "macro_f1"))
        scores = f"AUC {_with_interval(auc)}, less the first's {_with_interval(auc - first)}"
        print(f"{label}: {sum(fold['posts'] for fold in folds):,} posts, {scores}, F1 {f1:.1f}, macro F1 {macro:.1f}")


def _with_interval(resampled: np.ndarray) -> str:
    low, high = np.percentile(resampled[1:], [2.5, 97.5])
    return f"{resampled[0]:.1f} ({low:.1f} to {high:.1f})"


if __name__ == "__main__":
    main(*sys.argv[1:])
