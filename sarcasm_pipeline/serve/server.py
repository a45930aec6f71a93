"""Listen, load the models once, and serve."""

import socket
from collections.abc import Callable

import uvicorn

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.inference.ensemble import Ensemble
from sarcasm_pipeline.serve.app import create_app


def serve(load: Callable[[], Ensemble], host: str, port: int, announce: Callable[[str], None]) -> None:
    """The port is taken first, so that a busy one fails before any model loads."""
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {name}:{port} ({error.strerror}). Choose another --port or --host."
        ) from error
    with listener:
        server = uvicorn.Server(uvicorn.Config(create_app(load()), log_level="warning", ws="none"))
        announce(f"http://{name}:{listener.getsockname()[1]}/")
        server.run([listener])
