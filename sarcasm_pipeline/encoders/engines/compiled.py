"""What the engines share that run a compiled graph: the export to ONNX, and its check against torch."""

import platform
import tempfile
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import torch
from torch import nn

from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.encoders.engines.base import Arrays, Engine
from sarcasm_pipeline.encoders.engines.int8 import OnnxInt8, quantize

OUTPUTS = ("pooled", "states")
# The least cosine to torch's fp32. Below fp32 it can only tell a wrong graph from a rounded one.
_AGREEMENT = {"fp32": 0.99999, "bf16": 0.95, "int8": 0.8}


class CompiledEngine(Engine):
    package: ClassVar[str]

    def __init__(self, folder: Path, precision: str) -> None:
        """Open what `compile` wrote."""
        super().__init__()

    @classmethod
    def build(cls) -> str:
        instructions = sorted(name for name, present in torch.cpu.get_capabilities().items() if present is True)
        return json_digest([cls.package, version(cls.package), platform.machine(), instructions])

    @classmethod
    def compile(cls, module: nn.Module, examples: Sequence[Arrays], precision: str, folder: Path) -> None:
        """Tracing can fix a shape or a branch by mistake, so the graph is tried on a batch of another shape."""
        traced, tried = ({name: torch.from_numpy(values) for name, values in one.items()} for one in examples)
        with torch.no_grad():
            expected, _ = module(*tried.values())
        if precision == "int8":
            quantize(module, OnnxInt8)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _export(module, traced, exported := Path(scratch) / "exported.onnx")
            cls._convert(exported, folder)
        pooled, _ = cls(folder, precision).run(examples[1], tokens=False)
        if not (least := torch.cosine_similarity(torch.tensor(pooled), expected).min()) >= _AGREEMENT[precision]:
            raise ValueError(f"its features have a cosine of only {least:.5f} to torch's")

    @classmethod
    def _convert(cls, exported: Path, folder: Path) -> None:
        """Write the engine's own form of an ONNX file into `folder`."""
        raise NotImplementedError


def _export(module: nn.Module, example: dict[str, torch.Tensor], path: Path) -> None:
    """By tracing, which takes a second where the exporter built on torch.export takes many."""
    axes = {name: {0: "batch", 1: "length"} if of.dim() == 2 else {0: "batch"} for name, of in example.items()}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(example.values()),
            str(path),
            input_names=list(example),
            output_names=list(OUTPUTS),
            dynamic_axes=axes,
            opset_version=20,
            dynamo=False,
        )
