"""From new posts' features to their probabilities: a run's head and calibration, as a graph or on torch."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from sarcasm_pipeline.core.device import default_precision
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.encoders.encoder import Vectors
from sarcasm_pipeline.encoders.engine import Arrays, Compute, OnnxEngine
from sarcasm_pipeline.encoders.graphs import Graph, open_engine
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.record import Input

# The tokens of each post in the batches that trace a head and check its graph. With 0, a post lacks that input.
_EXAMPLE_LENGTHS = ((7, 9), (3, 0, 12), (2,), (0,))


class RunHead:
    """Threads may share it."""

    def __init__(self, run: Run, named: Any, device: str, compute: Compute) -> None:
        """`named` is the head that the user has named, if any, and `device` that of the encoders."""
        record = run.record()
        self.title, self._run, self._named, self._inputs = f"the head {record.head}", run, named, record.served_inputs
        # On CUDA a head runs in fp16, as it did in training. MPS lacks the float64 of its calibration.
        device = "cpu" if device == "mps" or compute.precision == "fp32" else device
        # A user's head may branch on its inputs' values, which a traced graph would silently fix.
        on_torch = device != "cpu" or compute.engine == "torch" or named or record.head_code
        identity = VERSION, record.identity, run.outcome().weights_sha256
        graph = None if on_torch else Graph(OnnxEngine, "fp32", "head", identity)
        self.engine = open_engine(self, graph, device, default_precision(device))
        self._lock = threading.Lock()  # A user's head may not be safe in threads.

    def __call__(self, vectors: Vectors) -> Arrays:
        """Each post's `probability` and, for each expert of a head with a gate, its weight `gate/NAME`."""
        with self._lock:
            return self.engine.run(_padded(self._inputs, [vectors[one.stream] for one in self._inputs]))

    def module(self, for_export: bool) -> Any:
        from sarcasm_pipeline.heads.model import Scorer  # It imports torch.

        return Scorer(self._run, self._named)

    def examples(self) -> list[Arrays]:
        random = np.random.default_rng(0)

        def post(number: int, one: Input, length: int) -> np.ndarray | None:
            rows = length + number if one.stream.fingerprint.tokens else 1  # No two inputs are equally long.
            return random.normal(size=(rows, one.width)) if length else None

        return [
            _padded(self._inputs, [[post(n, one, length) for length in lengths] for n, one in enumerate(self._inputs)])
            for lengths in _EXAMPLE_LENGTHS
        ]


def _padded(inputs: Sequence[Input], vectors: Sequence[Sequence[np.ndarray | None]]) -> Arrays:
    """For each input, its posts' vectors as [posts, length, width], and which of those are real."""
    arrays: dict[str, np.ndarray] = {}
    for number, (one, posts) in enumerate(zip(inputs, vectors, strict=True)):
        lengths = np.array([0 if post is None else len(post) for post in posts])
        mask = np.arange(max(1, lengths.max())) < lengths[:, None]
        values = np.zeros((*mask.shape, one.width), np.float16)
        values[mask] = np.vstack([values[0, :0], *(post for post in posts if post is not None)])
        arrays |= {f"values_{number}": values, f"mask_{number}": mask}
    return arrays
