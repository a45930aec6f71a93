"""`sarc label` on a feed with 5% sarcasm, answered by the corpus's own labels."""

import os
import time
from collections import defaultdict
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, replace
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from benchmarks.harness import Options
from sarcasm_pipeline import extract, train
from sarcasm_pipeline.core.posts import NO_LABEL, UNLABELLED, Dataset
from sarcasm_pipeline.labelling.estimate import Learner, Predictions, model_scores
from sarcasm_pipeline.labelling.feed import Feed
from sarcasm_pipeline.labelling.session import Session
from sarcasm_pipeline.metrics import auc
from sarcasm_pipeline.metrics.intervals import Count, true_share
from sarcasm_pipeline.store.features import StreamReader
from sarcasm_pipeline.store.index import Cache, read_cache, write_cache
from sarcasm_pipeline.training.recipe import with_features
from sarcasm_pipeline.training.start import Start

SEEDS, SHARE = range(5), 0.05
STOPS = (0, 16, 50, 100, 150, 200)
OURS, COLD = "sarc label", "random labels, cold start"
_REDDIT = "corpora/figlang/sarcasm_detection_shared_task_reddit_training.jsonl"
_SETFIT_STOPS, _SETFIT_STEPS = (16, 50, 200), 20
_DRAWS = 400


@dataclass(frozen=True)
class Trial:
    """One seed's feed, labelled to the end. Rows are those of its cache."""

    cache: Cache
    truth: np.ndarray
    held: np.ndarray  # A quarter of the corpus, which is not in the feed
    learner: Learner
    offered: np.ndarray  # In their order
    curve: dict[int, Predictions]  # After so many labels
    random: np.ndarray  # The same number of the feed's posts, drawn at random

    def auc(self, scores: np.ndarray) -> float:
        return 100 * auc(self.truth[self.held], scores[self.held])


def labelling_curves(options: Options, start: Path | None = None) -> None:
    """FigLang's Reddit replies, thinned to 5% sarcasm: AUC, sarcastic posts found, and the page's intervals"""
    if not start:
        print("  without --start, the starting model is a head on MiniLM that learnt iSarcasmEval's training tweets")
    trials = _trials(options, start or _small_start(options))
    scores, found = defaultdict(list), defaultdict(list)
    for trial in trials:
        drawn = [trial.random[:stop] for stop in STOPS]
        streams = list(trial.cache.streams)
        scores[OURS].append([trial.auc(trial.curve[stop].logits) for stop in STOPS])
        warm = (trial.learner.learn(rows, trial.truth[rows]).logits for rows in drawn)
        scores["random labels, warm start"].append(list(map(trial.auc, warm)))
        # A tuned encoder knows sarcasm already, so a new classifier on it is only half cold.
        for name, stream in zip((COLD, "random labels, new head on the start's encoder"), streams, strict=False):
            features = scale(StreamReader(trial.cache, stream).read(np.arange(len(trial.truth))).astype(np.float64))
            scores[name].append([trial.auc(_cold(features, rows, trial.truth[rows])) for rows in drawn])
        found[OURS].append([trial.truth[trial.offered[:stop]].sum() for stop in STOPS])
        found[COLD].append([trial.truth[rows].sum() for rows in drawn])
    first = trials[0]
    print(f"  a feed has {len(first.truth) - len(first.held):,} posts; AUC is on {len(first.held):,} others")
    for title, curves in (("AUC", scores), ("sarcastic posts found", found)):
        for name, of in curves.items():
            print(f"  {title} at {STOPS} labels, {name}: {', '.join(map(_with_interval, np.transpose(of)))}")
    gain = np.subtract(scores[OURS], scores[COLD])[:, -1]
    print(f"  AUC over {COLD}: {_with_interval(gain)}; target +10 {_verdict(gain.mean() >= 10)}")
    times = np.array(found[OURS])[:, -1] / (SHARE * STOPS[-1])
    print(
        f"  sarcastic posts, over what chance gives: {_with_interval(times)}×; target 3× {_verdict(times.mean() >= 3)}"
    )
    _coverage(first)
    _draw(scores, found, Path("docs/learning-curves.png"))


def labelling_setfit(options: Options) -> None:
    """The same feeds from a start on MiniLM, beside SetFit on MiniLM with the same labels"""
    if not find_spec("setfit"):
        return print("  not measured: `pip install setfit` first")
    scores, seconds = defaultdict(list), defaultdict(list)
    for seed, trial in zip(SEEDS, _trials(options, _small_start(options)), strict=True):
        for stop in _SETFIT_STOPS:
            rows, started = trial.offered[:stop], time.process_time()
            trial.learner.learn(rows, trial.truth[rows])
            seconds[OURS, stop].append(time.process_time() - started)
            scores[OURS, stop].append(trial.auc(trial.curve[stop].logits))
            score, took = _setfit(trial, rows, seed, options.scratch)
            scores["SetFit", stop].append(score)
            seconds["SetFit", stop] += [took] if took else []
    print(f"  SetFit stops after {_SETFIT_STEPS} steps. With labels of one class it cannot train, and counts as 50.")
    for stop in _SETFIT_STOPS:
        ours, theirs = scores[OURS, stop], scores["SetFit", stop]
        lead, trained = np.subtract(ours, theirs), len(seconds["SetFit", stop])
        print(
            f"  AUC at {stop} labels: {_with_interval(ours)}, SetFit {_with_interval(theirs)} ({trained} trained); "
            f"ahead by {_with_interval(lead)}, {_verdict(lead.mean() > 0)}"
        )
    ours, theirs = (np.median(seconds[name, _SETFIT_STOPS[-1]]) for name in (OURS, "SetFit"))
    verdict = f"{theirs / ours:,.0f}×; target 50× {_verdict(theirs / ours >= 50)}"
    return print(
        f"  CPU time to retrain: {ours:.3f} s with scoring every post, SetFit {theirs:.1f} s without: {verdict}"
    )


def _small_start(options: Options) -> Path:
    tweets = options.data / "corpora/isarcasmeval/train.En.csv"
    (cache,) = extract(tweets, "minilm", cache_dir=options.scratch, columns={"label": "sarcastic"})
    return train(cache, "text-only", runs_dir=options.scratch / "runs")


def _trials(options: Options, start: Path) -> list[Trial]:
    columns = {"text": "response", "context": ""}
    (path,) = extract(options.data / _REDDIT, "minilm", cache_dir=options.scratch, columns=columns)
    corpus = with_features(read_cache(path), [recipe := Start.at(start)], "cpu")
    read = [next(iter(corpus.streams)), *(one.stream for one in (*recipe.own_inputs(corpus), recipe.output(corpus)))]
    corpus = replace(corpus, streams={stream: corpus.streams[stream] for stream in read})
    return [run_trial(corpus, recipe, seed) for seed in SEEDS]


def run_trial(corpus: Cache, start: Start, seed: int, stops: tuple[int, ...] = STOPS) -> Trial:
    """Through the page's own session, which is given time to retrain after each answer."""
    random, labels = np.random.default_rng(seed), np.array([post.label for post in corpus.dataset.posts])
    held, rest = np.split(random.permutation(len(labels)), [len(labels) // 4])
    plain = rest[labels[rest] == 0]
    feed = random.permutation([*plain, *rest[labels[rest] == 1][: round(len(plain) * SHARE / (1 - SHARE))]])
    rows = np.concatenate([feed, held])
    posts = [replace(corpus.dataset.posts[row], label=NO_LABEL, split=UNLABELLED) for row in feed]
    posts += [replace(corpus.dataset.posts[row], split="test") for row in held]
    streams = {stream: replace(of, shard=of.shard[rows], row=of.row[rows]) for stream, of in corpus.streams.items()}
    write_cache(cache := Cache(corpus.path.with_stem(f"feed-{seed}"), Dataset("feed", posts), streams))
    truth, learner, offered, answered = labels[rows], Learner(start, cache, torch.device("cpu")), [], Feed(cache)
    with closing(Session(answered, learner, random_share=0.2)) as session:
        curve = {0: session.predictions}
        while len(offered) < stops[-1]:
            offered.append(row := session.show("tab")["post"]["row"])
            session.answer("tab", row, int(truth[row]))
            session.wait()
            curve |= {len(offered): session.predictions} if len(offered) in stops else {}
    answered.log.path.unlink()
    held = np.arange(len(feed), len(rows))
    return Trial(cache, truth, held, learner, np.array(offered), curve, np.arange(stops[-1]))


def _cold(features: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if len(set(labels)) < 2:
        return np.zeros(len(features))
    return LogisticRegression(C=0.01, class_weight="balanced").fit(features[rows], labels).decision_function(features)


def _setfit(trial: Trial, rows: np.ndarray, seed: int, scratch: Path) -> tuple[float, float | None]:
    """Its AUC, and the CPU time that training took."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from datasets import Dataset as Table
    from setfit import SetFitModel, Trainer, TrainingArguments

    if len(set(labels := trial.truth[rows].tolist())) < 2:
        return 50.0, None
    texts, scores = np.array([post.words() for post in trial.cache.dataset.posts]), np.zeros(len(trial.truth))
    model = SetFitModel.from_pretrained(next(iter(trial.cache.streams)).source, device="cpu")
    quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False, "output_dir": str(scratch)}
    steps = _SETFIT_STEPS if len(rows) > _SETFIT_STOPS[0] else -1  # Its one epoch of 16 labels is shorter.
    table = Table.from_dict({"text": texts[rows].tolist(), "label": labels})
    trainer = Trainer(model, TrainingArguments(max_steps=steps, seed=seed, **quiet), table)
    started = time.process_time()
    with redirect_stdout(StringIO()):
        trainer.train()
    took = time.process_time() - started
    scores[trial.held] = model.predict_proba(texts[trial.held].tolist(), as_numpy=True)[:, 1]
    return trial.auc(scores), took


def _coverage(trial: Trial) -> None:
    """Random posts are drawn from an endless feed, in which each class has the scores of its held-out posts."""
    random, predictions = np.random.default_rng(0), trial.curve[STOPS[-1]]
    logits = [predictions.logits[trial.held][trial.truth[trial.held] == label].astype(np.float64) for label in (0, 1)]
    false, recall = (np.mean(expit(of) >= predictions.threshold) for of in logits)
    precision = SHARE * recall / (SHARE * recall + (1 - SHARE) * false)
    true = {"share": SHARE, "auc": trial.auc(predictions.logits) / 100, "precision": precision, "recall": recall}
    for posts in (40, 200, 600):
        covered = defaultdict(list)
        for _ in range(_DRAWS):
            labels = (random.random(posts) < SHARE).astype(int)
            drawn = np.where(labels, random.choice(logits[1], posts), random.choice(logits[0], posts))
            sample = Count(posts, labels.sum())
            share = true_share(10**9, sample, sample)._asdict()
            shown = {"share": share, **model_scores(labels, drawn, predictions.threshold)}
            for name in filter(shown.get, true):
                covered[name].append(shown[name]["low"] <= true[name] <= shown[name]["high"])
        parts = (f"{name} {np.mean(of):.1%} of {len(of)}" for name, of in covered.items())
        verdict = _verdict(all(0.9 <= np.mean(of) <= 0.98 for of in covered.values()))
        print(f"  intervals that cover, of those shown on {posts} random posts: {', '.join(parts)}; 90–98% {verdict}")


def _half_width(values: np.ndarray) -> np.ndarray:
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def _with_interval(values: np.ndarray) -> str:
    return f"{np.mean(values):.1f} ± {_half_width(values):.1f}"


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _draw(scores: dict[str, list], found: dict[str, list], out: Path) -> None:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    styles = dict(zip(scores, zip(("#a93c06", "#00609e", "#1c2430", "#7b8698"), "os^v", strict=True), strict=False))
    titles = ("AUC on held-out posts (%)", "Sarcastic posts found")
    for axes, title, curves in zip(figure.subplots(1, 2), titles, (scores, found), strict=True):
        for name, of in curves.items():
            (colour, marker), mean, half = styles[name], np.mean(of, 0), _half_width(np.array(of))
            axes.plot(STOPS, mean, color=colour, marker=marker, markersize=4, label=name if curves is scores else None)
            axes.fill_between(STOPS, mean - half, mean + half, color=colour, alpha=0.1, linewidth=0)
        axes.set(xlabel="Labels", title=title, xticks=STOPS)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(out, dpi=100)
    print(f"  drawn in {out}")
