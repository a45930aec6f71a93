"""The two stages and evaluation as functions. Their arguments are the commands' flags."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from sarcasm_pipeline.core.device import gpu_memory_explained
from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.core.posts import SPLITS
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.memory import Table
from sarcasm_pipeline.data.tables import UNNAMED
from sarcasm_pipeline.data.text_files import UTF8
from sarcasm_pipeline.encoders.engine import Compute
from sarcasm_pipeline.extraction import extract as extraction
from sarcasm_pipeline.extraction.extract import Request
from sarcasm_pipeline.runs.validation import run_warnings
from sarcasm_pipeline.studies.scoring import score_runs
from sarcasm_pipeline.training import train as training
from sarcasm_pipeline.training.recipe import Choices


@gpu_memory_explained()
def extract(
    data: str | Path | Table | None = None,
    encoders: str | Path | Sequence[str | Path] = (),
    *,
    cache: str | Path | None = None,
    cache_dir: str | Path = "cache",
    image_dir: str | Path | None = None,
    image_source: Literal["pixels", "tags", "none"] | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str = UTF8,
    skip_bad_images: bool = False,
    limit: int | None = None,
    tokens: bool = False,
    precision: Literal["fp32", "bf16", "int8"] | None = None,
    cue_free: bool = False,
    ocr: str | Path | None = None,
    positive: str | Sequence[str] = (),
    header: bool = True,
    name: str = UNNAMED,
    device: str | None = None,
    engine: str | None = None,
    read_pictures: bool = False,
    tune_blocks: int = 0,
) -> list[Path]:
    """Encode posts, and return their caches: one for a file, and one for each benchmark in a folder.

    `data` may also be a DataFrame, a list of dicts or a Hugging Face dataset. Its cache then gets `name`.
    Given a `cache` and no `data`, it adds the encoders to that, from the posts that it was made from.
    """
    _require("image_source", image_source or "pixels", ("pixels", "tags", "none"))
    if limit is not None and limit < 1:
        raise InputError("Give a limit of 1 or more, or none.")
    if tune_blocks < 0:
        raise InputError(f"tune_blocks is {tune_blocks}, and must be 0 or more.")
    request = Request(
        [str(one) for one in _listed(encoders)],
        Path(data) if isinstance(data, str | PathLike) else data,
        name,
        cache=Path(cache) if cache else None,
        cache_dir=Path(cache_dir),
        image_dir=Path(image_dir) if image_dir else None,
        image_source=image_source,
        reading=ReadingOptions(columns or {}, encoding, positive, header),
        skip_bad_images=skip_bad_images,
        limit=limit,
        tokens=tokens,
        compute=Compute(device, engine, precision),
        cue_free=cue_free,
        ocr=Path(ocr) if ocr else None,
        read_pictures=read_pictures,
        tune_blocks=tune_blocks,
    )
    return extraction.extract(request).caches


@gpu_memory_explained()
def train(
    cache: str | Path | Sequence[str | Path],
    head: str | None = None,
    *,
    start: str | Path | None = None,
    out: str | Path | None = None,
    preset: str | None = None,
    seed: int = 0,
    settings: Mapping[str, bool | int | float | str] | None = None,
    roles: Mapping[str, str] | None = None,
    runs_dir: str | Path = "runs",
    device: str | None = None,
) -> Path:
    """Train a head on one cache or several, or find that it has been trained, and return the run's folder.

    `start` is the flag --from. With neither that nor a `head`, cross-validation chooses between the ready model, that
    model adapted, and the heads.
    """
    choices, workspace = Choices(preset, settings or {}, roles or {}), training.Workspace(Path(runs_dir), device=device)
    caches = [Path(one) for one in _listed(cache)]
    trained = training.train(caches, head, start, choices, int(seed), Path(out) if out else None, workspace)
    if trained.choice:
        note(str(trained.choice))
    for warning in run_warnings(trained.run):
        note(f"Warning: {warning}")
    return trained.run.path


@gpu_memory_explained()
def evaluate(
    run: str | Path | Sequence[str | Path],
    cache: str | Path,
    *,
    split: Literal["train", "valid", "test"] = "test",
    precision_target: float | None = None,
    head: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Score a run, or several as an ensemble. Returns one of the `results` that `sarc eval --json` prints."""
    _require("split", split, SPLITS)
    return score_runs(
        [Path(one) for one in _listed(run)], Path(cache), split, head, precision_target, device=device
    ).to_json()


def _listed(value: str | Path | Sequence[str | Path]) -> Sequence[str | Path]:
    return [value] if isinstance(value, str | PathLike) else value


def _require(what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise unknown(what, str(value), choices)
