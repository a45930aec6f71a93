"""Compare heads under five folds: `python -m benchmarks.folds CACHE [flags of sarc eval]`.

Every post is tested once, by a run that saw neither it nor a copy of it. The folds' indexes go beside the cache.
"""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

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
        aucs.append([roc_auc_score(fold.labels[rows], fold.probabilities[rows]) for rows in drawn])
    return 100 * np.mean(aucs, axis=0)


def main(cache: str, *flags: str) -> None:
    results = defaultdict(list)
    for path in write_folds(read_cache(Path(cache))):
        command = [sys.executable, "-m", "sarcasm_pipeline", "eval", "--cache", path, *flags, "--json"]
        for result in json.loads(subprocess.check_output(command))["results"]:
            results[result["label"]].append(result)
    for label, folds in results.items():
        auc, *resampled = resampled_auc([read_predictions(Path(fold["runs"][0]["predictions"])) for fold in folds])
        low, high = np.percentile(resampled, [2.5, 97.5])
        f1, macro = (100 * np.mean([fold[metric] for fold in folds]) for metric in ("f1", "macro_f1"))
        posts = sum(fold["posts"] for fold in folds)
        print(f"{label}: {posts:,} posts, AUC {auc:.1f} ({low:.1f} to {high:.1f}), F1 {f1:.1f}, macro F1 {macro:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
