"""The two stages and evaluation as functions. Their arguments are the commands' flags."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.core.posts import SPLITS
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.memory import Table
from sarcasm_pipeline.data.tables import UNNAMED
from sarcasm_pipeline.data.text_files import UTF8
from sarcasm_pipeline.encoders.engines.choice import Compute
from sarcasm_pipeline.extraction import extract as extraction
from sarcasm_pipeline.extraction.request import Request
from sarcasm_pipeline.runs.locate import locate_run
from sarcasm_pipeline.studies.experiments import score_runs
from sarcasm_pipeline.studies.requests import Choices, recipe_to_train, train_and_remember
from sarcasm_pipeline.training.train import Workspace


def extract(
    data: str | Path | Table,
    encoders: str | Path | Sequence[str | Path],
    *,
    cache_dir: str | Path = "cache",
    image_dir: str | Path | None = None,
    image_source: Literal["pixels", "tags", "none"] = "pixels",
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
    """
    _require("image_source", image_source, ("pixels", "tags", "none"))
    if not (names := [str(one) for one in _listed(encoders)]) or (limit is not None and limit < 1):
        raise InputError("Name one encoder or more, and give a limit of 1 or more, or none.")
    if tune_blocks < 0:
        raise InputError(f"tune_blocks is {tune_blocks}, and must be 0 or more.")
    request = Request(
        names,
        Path(data) if isinstance(data, str | PathLike) else data,
        name,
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


def train(
    cache: str | Path | Sequence[str | Path],
    head: str | None = None,
    *,
    start: str | Path | None = None,
    out: str | Path | None = None,
    preset: str = "fast",
    seed: int = 0,
    settings: Mapping[str, bool | int | float | str] | None = None,
    roles: Mapping[str, str] | None = None,
    runs_dir: str | Path = "runs",
    device: str | None = None,
) -> Path:
    """Train a head on one cache or several, or find that it has been trained, and return the run's folder.

    `start` is the flag --from. Without it the head is mmmoe, and `head="auto"` chooses one by cross-validation.
    """
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed is {seed}, and must be from 0 to {2**32 - 1}.")
    if not (caches := [Path(one) for one in _listed(cache)]):
        raise InputError("Give one cache or more.")
    choices, workspace = Choices(preset, settings or {}, roles or {}), Workspace(Path(runs_dir), device=device)
    named = None if head == "auto" or (start and not head) else head or "mmmoe"
    folder = Path(out) if out else None
    recipe, choice = recipe_to_train(choices, named, locate_run(start) if start else None, caches, workspace, folder)
    if choice:
        note(str(choice))
    return train_and_remember(recipe, caches, int(seed), workspace, folder).run.path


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


def _listed(given: str | Path | Sequence[str | Path]) -> Sequence[str | Path]:
    return [given] if isinstance(given, str | PathLike) else given


def _require(what: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise unknown(what, str(given), choices)
