"""Audit a run: what moves its score, where it is weak, and whether its probabilities can be believed."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sarcasm_pipeline.audit.changes import text_changes
from sarcasm_pipeline.audit.model_findings import run_findings
from sarcasm_pipeline.audit.probe import Probe
from sarcasm_pipeline.audit.topics import judge_groups, mixed_groups
from sarcasm_pipeline.core.cues import has_emoji, has_hashtag
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import describe
from sarcasm_pipeline.metrics import calibration_bins, decide, measure
from sarcasm_pipeline.metrics.comparison import bootstrap
from sarcasm_pipeline.metrics.intervals import intervals
from sarcasm_pipeline.runs.audits import Audit, Finding
from sarcasm_pipeline.runs.basis import posts_state, run_state
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.store.index import Cache, read_cache
from sarcasm_pipeline.store.leases import leased_cache
from sarcasm_pipeline.training.examples import split_rows
from sarcasm_pipeline.training.leaks import find_leaks, own_cache
from sarcasm_pipeline.training.mismatches import input_warnings
from sarcasm_pipeline.training.scoring import named_heads

MOST_POSTS = 5000
_FEWEST_OF_A_CLASS = 5


def audit_run(
    run: Run, path: Path | None, cache_dir: Path, split: str, head: str | None, device: str | None = None
) -> Audit:
    own = own_cache(run, cache_dir)
    if not (path := path or own):
        dataset = run.record().dataset
        raise InputError(f"The cache of {dataset} is not in {cache_dir}. Name the posts with --cache FILE.")
    with leased_cache(path) as cache:
        split_rows(cache, split)
        return _audit(run, Probe(run, named_heads([run], head)[0], cache, split, device), cache, own, split)


def _audit(run: Run, probe: Probe, cache: Cache, own: Path | None, split: str) -> Audit:
    record, threshold, path, random = run.record(), run.outcome().threshold, cache.path, np.random.default_rng(0)
    rows = np.sort(random.permutation(split_rows(cache, split))[:MOST_POSTS])
    posts = [cache.dataset.posts[row] for row in rows]
    labels = np.array([post.label for post in posts])
    if np.bincount(labels, minlength=2).min() < _FEWEST_OF_A_CLASS:
        raise InputError(
            f"An audit needs {_FEWEST_OF_A_CLASS} sarcastic and {_FEWEST_OF_A_CLASS} other posts or more, and the "
            f"{split} split of {path} has {labels.sum()} and {len(labels) - labels.sum()}. Label more posts."
        )
    whole, seen, marks = probe.probabilities(rows, rows, {}), run.seen(), [post.mark() for post in posts]
    train = _training_posts(set(seen.train.tolist()), cache, own)

    order = random.permutation(len(rows))
    others = np.roll(rows[order], 1)[np.argsort(order)]  # No post keeps its own.
    changed: dict[str, tuple[int, np.ndarray]] = {}
    if probe.reads_picture:
        changed["pictures shuffled"] = len(rows), probe.probabilities(rows, others, {})
    if probe.reads_text:
        changed["texts shuffled"] = len(rows), probe.probabilities(others, rows, {})
        for name, change in text_changes(train).items():
            rewritten = {n: text for n, post in enumerate(posts) if (text := change(post)) != post.words()}
            note(f"Scoring with {name}: {len(rewritten):,} texts change.")
            changed[name] = len(rewritten), probe.probabilities(rows, rows, rewritten)

    leaks = find_leaks(run, cache, posts)
    for warning in (*leaks.warnings, *input_warnings(record, cache, posts)):
        note(f"Warning: {warning}")
    pairs, about_topics = _topic_or_sarcasm(probe, cache, split)
    measures: dict[str, Any] = {
        "posts": len(posts),
        "split": split,
        "sample": bool(record.limit or cache.dataset.limit),
        "image_source": record.image_source,
        "threshold": threshold,
        "metrics": measure(labels, whole, threshold),
        "intervals": intervals(labels, decide(whole, threshold), whole),
        "seen_in_training": int(leaks.posts.sum()) if split == "test" else 0,
        "changes": [
            _compared(name, count, labels, scores, whole, threshold) for name, (count, scores) in changed.items()
        ],
        "slices": [
            {
                "name": name,
                "posts": int(of.sum()),
                "sarcastic": labels[of].mean(),
                **measure(labels[of], whole[of], threshold),
                "intervals": intervals(labels[of], decide(whole[of], threshold), whole[of]),
            }
            for name, of in _slices(posts, train, np.isin(marks, seen.train)).items()
            if of.any() and not of.all()
        ],
        "calibration": _calibration(labels, whole, random),
        "pairs": pairs,
    }
    name = describe(record.head, record.preset, record.overrides)
    subject = (
        f"{name}, seed {record.seed}, trained on {record.dataset}, scored on the {split} posts of {cache.dataset.name}"
    )
    found = run_findings(measures, posts, leaks.posts, whole, {name: scores for name, (_, scores) in changed.items()})
    basis = {str(path): posts_state(cache.dataset.posts), str(run.path): run_state(run.outcome().weights_sha256)}
    return Audit("run", subject, [*found, *about_topics], measures, basis)


def _training_posts(learnt: set[int], cache: Cache, own: Path | None) -> list[Post]:
    """Those that are at hand, of the posts with these marks. A run on several corpora names only the first."""
    caches = [read_cache(own), cache] if own and own != cache.path.resolve() else [cache]
    found = {mark: post for one in caches for post in one.dataset.posts if (mark := post.mark()) in learnt}
    if not found:
        note("The run's training posts are not at hand, so its cues and repeated texts are unknown. Try --cache-dir.")
    elif len(found) < len(learnt):
        note(f"Its cues and repeated texts rest on the {len(found):,} of its {len(learnt):,} training posts at hand.")
    return list(found.values())


def _topic_or_sarcasm(probe: Probe, cache: Cache, split: str) -> tuple[dict[str, Any] | None, list[Finding]]:
    """On all groups of the split: the audit's sample would tear them apart."""
    posts = cache.dataset.posts
    if not (groups := mixed_groups(posts, split_rows(cache, split))):
        return None, []
    rows = np.concatenate(groups)
    pairs, findings = judge_groups([[posts[row] for row in of] for of in groups], probe.probabilities(rows, rows, {}))
    return asdict(pairs), findings


def _compared(
    name: str, count: int, labels: np.ndarray, changed: np.ndarray, whole: np.ndarray, threshold: float
) -> dict[str, Any]:
    metrics, before = (measure(labels, scores, threshold) for scores in (changed, whole))
    low, high = bootstrap(labels, *(decide(scores, threshold)[:, None] for scores in (changed, whole)))["macro_f1"]
    return {
        "name": name,
        "posts_changed": count,
        "flipped": float((decide(changed, threshold) != decide(whole, threshold)).mean()),
        **metrics,
        "intervals": intervals(labels, decide(changed, threshold), changed),
        "difference": {"mean": metrics["macro_f1"] - before["macro_f1"], "low": low, "high": high},
    }


def _slices(posts: Sequence[Post], train: Sequence[Post], trained_on: np.ndarray) -> dict[str, np.ndarray]:
    known = {post.key() for post in train} - {""}
    traits = {
        "has a hashtag": [has_hashtag(post.text) for post in posts],
        "has an emoji": [has_emoji(post.text) for post in posts],
        "has text in the picture": [post.has(View.OCR) for post in posts],
        "has context": [post.has(View.CONTEXT) for post in posts],
        "text seen in train": trained_on | [post.key() in known for post in posts],
    }
    slices: dict[str, np.ndarray] = {}
    for name, has in traits.items():
        slices |= {f"{name}: yes": np.array(has), f"{name}: no": ~np.array(has)}
    words = np.array([len(post.text.split()) for post in posts])
    short, long = np.quantile(words, [1 / 3, 2 / 3], method="lower")
    return slices | {
        f"length: up to {short} words": words <= short,
        f"length: {short + 1} to {long} words": (words > short) & (words <= long),
        f"length: over {long} words": words > long,
    }


def _calibration(labels: np.ndarray, probabilities: np.ndarray, random: np.random.Generator) -> dict[str, Any]:
    """`noise` is the error that perfect probabilities stay below, 99 times in 100, on so many posts."""

    def error(labels: np.ndarray) -> float:
        bins = calibration_bins(labels, probabilities)
        return sum(one["posts"] * abs(one["probability"] - one["sarcastic"]) for one in bins) / len(labels)

    return {
        "error": error(labels),
        "noise": float(np.quantile([error(random.random(len(labels)) < probabilities) for _ in range(200)], 0.99)),
        "brier": float(np.mean((probabilities - labels) ** 2)),
        "bins": calibration_bins(labels, probabilities),
    }
