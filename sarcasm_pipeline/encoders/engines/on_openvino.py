"""OpenVINO: the engine of bf16 on a CPU that has it. It needs the extra `bf16`."""

import sys
import threading
from pathlib import Path
from typing import Any

from sarcasm_pipeline.encoders.engines.base import Arrays, Outputs
from sarcasm_pipeline.encoders.engines.compiled import OUTPUTS, CompiledEngine

_GRAPH = "graph.xml"


def openvino() -> Any:
    """The package, without the one through which it reports usage, already on import. It then runs as usual."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


class OpenVinoEngine(CompiledEngine):
    title, package = "OpenVINO", "openvino"

    def __init__(self, folder: Path, precision: str) -> None:
        super().__init__(folder, precision)
        settings = {
            "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],  # Or it would choose for itself.
            "INFERENCE_NUM_THREADS": self._threads,
            "NUM_STREAMS": self.lanes,
        }
        self._model = openvino().Core().compile_model(str(folder / _GRAPH), "CPU", settings)
        self._names = [one.any_name for one in self._model.inputs]
        self._own = threading.local()

    @classmethod
    def _convert(cls, exported: Path, folder: Path) -> None:
        model = openvino().Core().read_model(str(exported))
        openvino().save_model(model, str(folder / _GRAPH), compress_to_fp16=False)

    def _forward(self, inputs: Arrays, tokens: bool) -> Outputs:
        if not hasattr(self._own, "request"):
            self._own.request = self._model.create_infer_request()
        outputs = self._own.request.infer({name: inputs[name] for name in self._names})
        pooled, states = (outputs[name] for name in OUTPUTS)
        return pooled, states if tokens else None
