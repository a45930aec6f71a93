"""Engines, and the choice of the device, engine and precision that run an encoder.

An engine runs a module from tensors to tensors. It knows threads, batches and precision, and no model type.
The two here run a compiled graph on the CPU, and need no torch. `torch_engine` has the third.
"""

import os
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from sarcasm_pipeline.core.device import cpu_has_avx2, cpu_has_bf16, default_precision
from sarcasm_pipeline.core.errors import InputError, SarcError, unknown
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.streams import Spec
from sarcasm_pipeline.core.threads import map_ahead, thread_count

if TYPE_CHECKING:
    import torch

Batch = TypeVar("Batch")
Done = TypeVar("Done")
Arrays = Mapping[str, np.ndarray]  # A module's inputs in their order, or its outputs. Each has a row for each item.

ENCODER_OUTPUTS = ("pooled", "states")  # The names of what an adapter returns
# int8 that keeps outlying inputs in fp32, which halves its error. Caches hold features of the plain kind.
FINE_INT8 = "int8-fine"
_MOST_LANES = 8  # More would queue for the interpreter's lock.
_ENGINES_OF = {"fp32": ("onnx", "openvino", "torch"), "int8": ("onnx", "torch"), "bf16": ("openvino", "torch")}
_INSTALL = 'In sarc\'s source folder, run: pip install ".[bf16]"'


class Engine:
    title: ClassVar[str]
    _most: int | None = None  # The largest batch that fits, once one has not.

    def __init__(self) -> None:
        self._threads = thread_count()

    @property
    def lanes(self) -> int:
        """How many batches run side by side. On a CPU that wastes less than all threads sharing each operation."""
        return max(lanes for lanes in range(1, _MOST_LANES + 1) if self._threads % lanes == 0)

    def map(self, work: Callable[[Batch], Done], batches: Iterable[Batch]) -> Iterator[Done]:
        """`work`, which calls `run`, on several batches at once."""
        return map_ahead(work, batches, 2 * self.lanes, ThreadPoolExecutor(self.lanes))

    def run(self, inputs: Arrays, without: Collection[str] = ()) -> Arrays:
        """All outputs but those named. If a batch does not fit the device, halve it, and every later one."""
        parts: list[Arrays] = []
        rows, done = len(next(iter(inputs.values()))), 0
        while done < rows:
            size = min(rows - done, self._most or rows)
            try:
                parts.append(self._forward({name: of[done : done + size] for name, of in inputs.items()}, without))
                done += size
            except MemoryError as error:
                if size == 1:
                    raise SarcError(
                        "The model does not fit in the device's free memory. Stop other programs that use it, or use "
                        "--device cpu."
                    ) from error
                self._most = size // 2
                note(f"Out of memory: going on with batches of {self._most}.")
        return parts[0] if len(parts) == 1 else {name: np.concatenate([of[name] for of in parts]) for name in parts[0]}

    def _forward(self, inputs: Arrays, without: Collection[str]) -> Arrays:
        raise NotImplementedError


class GraphEngine(Engine):
    package: ClassVar[str]

    def __init__(self, folder: Path, precision: str) -> None:
        """Open what `convert` wrote."""
        super().__init__()
        self.folder = folder

    @classmethod
    def convert(cls, exported: Path, folder: Path) -> None:
        """Write the engine's own form of an ONNX file into `folder`."""
        raise NotImplementedError


class OnnxEngine(GraphEngine):
    """The default on a CPU. A batch on its own gets every thread, and batches side by side get a share each.

    A session's number of threads is fixed, so there is one for each case. It opens when it is first needed.
    """

    title, package = "ONNX Runtime", "onnxruntime"

    def __init__(self, folder: Path, precision: str) -> None:
        super().__init__(folder, precision)
        self._shared_threads = self._threads - self.lanes + 1  # Each lane's own thread works too.
        self._sessions: dict[int, Any] = {}
        self._lock, self._at_work = threading.Lock(), 0

    def map(self, work: Callable[[Batch], Done], batches: Iterable[Batch]) -> Iterator[Done]:
        with self._working():
            yield from super().map(work, batches)

    @classmethod
    def convert(cls, exported: Path, folder: Path) -> None:
        options = _options(threads=1)
        options.optimized_model_filepath = str(folder / "graph.onnx")
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        _open(exported, options)

    def _forward(self, inputs: Arrays, without: Collection[str]) -> Arrays:
        with self._working() as alone:
            session = self._session(self._threads if alone else self._shared_threads)
            names = [one.name for one in session.get_outputs() if one.name not in without]
            # An input that the module does not use is not in its graph.
            outputs = session.run(names, {one.name: inputs[one.name] for one in session.get_inputs()})
        return dict(zip(names, outputs, strict=True))

    @contextmanager
    def _working(self) -> Iterator[bool]:
        """Yields whether nothing else is at work."""
        with self._lock:
            alone, self._at_work = not self._at_work, self._at_work + 1
        try:
            yield alone
        finally:
            with self._lock:
                self._at_work -= 1

    def _session(self, threads: int) -> Any:
        with self._lock:
            if threads not in self._sessions:
                options = _options(threads)
                options.graph_optimization_level = onnxruntime().GraphOptimizationLevel.ORT_DISABLE_ALL  # It is done.
                # A thread that waits for work must leave its core to another batch.
                options.add_session_config_entry("session.intra_op.allow_spinning", "0")
                self._sessions[threads] = _open(self.folder / "graph.onnx", options)
            return self._sessions[threads]


class OpenVinoEngine(GraphEngine):
    """For encoders in bf16, on a CPU that has it. It needs the extra `bf16`."""

    title, package = "OpenVINO", "openvino"

    def __init__(self, folder: Path, precision: str) -> None:
        super().__init__(folder, precision)
        settings = {
            "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],  # Or it would choose for itself.
            "INFERENCE_NUM_THREADS": self._threads,
            "NUM_STREAMS": self.lanes,
        }
        self._model = openvino().Core().compile_model(str(folder / "graph.xml"), "CPU", settings)
        self._names = [one.any_name for one in self._model.inputs]
        self._own = threading.local()

    @classmethod
    def convert(cls, exported: Path, folder: Path) -> None:
        model = openvino().Core().read_model(str(exported))
        openvino().save_model(model, str(folder / "graph.xml"), compress_to_fp16=False)

    def _forward(self, inputs: Arrays, without: Collection[str]) -> Arrays:
        if not hasattr(self._own, "request"):
            self._own.request = self._model.create_infer_request()
        outputs = self._own.request.infer({name: inputs[name] for name in self._names})
        return {name: outputs[name] for name in ENCODER_OUTPUTS if name not in without}


_ENGINES: dict[str, type[GraphEngine] | None] = {"onnx": OnnxEngine, "openvino": OpenVinoEngine, "torch": None}


@dataclass(frozen=True)
class Compute:
    """What the user has asked for. None leaves the choice to sarc."""

    device: str | None = None
    engine: str | None = None
    precision: str | None = None

    def __post_init__(self) -> None:
        if self.precision not in (None, *_ENGINES_OF):
            raise unknown("precision", str(self.precision), _ENGINES_OF)
        if self.engine not in (None, *_ENGINES):
            raise unknown("engine", str(self.engine), _ENGINES)
        if self.engine and self.engine not in (able := _ENGINES_OF[self.precision or "fp32"]):
            raise InputError(f"{self.precision} runs on --engine {' or '.join(able)}. Leave --engine out.")
        if self.engine == "openvino" and not find_spec("openvino"):
            raise SarcError(f"--engine openvino needs OpenVINO. {_INSTALL}")
        if self.engine not in (None, "torch"):
            if (self.device or "auto").lower() not in ("auto", "cpu"):
                raise InputError(f"ONNX Runtime and OpenVINO run on the CPU. Leave out --device {self.device}.")
            object.__setattr__(self, "device", "cpu")

    def for_ready_model(self, device: str) -> Self:
        """Of the ready model it has been measured that int8 costs next to no accuracy. Other runs keep their own."""
        free = self.precision is None and self.engine in (None, "onnx")
        return replace(self, precision="int8") if free and device == "cpu" and cpu_has_avx2() else self

    def for_new_stream(self, spec: Spec, device: "torch.device | str") -> Spec:
        precision = self.precision or default_precision(device)
        if precision == "bf16" and str(device) == "cpu" and self.engine != "torch" and not cpu_has_bf16():
            raise InputError(
                "This CPU has no bf16 instructions, so bf16 would only be slower. Leave out --precision, "
                "or add --engine torch to imitate it."
            )
        # int8's rounding magnifies the last bits in which engines differ.
        return replace(
            spec, precision=precision, engine="onnx" if precision == "int8" and self.engine != "torch" else ""
        )

    def for_stored_stream(self, spec: Spec, device: "torch.device | str") -> Spec:
        """It keeps its precision, except that fp16 gives way to fp32 where it is not to be had, or not wanted."""
        if spec.precision == "fp16" and (self.precision == "fp32" or default_precision(device) != "fp16"):
            return replace(spec, precision="fp32")
        if self.precision == "fp32" and spec.suffix:
            note(f"The features of {spec.checkpoint} were made in {spec.precision}, and stay in it.")
        return spec


def choose_engine(spec: Spec, device: str, asked: str | None) -> tuple[type[GraphEngine] | None, str]:
    """None stands for torch."""
    if spec.precision == "int8":
        if asked not in (None, own := spec.engine or "torch"):
            note(f"The int8 features of {spec.checkpoint} were made with --engine {own}, and stay on it.")
        return _ENGINES[own], "cpu"
    if device != "cpu" or asked == "torch":
        return None, device
    if spec.precision != "bf16":
        return _ENGINES[asked or "onnx"], device
    if not cpu_has_bf16():
        note("This CPU has no bf16 instructions, so torch imitates them, slowly.")
    elif not find_spec("openvino"):
        note(f"bf16 is faster on OpenVINO than on torch. {_INSTALL}")
    else:
        return OpenVinoEngine, device
    return None, device


def onnxruntime() -> Any:
    """The package, with its usage reports off. It reads this variable once, when it is first imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def openvino() -> Any:
    """The package, without the one through which it reports usage, already on import. It then runs as usual."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def _options(threads: int) -> Any:
    options = onnxruntime().SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4  # Its failures come as exceptions.
    return options


def _open(path: Path, options: Any) -> Any:
    return onnxruntime().InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
