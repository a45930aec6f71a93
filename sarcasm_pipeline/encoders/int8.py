"""Linear layers in 8-bit integers, for CPUs."""

import torch
from torch import Tensor, nn

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.progress import note

# Without VNNI, x86 adds pairs of byte products in 16 bits. Weights of 7 bits cannot overflow that, so
# every CPU computes the same integers.
_WEIGHT_LEVELS = 63


class Int8Linear(nn.Module):
    """Scales each token's activations on their own.

    torch's dynamic quantisation takes one scale for the batch, which makes a post's features depend on
    its neighbours.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self._scales = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_LEVELS
        self._zero_points = torch.zeros(len(weight), dtype=torch.int64)
        whole = (weight / self._scales[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(whole, None)
        self._sums = whole.sum(1) * self._scales
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        # A token is low + step × bytes, so its product is low × (the weights' sums) + step × (the bytes' product).
        low = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - low).clamp_(min=1e-12) / 255
        levels = (rows - (low - step / 2)).div_(step).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self._packed, self._scales, self._zero_points, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product.mul_(step).addcmul_(low, self._sums).add_(self._bias).view(*x.shape[:-1], -1)


def quantize(model: nn.Module) -> None:
    """Replace the linear layers of the transformer's blocks. Projections and pooling heads stay in fp32."""
    abilities = torch.cpu.get_capabilities()
    if not abilities.get("avx2"):
        raise InputError("int8 needs an x86 CPU with AVX2. Leave out --precision.")
    if not (abilities.get("avx512_vnni") or abilities.get("avx_vnni")):
        note("This CPU has no VNNI, the instructions that int8 is made for. It will help little, or not at all.")
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear) and any(part.isdigit() for part in name.split(".")):
            model.set_submodule(name, Int8Linear(module))
