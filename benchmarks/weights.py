"""Which weights of a head are which of its plain transcription.

Each function yields pairs of views, the head's and the transcription's, of what `part` takes from a parameter:
its values, to copy them, or its gradient, to compare.
"""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn

Part = Callable[[Any], Tensor]
Pairs = Iterator[tuple[Tensor, Tensor]]


def mmmoe_pairs(head: Any, plain: Any, part: Part) -> Pairs:
    stacks = [(stack, copy) for stack in head.experts.values() for copy in range(head.copies)]
    for (stack, copy), expert in zip(stacks, plain.experts, strict=True):
        yield from _block(stack, expert, part, copy)
    yield from _attention(head.gate.attention, plain.gate_attention, part)
    yield from _attention(head.fusion.attention, plain.fusion_attention, part)
    ours = [head.embed["text"].pooled, head.embed["image"].pooled, head.gate.mlp, head.fusion.norm, head.readout]
    theirs = [plain.project_text, plain.project_image, plain.gate_mlp, plain.fusion_norm, plain.readout]
    yield from _alike([*ours, head.classify], [*theirs, plain.classify], part)


def rclmufn_pairs(head: Any, plain: Any, part: Part) -> Pairs:
    blocks = {
        "shallow": head.shallow,
        **{f"sa_{side}": module.self_attention for side, module in head.context.items()},
        **{f"ca_{side}": module.cross_attention for side, module in head.context.items()},
        "deep_v": head.deep.image_asks,
        "deep_t": head.deep.text_asks,
        "clip_v": head.clip_view.image_asks,
        "clip_t": head.clip_view.text_asks,
    }
    for name, block in blocks.items():
        yield from _block(block, plain.blocks[name], part)
    ours = [*(head.embed[role].pooled for role in plain.project), *(head.context[s].squeeze for s in plain.squeeze)]
    theirs = [*plain.project.values(), *plain.squeeze.values()]
    yield from _alike([*ours, head.multiplex.mlp, head.classify], [*theirs, plain.mlp, plain.classify], part)


def _alike(ours: list[nn.Module], theirs: list[nn.Module], part: Part) -> Pairs:
    for one, other in zip(nn.ModuleList(ours).parameters(), nn.ModuleList(theirs).parameters(), strict=True):
        yield part(one), part(other)


def _layer(layer: Any, weight: Tensor, bias: Tensor, part: Part, copy: int | None) -> Pairs:
    if copy is None:
        yield from ((part(layer.weight), weight), (part(layer.bias), bias))
    else:
        yield from ((part(layer.weight)[copy].squeeze().t(), weight), (part(layer.bias)[copy].squeeze(), bias))


def _attention(ours: Any, theirs: Any, part: Part, copy: int | None = None) -> Pairs:
    thirds = part(theirs.in_proj_weight).chunk(3), part(theirs.in_proj_bias).chunk(3)
    for name, weight, bias in zip(("query", "key", "value"), *thirds, strict=True):
        if hasattr(ours, name):
            yield from _layer(getattr(ours, name), weight, bias, part, copy)
    yield from _layer(ours.out, part(theirs.out_proj.weight), part(theirs.out_proj.bias), part, copy)


def _block(ours: Any, theirs: Any, part: Part, copy: int | None = None) -> Pairs:
    yield from _attention(ours.attention, theirs.attention, part, copy)
    for name in ("widen", "narrow", "norm1", "norm2"):
        layer = getattr(theirs, name)
        yield from _layer(getattr(ours, name), part(layer.weight), part(layer.bias), part, copy)
