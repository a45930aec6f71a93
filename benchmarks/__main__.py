"""Run the benchmarks."""

import tempfile
from pathlib import Path

import click
import torch
import transformers

from benchmarks import extraction, scale, training
from benchmarks.harness import Options, matrix_peak
from sarcasm_pipeline.core.errors import SarcError

CASES = {
    case.__name__.replace("_", "-"): case
    for case in (
        *(training.step_fast, training.step_paper, training.epoch_mmmoe, training.epoch_rclmufn, training.gpu_epoch),
        *(extraction.bert, extraction.resnet, extraction.siglip, extraction.clip, extraction.gpu_clip, scale.scale),
    )
}


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--data", type=click.Path(path_type=Path), default="data", help="The benchmarks' folder.")
@click.option("--image-dir", type=click.Path(path_type=Path), help="A folder with some of their pictures.")
@click.option("--rounds", type=click.IntRange(min=1), default=3, help="How often each contender runs.")
def main(cases: tuple[str, ...], data: Path, image_dir: Path | None, rounds: int) -> None:
    """Time sarc beside its peers: all CASES, or those named. Keep the machine otherwise idle."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    cpu = f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"
    print(f"torch {torch.__version__}; {cpu}, matrix peak {matrix_peak() / 1e9:.0f} GFLOPS; GPU: {gpu}")
    for name in cases or CASES:
        print(f"\n{name}: {CASES[name].__doc__}", flush=True)
        if name.startswith("gpu") and not gpu:
            print("  not measured: there is no GPU")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            try:
                CASES[name](Options(data, image_dir, rounds, Path(scratch)))
            except SarcError as error:
                print(f"  not measured: {error}")


if __name__ == "__main__":
    main()
