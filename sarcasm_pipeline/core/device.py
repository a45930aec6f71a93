"""Where, and at what precision, the arithmetic runs. torch is imported late: scoring on a CPU does without it."""

from __future__ import annotations

import ctypes
import functools
import platform
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.progress import note

if TYPE_CHECKING:
    import torch

_OUT_OF_MEMORY = re.compile(r"(CUDA|HIP|MPS backend)( error:)? out of memory|CU[A-Z]+_STATUS_ALLOC_FAILED")
# Of cgroups 2 and 1: the files of a container's limit, use and statistics, and the entry for reclaimable pages.
_CGROUPS = Path("/sys/fs/cgroup")
_MEMORY_FILES = (
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat", "total_inactive_file"),
)


def choose_device(name: str | None) -> str:
    """The device that `--device` names or, without it, the first there is of CUDA, Apple's MPS and the CPU."""
    if (name or "").strip().lower() == "cpu" or not _may_have_gpu():
        return device_among(["cpu"], name, "This machine")
    import torch

    cards = [f"cuda:{number}" for number in range(usable_gpus())]
    present = [*["cuda"] * bool(cards), *cards, *["mps"] * torch.backends.mps.is_available(), "cpu"]
    return device_among(present, name, "This machine")


def encoder_device(name: str | None) -> torch.device:
    import torch

    return torch.device(choose_device(name))


def usable_gpus() -> int:
    """torch also counts CUDA devices that the driver is too old for."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        works, count = torch.cuda.is_available(), torch.cuda.device_count()
    if count and not works:
        _note_unusable_gpu(torch.version.cuda)
    return count if works else 0


@functools.cache
def _note_unusable_gpu(cuda: str | None) -> None:
    note(
        f"This machine has a GPU, but torch's CUDA {cuda} does not start on it: its driver is probably too old. "
        "sarc uses the CPU. For the GPU, update the driver, or install a build of torch for an older CUDA."
    )


def _may_have_gpu() -> bool:
    """Without a driver for one, torch need not be imported to ask."""
    if "torch" in sys.modules or (sys.platform, platform.machine()) == ("darwin", "arm64") or Path("/dev/kfd").exists():
        return True
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return False


def device_among(present: Sequence[str], name: str | None, place: str) -> str:
    if (name := (name or "auto").strip().lower()) not in ("auto", *present):
        raise InputError(f"{place} has no device {name!r}. Give --device one of: auto, {', '.join(present)}.")
    return present[0] if name == "auto" else name


def head_device(name: str | None) -> torch.device:
    """Heads are too small to gain from MPS, which also lacks the float64 of their calibration."""
    device = encoder_device(name)
    return encoder_device("cpu") if device.type == "mps" else device


def default_precision(device: torch.device | str) -> str:
    # On a CPU, fp16 products are about a hundred times slower than fp32 ones.
    return "fp16" if str(device).startswith("cuda") else "fp32"


def cpu_has_avx2() -> bool:
    import numpy as np

    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    return not {"AVX2", "X86_V3"}.isdisjoint([*extensions.get("baseline", ()), *extensions.get("found", ())])


def cpu_has_bf16() -> bool:
    import torch

    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def autocast(device: torch.device) -> torch.autocast:
    """For heads."""
    import torch

    return torch.autocast(device.type, dtype=torch.float16, enabled=device.type == "cuda")


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy through pinned memory, so that the host need not wait for the device."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        import torch

        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return min([psutil.virtual_memory().available, *_left_in_container()])


def _left_in_container() -> Iterator[int]:
    """psutil gives the host's memory."""
    for *names, reclaimable in _MEMORY_FILES:
        with suppress(OSError, ValueError):  # There is no such group, or its limit is "max".
            limit, used, statistics = ((_CGROUPS / name).read_text() for name in names)
            entries = dict(line.split() for line in statistics.splitlines())
            yield max(0, int(limit) - int(used) + int(entries.get(reclaimable, 0)))


def is_out_of_gpu_memory(error: BaseException) -> bool:
    """Besides torch's own allocator, the driver, cuBLAS, cuDNN and MPS each report it in their own words."""
    own = type(error).__name__ == "OutOfMemoryError" and type(error).__module__.startswith("torch")
    return own or (isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error))))


@contextmanager
def gpu_memory_explained() -> Iterator[None]:
    """Around an entry point, also as a decorator: running out of GPU memory becomes an error that says the fix."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_gpu_memory(error):
            raise
        raise SarcError(
            "The GPU ran out of memory. Stop other programs that use it (`nvidia-smi` lists them), or use fewer "
            "--workers or --device cpu. In training, a smaller --set batch_size or --tune-blocks also needs less."
        ) from error
