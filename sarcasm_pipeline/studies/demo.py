"""The whole pipeline on synthetic posts, with real pretrained encoders."""

from pathlib import Path

from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.protocols import Protocol
from sarcasm_pipeline.data.synthetic import write_posts
from sarcasm_pipeline.encoders.engines.choice import Compute
from sarcasm_pipeline.extraction.extract import Request, extract
from sarcasm_pipeline.runs.results import Result
from sarcasm_pipeline.studies.evaluation import Evaluator
from sarcasm_pipeline.studies.experiments import compare
from sarcasm_pipeline.studies.requests import Choices
from sarcasm_pipeline.training.train import Workspace

ENCODERS = ("minilm", "resnet50")
HEADS = ("mmmoe", "text-only", "image-only")


def demo(folder: Path, device: str | None = None) -> list[Result]:
    posts = write_posts(folder)
    note(f"Drew synthetic posts into {posts}. A post is sarcastic when its caption's mood contradicts its scene.")
    (cache,) = extract(Request(ENCODERS, posts, cache_dir=folder / "cache", compute=Compute(device))).caches
    with Evaluator(Workspace(folder / "runs", device=device), seeds=[0]) as evaluator:
        return compare(evaluator, Choices().recipes(HEADS), [Protocol.within(cache)])
