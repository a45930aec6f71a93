"""Linear layers in 8-bit integers, for CPUs, with each token's activations scaled on their own.

The usual dynamic quantisation takes one scale for a batch, which costs fidelity, and makes a post's features
depend on its neighbours. Here a token is low + step × bytes, so its product with the weights is
low × (the weights' sums) + step × (the bytes' product).
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sarcasm_pipeline.core.device import cpu_has_avx2
from sarcasm_pipeline.core.errors import InputError

# Without VNNI, x86 adds pairs of byte products in 16 bits. Weights of 7 bits cannot overflow that, so
# every CPU computes the same integers.
_WEIGHT_LEVELS = 63
_MOST_OUTLIERS, _OUTLIER_FROM = 2, 12  # An outlier's mean size is so many times the median input's.


class TorchInt8(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        whole, self._scales, self._sums = _round_weights(linear.weight.detach())
        self._weights, self._bias = torch.ops.onednn.qlinear_prepack(whole, None), _bias(linear)
        self._zero_points = torch.zeros(len(whole), dtype=torch.int64)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        low, step = _low_and_step(rows)
        levels = (rows - (low - step / 2)).div_(step).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self._weights, self._scales, self._zero_points, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product.mul_(step).addcmul_(low, self._sums).add_(self._bias).view(*x.shape[:-1], len(self._bias))


class OnnxInt8(nn.Module):
    """Only for export. The inputs that are `outliers` stay in fp32, and the bytes are spent on the others' range."""

    def __init__(self, linear: nn.Linear, outliers: Sequence[int] = ()) -> None:
        super().__init__()
        self._outliers, weight = torch.tensor(outliers, dtype=torch.int64), linear.weight.detach()
        self._others = torch.ones(linear.in_features).index_fill(0, self._outliers, 0) if outliers else None
        whole, self._scales, sums = _round_weights(weight.index_fill(1, self._outliers, 0))
        self._weights = whole.t().contiguous()
        self._offsets = torch.vstack([sums, _bias(linear), weight[:, self._outliers].t()])

    def forward(self, x: Tensor) -> Tensor:
        rows, outliers = x.reshape(-1, int(x.shape[-1])), None
        if self._others is not None:
            outliers, rows = rows.index_select(1, self._outliers), rows * self._others
        low, step = _low_and_step(rows)
        ones = torch.ones_like(low)
        factors = torch.cat([low, ones] if outliers is None else [low, ones, outliers], 1)  # Of the rows of `_offsets`
        product = _OnnxProduct.apply(rows - low, step, step[:, 0], self._weights, self._scales, factors, self._offsets)
        return product.view(*x.shape[:-1], len(self._scales))


def _round_weights(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The weights as whole numbers, and each output's scale and sum of rounded weights."""
    scales = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_LEVELS
    whole = (weight / scales[:, None]).round().to(torch.int8)
    return whole, scales, whole.sum(1) * scales


def _bias(linear: nn.Linear) -> Tensor:
    return torch.zeros(linear.out_features) if linear.bias is None else linear.bias.detach()


def _low_and_step(rows: Tensor) -> tuple[Tensor, Tensor]:
    low = rows.amin(1, keepdim=True)
    return low, (rows.amax(1, keepdim=True) - low).clamp(min=1e-12) / 255


class _OnnxProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, step: Tensor, steps: Tensor, weights: Tensor, *rest: Tensor) -> Tensor:
        return rows.new_zeros(int(rows.shape[0]), int(weights.shape[1]))  # Tracing needs only the shape.

    @staticmethod
    def symbolic(graph: Any, rows: Any, step: Any, steps: Any, weights: Any, scales: Any, *offset: Any) -> Any:
        levels = graph.op("QuantizeLinear", rows, steps, axis_i=0)
        product = graph.op("com.microsoft::MatMulIntegerToFloat", levels, weights, step, scales)
        return graph.op("Gemm", *offset, product.setType(rows.type().with_sizes([None, None])))


class _HalfEmbedding(nn.Module):
    def __init__(self, halves: Tensor) -> None:
        super().__init__()
        self._halves = halves

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self._halves).float()


def find_outliers(model: nn.Module, run: Callable[[], object]) -> dict[nn.Module, list[int]]:
    """Each linear layer's inputs that dwarf its others while `run` runs. RoBERTa has two, of 20 to 70 times."""
    found: dict[nn.Module, list[int]] = {}

    def look(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        sizes = inputs[0].flatten(0, -2).abs().mean(0)
        largest = sizes.topk(_MOST_OUTLIERS)
        found[layer] = sorted(largest.indices[largest.values > _OUTLIER_FROM * sizes.median()].tolist())

    # The wide layer behind an activation has a few large inputs too, but other ones for each token.
    layers = (one for one in model.modules() if isinstance(one, nn.Linear) and one.in_features <= one.out_features)
    hooks = [layer.register_forward_pre_hook(look) for layer in layers]
    run()
    for hook in hooks:
        hook.remove()
    return found


def quantize(model: nn.Module, in_int8: Callable[[nn.Linear], nn.Module]) -> None:
    """Replace the linear layers of the transformer's blocks. Projections and pooling heads stay in fp32."""
    if not cpu_has_avx2():
        raise InputError("int8 needs an x86 CPU with AVX2. Leave out --precision.")
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear) and any(part.isdigit() for part in name.split(".")):
            model.set_submodule(name, in_int8(module))
        # RoBERTa was trained in fp16, so its words' table, which outweighs all its blocks in int8, halves without loss.
        elif name.endswith(".word_embeddings") and torch.equal(module.weight.half().float(), module.weight):
            model.set_submodule(name, _HalfEmbedding(module.weight.detach().half()))
