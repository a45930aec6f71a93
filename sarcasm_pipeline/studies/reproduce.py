"""Whole studies in one command: every experiment of both papers, and the demo."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

from sarcasm_pipeline.core.benchmarks import PROTOCOLS, Protocol
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.data.synthetic import write_posts
from sarcasm_pipeline.encoders.engine import Compute
from sarcasm_pipeline.extraction.extract import Request, extract
from sarcasm_pipeline.heads.registry import HEADS
from sarcasm_pipeline.runs.results import Result
from sarcasm_pipeline.studies.evaluation import Evaluator
from sarcasm_pipeline.studies.experiments import ablate, compare, sweep
from sarcasm_pipeline.training.recipe import Choices
from sarcasm_pipeline.training.train import Workspace

_WEIGHTS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
# Each paper's head, the protocols of its ablations and sweeps, and what it sweeps, one setting at a time.
PAPERS: dict[str, tuple[tuple[str, ...], dict[str, tuple[float, ...]]]] = {
    "mmmoe": (
        ("mmsd3", "mmsd4"),
        {"mismatch_weight": (0.1, 0.3, 0.5, 1.0, 1.5, 2.0), "experts_per_type": (1, 2, 3, 4, 5)},
    ),
    "rclmufn": (("mmsd", "mmsd2"), {"alpha": _WEIGHTS, "beta": _WEIGHTS, "gamma": _WEIGHTS}),
}
DEMO_ENCODERS = ("minilm", "resnet50")
DEMO_HEADS = ("mmmoe", "text-only", "image-only")


def reproduce(evaluator: Evaluator, choices: Choices, cache_dir: Path, token_heads: bool) -> list[Result]:
    """Run and store it all, and return the table of heads."""
    protocols = {name: Protocol.named(name, cache_dir) for name in PROTOCOLS}
    heads = [name for name, head in HEADS.items() if token_heads or "pooled" in head.reads]
    recipes = dict(zip(heads, choices.recipes(heads), strict=True))
    later: dict[str, Callable[[], object]] = {}
    for head, (names, sweeps) in PAPERS.items():
        recipe, own = recipes[head], [protocols[name] for name in names]
        later[f"the ablations of {head}"] = partial(ablate, evaluator, recipe, own)
        for name, (setting, values) in product(names, sweeps.items()):
            title = f"the sweep of {head}'s {setting} under {name}"
            later[title] = partial(sweep, evaluator, recipe, protocols[name], {setting: values}, test=True)
    note(f"Experiment 1 of {1 + len(later)}: every head under every protocol.")
    results = compare(evaluator, list(recipes.values()), list(protocols.values()))
    for number, (title, experiment) in enumerate(later.items(), 2):
        note(f"Experiment {number} of {1 + len(later)}: {title}.")
        experiment()
    return results


def demo(folder: Path, device: str | None = None) -> list[Result]:
    """The whole pipeline on synthetic posts, with real pretrained encoders."""
    posts = write_posts(folder)
    note(f"Drew synthetic posts into {posts}. A post is sarcastic when its caption's mood contradicts its scene.")
    (cache,) = extract(Request(DEMO_ENCODERS, posts, cache_dir=folder / "cache", compute=Compute(device))).caches
    with Evaluator(Workspace(folder / "runs", device=device), seeds=[0]) as evaluator:
        return compare(evaluator, Choices().recipes(DEMO_HEADS), [Protocol.within(cache)])
