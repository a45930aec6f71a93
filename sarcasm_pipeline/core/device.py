"""Where, and at what precision, the arithmetic runs."""

import psutil
import torch


def default_device() -> torch.device:
    """The first CUDA device that `CUDA_VISIBLE_DEVICES` allows, or the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def default_precision(device: torch.device) -> str:
    # On a CPU, fp16 products are about a hundred times slower than fp32 ones.
    return "fp16" if device.type == "cuda" else "fp32"


def autocast(device: torch.device, precision: str = "fp16") -> torch.autocast:
    return torch.autocast(device.type, dtype=torch.float16, enabled=precision == default_precision(device) == "fp16")


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy through pinned memory, so that the host need not wait for the device."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return psutil.virtual_memory().available
