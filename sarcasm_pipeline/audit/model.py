"""Audit a run: what moves its score, where it is weak, and whether its probabilities can be believed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from sarcasm_pipeline.audit.probe import Probe, text_changes
from sarcasm_pipeline.core.cues import has_emoji, has_hashtag
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import describe
from sarcasm_pipeline.extraction.extract import add_streams
from sarcasm_pipeline.extraction.source import check_source
from sarcasm_pipeline.heads.registry import named_heads
from sarcasm_pipeline.metrics import calibration_bins, decide, measure, share_below, tenth_of, wilson_interval
from sarcasm_pipeline.metrics.comparison import bootstrap
from sarcasm_pipeline.metrics.intervals import intervals
from sarcasm_pipeline.runs.audits import FEWEST_GROUPS, Audit, Finding
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.results import posts_digests, run_digests
from sarcasm_pipeline.store.index import Cache, read_cache
from sarcasm_pipeline.store.upkeep import leased_cache
from sarcasm_pipeline.training.examples import split_rows
from sarcasm_pipeline.training.leaks import HeldOut, held_out
from sarcasm_pipeline.training.roles import same_inputs

MOST_POSTS = 5000
_FEWEST_OF_A_CLASS = 5

_NOTABLE = 0.03  # Of macro F1
_BADLY_CALIBRATED = 0.05
# What is shuffled, and the head that does without it
_SHUFFLES = {"pictures shuffled": ("picture", "text-only"), "texts shuffled": ("text", "image-only")}
_AGAINST_CUES = "Train with --preset robust, which also shows each post without its hashtags and emoji."
_AGAINST_TYPOS = "If your posts are often misspelt, add such posts to the training set, or try a larger text encoder."

_NEAR_CHANCE = 0.6


def audit_run(
    run: Run, path: Path | None, cache_dir: Path, split: str, head: str | None, device: str | None = None
) -> Audit:
    own = run.own_cache(cache_dir)
    if not (path := path or own):
        dataset = run.record().dataset
        raise InputError(f"The cache of {dataset} is not in {cache_dir}. Name the posts with --cache FILE.")
    with leased_cache(path) as cache:
        check_source(cache)
        split_rows(cache, split)
        (kind,), inputs = named_heads([run], head), same_inputs(cache, record := run.record(), split)
        streams = [one.stream for one in inputs]
        extended = add_streams(cache, streams, device, tunings=run.tunings(), read_pictures=record.reads_ocr)
        return _audit(run, Probe(run, kind, extended, inputs, device), extended, own, split)


def _audit(run: Run, probe: Probe, cache: Cache, own: Path | None, split: str) -> Audit:
    record, threshold, path, random = run.record(), run.outcome().threshold, cache.path, np.random.default_rng(0)
    for warning in (held := held_out([run], cache, split)).warnings:
        note(f"Warning: {warning}")
    rows = np.sort(random.permutation(held.rows)[:MOST_POSTS])
    posts = [cache.dataset.posts[row] for row in rows]
    labels = np.array([post.label for post in posts])
    if np.bincount(labels, minlength=2).min() < _FEWEST_OF_A_CLASS:
        raise InputError(
            f"An audit needs {_FEWEST_OF_A_CLASS} sarcastic and {_FEWEST_OF_A_CLASS} other posts or more, and the "
            f"{split} split of {path} has {labels.sum()} and {len(labels) - labels.sum()} that are fair to score. "
            "Label more posts."
        )
    whole, train = probe.probabilities(rows, rows, {}), _training_posts(run, cache, own)
    seen, view = run.seen(cache), View.TEXT.under(record.text_convention)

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

    pairs, about_topics = _topic_or_sarcasm(probe, cache.dataset.posts, held.rows)
    measures: dict[str, Any] = {
        "posts": len(posts),
        "split": split,
        "sample": bool(record.limit or cache.dataset.limit),
        "image_source": record.image_source,
        "threshold": threshold,
        "metrics": measure(labels, whole, threshold),
        "intervals": intervals(labels, decide(whole, threshold), whole),
        "seen_in_training": held.seen,
        "left_out": held.left_out,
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
            for name, of in _slices(posts, seen.overlap(posts, view, with_valid=False).texts).items()
            if of.any() and not of.all()
        ],
        "calibration": _calibration(labels, whole, random),
        "pairs": pairs,
    }
    name = describe(record.head, record.preset, record.overrides)
    subject = (
        f"{name}, seed {record.seed}, trained on {record.dataset}, scored on the {split} posts of {cache.dataset.name}"
    )
    found = _findings(measures, posts, whole, {name: scores for name, (_, scores) in changed.items()})
    leak = [_leak(held, cache, split, seen.overlap(posts, view, split == "test").copies, posts)] if held.seen else []
    snapshot = {str(path): posts_digests(cache.dataset.posts), str(run.path): run_digests(run.outcome().weights_sha256)}
    return Audit("run", subject, [*leak, *found, *about_topics], measures, snapshot)


def _training_posts(run: Run, cache: Cache, own: Path | None) -> list[Post]:
    """Those that are at hand, of the run's training posts. A run on several corpora names only the first."""
    learnt = set(run.seen().train.tolist())
    caches = [read_cache(own), cache] if own and own != cache.path.resolve() else [cache]
    found = {mark: post for one in caches for post in one.dataset.posts if (mark := post.mark()) in learnt}
    if not found:
        note("The run's training posts are not at hand, so its cues are unknown. Try --cache-dir.")
    elif len(found) < len(learnt):
        note(f"Its cues rest on the {len(found):,} of its {len(learnt):,} training posts at hand.")
    return list(found.values())


def _topic_or_sarcasm(
    probe: Probe, posts: Sequence[Post], rows: np.ndarray
) -> tuple[dict[str, Any] | None, list[Finding]]:
    """On all groups of the split: the audit's sample would tear them apart."""
    if not (groups := mixed_groups(posts, rows)):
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


def _slices(posts: Sequence[Post], known_texts: np.ndarray) -> dict[str, np.ndarray]:
    traits = {
        "has a hashtag": [has_hashtag(post.text) for post in posts],
        "has an emoji": [has_emoji(post.text) for post in posts],
        "has text in the picture": [post.has(View.OCR) for post in posts],
        "has context": [post.has(View.CONTEXT) for post in posts],
        "text seen in train": known_texts.tolist(),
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


def _leak(held: HeldOut, cache: Cache, split: str, copies: np.ndarray, scored: Sequence[Post]) -> Finding:
    """`copies` marks those of the `scored` posts that the run knows. Only a benchmark's split still has any."""
    left_out = (cache.dataset.posts[row] for row in np.setdiff1d(split_rows(cache, split), held.rows))
    return Finding(
        "leak",
        f"It has learnt from {held.seen:,} of these posts, or from their families.",
        "They are left out of its scores, here and in `sarc eval`. Keep each family in one split to have them count."
        if "seen" in held.left_out
        else "A benchmark's split is scored whole, as in the papers, so its scores here are that much too high.",
        "Posts that it knows",
        [post.id for post in (*compress(scored, copies), *left_out) if not post.picked],
    )


def _findings(
    measures: Mapping[str, Any], posts: Sequence[Post], whole: np.ndarray, changed: Mapping[str, np.ndarray]
) -> Iterator[Finding]:
    """`whole` and `changed` are probabilities."""
    ids, labels = [post.id for post in posts], np.array([post.label for post in posts])

    def right(probabilities: np.ndarray) -> np.ndarray:
        return decide(probabilities, measures["threshold"]) == labels

    for change in measures["changes"]:
        name, difference = change["name"], change["difference"]
        moved = f"{name}, macro F1 moves by {100 * difference['mean']:+z.1f} points"
        if name in _SHUFFLES and difference["mean"] > -_NOTABLE:
            part, head = _SHUFFLES[name]
            yield Finding(
                name,
                f"It hardly needs the right {part}: with {moved}.",
                f"Compare it with `sarc eval --head {head}`, and use that head if it is as good. If the {part} should "
                f"matter, try another encoder for it, or label more posts whose {part} decides.",
                f"Posts that it also gets right with another post's {part}",
                list(compress(ids, right(whole) & right(changed[name]))),
            )
        elif name not in _SHUFFLES and difference["mean"] <= -_NOTABLE and difference["high"] < 0:
            yield Finding(
                name,
                f"It leans on the text's surface: with {moved}.",
                _AGAINST_TYPOS if name == "typos" else _AGAINST_CUES,
                "Posts whose verdict turns from right to wrong",
                list(compress(ids, right(whole) & ~right(changed[name]))),
            )
    calibration = measures["calibration"]
    if calibration["error"] > max(_BADLY_CALIBRATED, calibration["noise"]):
        worst = max(calibration["bins"], key=lambda one: one["posts"] * abs(one["probability"] - one["sarcastic"]))
        yield Finding(
            "calibration",
            f"Its probabilities are off by {100 * calibration['error']:.1f} points on average.",
            "Use its probabilities only to rank posts. To mend them, train again with validation posts that are like "
            "these, and with the setting calibrate=true.",
            f"Posts scored from {worst['low']:.1f} to {worst['high']:.1f}, where it is furthest off",
            list(compress(ids, tenth_of(whole) == round(10 * worst["low"]))),
        )


@dataclass(frozen=True)
class Pairs:
    """How often a group's sarcastic post outscores its sincere one. Each group counts once, and a tie half."""

    groups: int
    right: float
    low: float
    high: float


def mixed_groups(posts: Sequence[Post], rows: np.ndarray) -> list[list[int]]:
    """Of `rows`, those of each group that has both labels."""
    groups = defaultdict(list)
    for row in rows.tolist():
        groups[posts[row].group].append(row)
    return [group for name, group in groups.items() if name and len({posts[row].label for row in group}) > 1]


def judge_groups(groups: Sequence[Sequence[Post]], probabilities: np.ndarray) -> tuple[Pairs, list[Finding]]:
    """Within a group the posts share their topic, so only sarcasm is left. `probabilities` are of all their posts."""
    shares, outscored = [], []
    for group, scores in zip(groups, np.split(probabilities, np.cumsum([*map(len, groups)])[:-1]), strict=True):
        sarcastic = np.array([post.label == 1 for post in group])
        beaten = share_below(scores[sarcastic], scores[~sarcastic])
        shares.append(float(beaten.mean()))
        outscored += [post.id for post, won in zip([p for p in group if p.label], beaten, strict=True) if won < 1]
    pairs = Pairs(len(groups), sum(shares) / len(groups), *wilson_interval(sum(shares), len(groups)))
    if pairs.groups < FEWEST_GROUPS or (pairs.right >= _NEAR_CHANCE and pairs.low > 0.5):
        return pairs, []
    finding = Finding(
        "topic or sarcasm",
        f"It may read topics, not sarcasm: in {pairs.groups:,} groups, the sarcastic post outscores the sincere one "
        f"{pairs.right:.1%} of the time (95% interval: {pairs.low:.1%} to {pairs.high:.1%}), and chance is 50%.",
        "Train with sincere posts on the same topics as the sarcastic ones, such as rephrasings, or on several "
        "corpora: give `sarc train` more than one --cache.",
        "Sarcastic posts that score no higher than a sincere one of their group",
        outscored,
    )
    return pairs, [finding]
