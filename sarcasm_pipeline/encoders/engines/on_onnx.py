"""ONNX Runtime: the default engine on a CPU."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sarcasm_pipeline.encoders.engines.base import Arrays, Batch, Done, Outputs
from sarcasm_pipeline.encoders.engines.compiled import OUTPUTS, CompiledEngine

_GRAPH = "graph.onnx"


def onnxruntime() -> Any:
    """The package, with its usage reports off. It reads this variable once, when it is first imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


class OnnxEngine(CompiledEngine):
    """A batch on its own gets every thread, and batches side by side get a share each.

    A session's number of threads is fixed, so there is one for each case. It opens when it is first needed.
    """

    title, package = "ONNX Runtime", "onnxruntime"

    def __init__(self, folder: Path, precision: str) -> None:
        super().__init__(folder, precision)
        self._path = folder / _GRAPH
        self._shared_threads = self._threads - self.lanes + 1  # Each lane's own thread works too.
        self._sessions: dict[int, Any] = {}
        self._lock, self._at_work = threading.Lock(), 0

    def map(self, work: Callable[[Batch], Done], batches: Iterable[Batch]) -> Iterator[Done]:
        with self._working():
            yield from super().map(work, batches)

    @classmethod
    def _convert(cls, exported: Path, folder: Path) -> None:
        options = _options(threads=1)
        options.optimized_model_filepath = str(folder / _GRAPH)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        _open(exported, options)

    def _forward(self, inputs: Arrays, tokens: bool) -> Outputs:
        with self._working() as alone:
            session = self._session(self._threads if alone else self._shared_threads)
            # An input that the module does not use is not in its graph.
            pooled, states = session.run(OUTPUTS, {one.name: inputs[one.name] for one in session.get_inputs()})
        return pooled, states if tokens else None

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
                self._sessions[threads] = _open(self._path, options)
            return self._sessions[threads]


def _options(threads: int) -> Any:
    options = onnxruntime().SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4  # Its failures come as exceptions.
    return options


def _open(path: Path, options: Any) -> Any:
    return onnxruntime().InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
