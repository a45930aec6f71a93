"""Flags that several commands share."""

import functools
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sarcasm_pipeline.studies.tracking import Tracker

PATH = click.Path(path_type=Path, readable=False)
FOLDER = click.Path(path_type=Path, file_okay=False)
COUNT = click.IntRange(min=1)
HEAD_HELP = (
    "mmmoe, rclmufn, linear, text-only, image-only, concat-mlp, late-fusion, textcnn, bilstm, multiview-clip, "
    "or your own as FILE.py:CLASS."
)

Function = Callable[..., Any]

cache_dir = click.option("--cache-dir", type=FOLDER, default="cache", help="The folder of caches.")
runs_dir = click.option("--runs-dir", type=FOLDER, default="runs", help="The folder of runs and results.")
image_dir = click.option("--image-dir", type=PATH, help="The folder of the pictures.")
ocr = click.option("--ocr", type=PATH, metavar="FILE", help="The text inside each picture, by the post's id.")
device = click.option(
    "--device", metavar="NAME", help="cpu, cuda, cuda:N or mps.  [default: the first there is of cuda, mps and cpu]"
)
own_head = click.option(
    "--head", metavar="FILE.py:CLASS", help="A head of your own, named again so that it may be run."
)
precision_target = click.option(
    "--precision-target",
    type=click.FloatRange(0, 1, min_open=True),
    help="Decide at the threshold that has this precision on the validation posts, not at the run's own.",
)
track = click.option(
    "--track", type=FOLDER, help="Log settings, epochs and scores there, for TensorBoard. It needs the extra `track`."
)


def tracker(folder: Path | None) -> "Tracker | None":
    from sarcasm_pipeline.studies.tracking import Tracker

    return Tracker(folder) if folder else None


def seeds(default: int) -> Callable[[Function], Function]:
    return click.option("--seeds", type=click.IntRange(1, 1000), default=default, help="How many seeds to train.")


def pairs(context: click.Context, parameter: click.Parameter, typed: tuple[str, ...]) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for pair in typed:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or not key:
            raise click.BadParameter(f"write {parameter.metavar}, not {pair!r}.")
        if key in parsed:
            raise click.BadParameter(f"{key} is given twice.")
        parsed[key] = value
    return parsed


def training(function: Function) -> Function:
    """Add the flags that shape training. The command gets them as `choices` and `workspace`."""

    @click.option("--preset", metavar="NAME", help="fast (the default), paper (as published) or robust (against cues).")
    @click.option("--epochs", type=COUNT, help="Train for at most this many epochs.")
    @click.option("--set", "settings", multiple=True, callback=pairs, metavar="KEY=VALUE", help="Change a setting.")
    @click.option(
        "--role",
        "roles",
        multiple=True,
        callback=pairs,
        metavar="ROLE=ENCODER",
        help="Choose the encoder for text, image, aux_text or aux_image.",
    )
    @click.option(
        "--memory",
        type=click.IntRange(min=0),
        metavar="MB",
        help="Features beyond this stream from disk.  [default: half of what is free]",
    )
    @device
    @runs_dir
    @functools.wraps(function)
    def call(
        preset: str | None,
        epochs: int | None,
        settings: dict[str, Any],
        roles: dict[str, str],
        memory: int | None,
        device: str | None,
        runs_dir: Path,
        **rest: Any,
    ) -> Any:
        from sarcasm_pipeline.core.device import head_device
        from sarcasm_pipeline.training.recipe import Choices
        from sarcasm_pipeline.training.train import Workspace

        if epochs and "epochs" in settings:
            raise click.UsageError("The epochs are given twice. Keep --epochs or --set.")
        head_device(device)  # A typo fails before anything is read.
        choices = Choices(preset, {**settings, **({"epochs": epochs} if epochs else {})}, roles)
        return function(choices=choices, workspace=Workspace(runs_dir, memory and memory * 10**6, device), **rest)

    return call


def compute_flags(precisions: list[str], precision_help: str) -> Callable[[Function], Function]:
    """The command gets them as `compute`."""

    def decorate(function: Function) -> Function:
        @device
        @click.option(
            "--engine",
            type=click.Choice(["onnx", "openvino", "torch"], case_sensitive=False),
            help="What runs the encoders. torch is the reference.  [default: onnx on a CPU, else torch]",
        )
        @click.option("--precision", type=click.Choice(precisions, case_sensitive=False), help=precision_help)
        @functools.wraps(function)
        def call(device: str | None, engine: str | None, precision: str | None, **rest: Any) -> Any:
            from sarcasm_pipeline.encoders.engine import Compute

            return function(compute=Compute(device, engine, precision), **rest)

        return call

    return decorate


def workers(function: Function) -> Function:
    """Add the flags that spread work over Ray. The command gets them as `executor`."""

    @click.option("--workers", "count", type=click.IntRange(1, 1024), help="Use N Ray workers, each on its own GPU.")
    @click.option("--ray-address", metavar="ADDRESS", help="Join this Ray cluster, and do not start a local one.")
    @functools.wraps(function)
    def call(count: int | None, ray_address: str | None, **rest: Any) -> Any:
        from sarcasm_pipeline.workers.executor import Executor

        executor = Executor()
        if count or ray_address:
            from sarcasm_pipeline.workers.on_ray import RayExecutor  # It imports torch.

            executor = RayExecutor(count, ray_address)
        with closing(executor):
            return function(executor=executor, **rest)

    return call
