"""The most that one request may send."""

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD = 20_000_000


class UploadLimit:
    """Refuse a large body by its stated length or, if it states none, as soon as too much has come."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def counted() -> Message:
            nonlocal received
            if max(received, int(Headers(scope=scope).get("content-length", 0))) <= MAX_UPLOAD:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= MAX_UPLOAD:
                    return message
            raise HTTPException(
                413, f"The upload is over the limit of {MAX_UPLOAD // 10**6} MB. Scale pictures down, or send fewer."
            )

        await self._app(scope, counted if scope["type"] == "http" else receive, send)
