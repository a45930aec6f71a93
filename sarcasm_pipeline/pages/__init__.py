"""What the report, the page of `sarc serve` and the labelling page have in common: their style, and their server."""

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files

import uvicorn
from starlette.responses import Response
from starlette.types import ASGIApp

from sarcasm_pipeline.core.errors import InputError


def style_sheet() -> str:
    return (files(__name__) / "style.css").read_text("utf-8")


@contextmanager
def listening(host: str, port: int, announce: Callable[[str], None]) -> Iterator[Callable[[ASGIApp], None]]:
    """Take the port at once, so that a busy one fails before any model loads.

    The function that this yields announces the address, and runs an application until it is interrupted.
    """
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        flags = "--port" if host == "127.0.0.1" else "--port or --host"
        raise InputError(f"Cannot listen on {name}:{port} ({error.strerror}). Choose another {flags}.") from error

    def run(app: ASGIApp) -> None:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
        announce(f"http://{name}:{listener.getsockname()[1]}/")
        server.run([listener])

    with listener:
        yield run


def as_json(body: object, status: int = 200) -> Response:
    """In ASCII, since a post may hold half an emoji, which UTF-8 cannot."""
    return Response(json.dumps(body), status, media_type="application/json")
