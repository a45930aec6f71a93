"""torch: the engine of every GPU, and on a CPU the reference from which graphs are compiled."""

import gc
import tempfile
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sarcasm_pipeline.core.device import is_out_of_gpu_memory, to_device
from sarcasm_pipeline.core.threads import map_ahead
from sarcasm_pipeline.encoders.engine import ENCODER_OUTPUTS, FINE_INT8, Arrays, Batch, Done, Engine, GraphEngine
from sarcasm_pipeline.encoders.int8 import OnnxInt8, TorchInt8, find_outliers, quantize

_AUTOCAST = {"fp16": torch.float16, "bf16": torch.bfloat16}
# The least cosine to torch's fp32. Below fp32 it can only tell a wrong graph from a rounded one.
_AGREEMENT = {"fp32": 0.99999, "bf16": 0.95, "int8": 0.8, FINE_INT8: 0.8}


class TorchEngine(Engine):
    """Its module returns a dict of tensors, or else an adapter's pair."""

    title = "torch"

    def __init__(self, module: nn.Module, device: str, precision: str) -> None:
        super().__init__()
        if precision == "int8":
            quantize(module, TorchInt8)
        self.module, self._device, self._dtype = module.to(device), torch.device(device), _AUTOCAST.get(precision)
        self._own = threading.local()
        self._one_at_a_time = threading.Lock() if self._device.type == "mps" else nullcontext()
        if self._device.type == "cuda":  # The lanes' streams do not wait for the one that copied the weights.
            torch.cuda.synchronize(device)

    @property
    def lanes(self) -> int:
        """On CUDA, one batch is copied while the other computes."""
        return {"cuda": 2, "mps": 1}.get(self._device.type) or super().lanes

    def map(self, work: Callable[[Batch], Done], batches: Iterable[Batch]) -> Iterator[Done]:
        threads, lanes = self._threads, self.lanes
        pool = ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(max(1, threads // lanes),))
        try:
            yield from map_ahead(work, batches, 2 * lanes, pool)
        finally:
            torch.set_num_threads(threads)

    def _forward(self, inputs: Arrays, without: Collection[str]) -> Arrays:
        autocast = torch.autocast(self._device.type, self._dtype) if self._dtype else nullcontext()
        try:
            with self._one_at_a_time, self._stream(), torch.inference_mode(), autocast:
                outputs = self.module(*(to_device(torch.from_numpy(of), self._device) for of in inputs.values()))
                if not isinstance(outputs, dict):
                    outputs = {name: values.float() for name, values in zip(ENCODER_OUTPUTS, outputs, strict=True)}
                return {name: values.cpu().numpy() for name, values in outputs.items() if name not in without}
        except RuntimeError as error:
            if is_out_of_gpu_memory(error):
                raise MemoryError from error
            raise

    def _stream(self) -> AbstractContextManager[object]:
        """Each thread's own CUDA stream."""
        if self._device.type != "cuda":
            return nullcontext()
        if not hasattr(self._own, "stream"):
            self._own.stream = torch.cuda.Stream(self._device)
        return torch.cuda.stream(self._own.stream)


def compile_graph(
    module: nn.Module, examples: Sequence[Arrays], engine: type[GraphEngine], precision: str, folder: Path
) -> None:
    """Tracing can fix a shape or a branch by mistake, so the graph is then tried on the examples after the first."""
    traced, *others = examples
    expected = list(map(TorchEngine(module, "cpu", "fp32").run, others))
    if precision == "int8":
        quantize(module, OnnxInt8)
    elif precision == FINE_INT8:
        outliers = find_outliers(module, partial(TorchEngine(module, "cpu", "fp32").run, traced))
        # Each is popped, since a key would keep the layer's fp32 weights in memory.
        quantize(module, lambda linear: OnnxInt8(linear, outliers.pop(linear, ())))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        _export(module, traced, list(expected[0]), exported := Path(scratch) / "exported.onnx")
        del module  # Or its weights would stay in memory beside the engine's copies.
        gc.collect()
        engine.convert(exported, folder)
    for outputs, reference in zip(map(engine(folder, precision).run, others), expected, strict=True):
        for name, values in reference.items():
            if outputs[name].shape != values.shape or (
                values.ndim == 1 and not np.allclose(outputs[name], values, rtol=1e-3, atol=1e-4)
            ):
                raise ValueError(f"its {name} differs from torch's")
            if values.ndim == 2:
                least = torch.cosine_similarity(torch.tensor(outputs[name]), torch.tensor(values)).min()
                if not least >= _AGREEMENT[precision]:
                    raise ValueError(f"its features have a cosine of only {least:.5f} to torch's")


def _export(module: nn.Module, example: Arrays, outputs: list[str], path: Path) -> None:
    """By tracing, which takes a second where the exporter built on torch.export takes many.

    Pictures have a fixed size. Other inputs have a length, which is the same where their names end in the same number.
    """
    axes = {
        name: {0: "batch"} if values.ndim == 4 else {0: "batch", 1: f"length{name.partition('_')[2]}"}
        for name, values in example.items()
    }
    torch._C._jit_set_onnx_log_output_stream("stderr")  # If it fails, it prints the graph, and into --json otherwise.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, example.values())),
            str(path),
            input_names=list(example),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=20,
            dynamo=False,
        )
