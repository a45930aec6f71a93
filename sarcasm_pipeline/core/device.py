"""Where, and at what precision, the arithmetic runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from sarcasm_pipeline.core.errors import InputError

_PLAIN_ATTENTION_UP_TO = 128  # Tokens. In bf16, the fused kernel's backward pass is slow on short sequences.


def encoder_device(name: str | None) -> torch.device:
    """The device that `--device` names or, without it, the first there is of CUDA, Apple's MPS and the CPU."""
    present = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    present = [*["cuda"] * bool(present), *present, *["mps"] * torch.backends.mps.is_available(), "cpu"]
    return torch.device(device_among(present, name, "This machine"))


def device_among(present: Sequence[str], name: str | None, place: str) -> str:
    if (name := (name or "auto").strip().lower()) not in ("auto", *present):
        raise InputError(f"{place} has no device {name!r}. Give --device one of: auto, {', '.join(present)}.")
    return present[0] if name == "auto" else name


def head_device(name: str | None) -> torch.device:
    """Heads are too small to gain from MPS, which also lacks the float64 of their calibration."""
    device = encoder_device(name)
    return torch.device("cpu") if device.type == "mps" else device


def default_precision(device: torch.device) -> str:
    # On a CPU, fp16 products are about a hundred times slower than fp32 ones.
    return "fp16" if device.type == "cuda" else "fp32"


def cpu_has_bf16() -> bool:
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def autocast(device: torch.device) -> torch.autocast:
    """For heads."""
    return torch.autocast(device.type, dtype=torch.float16, enabled=device.type == "cuda")


@contextmanager
def learning_precision(tokens: int, learning: bool = True) -> Iterator[None]:
    """For tuned blocks, which learn in bf16 on a CPU that has it. They score in fp32, as `predict` will."""
    in_bf16 = learning and cpu_has_bf16()
    attention = sdpa_kernel(SDPBackend.MATH) if in_bf16 and tokens <= _PLAIN_ATTENTION_UP_TO else nullcontext()
    with torch.autocast("cpu", dtype=torch.bfloat16, enabled=in_bf16), attention:
        yield


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy through pinned memory, so that the host need not wait for the device."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return psutil.virtual_memory().available
