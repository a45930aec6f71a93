"""Listen, load the models once, and serve."""

import socket
from collections.abc import Callable

import torch
import uvicorn

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.inference.ensemble import Ensemble, EnsembleChoice
from sarcasm_pipeline.serve.app import create_app


def serve(choice: EnsembleChoice, host: str, port: int, announce: Callable[[str], None]) -> None:
    """The port is taken first, so that a busy one fails before any model loads."""
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {name}:{port} ({error.strerror}). Choose another --port or --host."
        ) from error
    with listener:
        ensemble = Ensemble(choice)
        server = uvicorn.Server(uvicorn.Config(create_app(ensemble), log_level="warning", ws="none"))
        if not ensemble.encoders.use_torch:
            torch.set_num_threads(1)  # Its idle threads would spin, on cores that the encoders need.
        announce(f"http://{name}:{listener.getsockname()[1]}/")
        server.run([listener])
