"""Compiled graphs of encoders and heads, kept between commands in the user's cache folder. Any can be deleted."""

import json
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from sarcasm_pipeline.core.errors import SarcError, first_line
from sarcasm_pipeline.core.kept import is_intact, keep, kept_folder
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.encoders.engine import Arrays, Engine, GraphEngine

_VERSION = 3  # Raise it when an adapter, a head or the export changes.
_CONFIG = "config.json"


class Network(Protocol):
    """An encoder or a head. Its methods are called only if no graph of it is kept."""

    title: str

    def module(self, for_export: bool) -> Any:
        """As a torch module from tensors to tensors."""

    def examples(self) -> Sequence[Arrays]:
        """A batch to trace it with, and others to check the graph."""


@dataclass(frozen=True)
class Graph:
    engine: type[GraphEngine]
    precision: str
    kind: str  # text, image or head
    identity: object  # All else that decides its numbers, as JSON

    @cached_property
    def path(self) -> Path:
        """An engine compiles for its own version, and for the processor's instructions."""
        processor = platform.machine(), np.show_config(mode="dicts")["SIMD Extensions"].get("found")
        build = self.engine.package, version(self.engine.package), processor
        return kept_folder(self.kind, [_VERSION, self.identity, self.precision, build])

    def config(self) -> Any:
        """What was kept with it, or None."""
        return json.loads((self.path / _CONFIG).read_bytes()) if is_intact(self.path, [_CONFIG]) else None

    def open(self, network: Network, config: object) -> Engine:
        """A graph that is missing or damaged is compiled."""

        def compile_into(folder: Path) -> None:
            from sarcasm_pipeline.encoders.torch_engine import compile_graph

            note(f"Compiling {network.title} for {self.engine.title}. This is done once.")
            (folder / _CONFIG).write_text(json.dumps(config))
            compile_graph(network.module(for_export=True), network.examples(), self.engine, self.precision, folder)

        keep(self.path, compile_into)
        return self.engine(self.path, self.precision)


def open_engine(
    network: Network, graph: Graph | None, device: str, precision: str, config: object = None, refusal: str = ""
) -> Engine:
    """`graph`'s engine, or else torch. With the advice of a `refusal`, a graph that does not compile is an error."""
    if graph:
        try:
            return graph.open(network, config)
        except SarcError:
            raise
        except Exception as error:  # The exporter's, the engine's or the disk's, which share no base class
            cause = first_line(error)
            failure = f"Could not compile {network.title} into {graph.path} ({cause})."
            if isinstance(error, OSError):
                failure += " SARC_GRAPHS names another folder for graphs."
            if refusal:
                raise SarcError(f"{failure} {refusal}") from error
            note(f"{failure} torch runs it instead, more slowly.")
    from sarcasm_pipeline.encoders.torch_engine import TorchEngine

    return TorchEngine(network.module(for_export=False), device, precision)
