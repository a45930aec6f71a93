"""Detect sarcasm in image+text posts.

The names in `__all__` are the public Python interface. Every submodule is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.version import VERSION as __version__

if TYPE_CHECKING:
    from sarcasm_pipeline.api import evaluate, extract, train
    from sarcasm_pipeline.heads.base import Features, Head, Output, Targets, Width
    from sarcasm_pipeline.heads.settings import Settings
    from sarcasm_pipeline.inference.detector import Detector

__all__ = [
    "Detector",
    "Features",
    "Head",
    "InputError",
    "Output",
    "SarcError",
    "Settings",
    "Targets",
    "Width",
    "__version__",
    "evaluate",
    "extract",
    "train",
]

# Imported on first use, so that `sarc --help` does not wait for torch.
_HOMES = {
    **dict.fromkeys(("extract", "train", "evaluate"), "api"),
    **dict.fromkeys(("Features", "Head", "Output", "Targets", "Width"), "heads.base"),
    "Settings": "heads.settings",
    "Detector": "inference.detector",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
