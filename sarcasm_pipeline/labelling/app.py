"""The labelling page's routes, which only the page itself may use."""

import io
import secrets
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Annotated, Literal

from fastapi import FastAPI, Header, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, or_raise, picture_bytes
from sarcasm_pipeline.labelling.session import Session
from sarcasm_pipeline.pages import style_sheet
from sarcasm_pipeline.pages.responses import as_json

_OWN_NAMES = ("127.0.0.1", "localhost")
_LARGEST_SIDE = 1400
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; connect-src 'self'; img-src blob: data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}

Tab = Annotated[str, Header(alias="Sarc-Tab", max_length=64)]


class Given(BaseModel):
    row: int
    label: Literal[0, 1] | None  # None skips the post.


def create_app(session: Session, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    page = (files("sarcasm_pipeline.labelling") / "page.html").read_text("utf-8").replace("/* style */", style_sheet())

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        """Another site can reach this port under its own name, and can send requests that it cannot read."""
        host, sent = request.headers.get("host", ""), request.headers.get("sarc-token", "")
        if host.partition(":")[0] not in _OWN_NAMES or request.headers.get("origin") not in (None, f"http://{host}"):
            response = as_json({"detail": "Only the page of `sarc label` may ask this."}, 403)
        elif request.scope["path"] != "/" and not secrets.compare_digest(sent.encode(), token.encode()):
            response = as_json(
                {"detail": "Open the whole address that `sarc label` printed. It is new each time."}, 403
            )
        else:
            response = await proceed(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(SarcError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        return as_json({"detail": f"That did not go through: {error}"}, 500)

    @app.get("/")
    def index() -> HTMLResponse:
        return HTMLResponse(page)

    @app.get("/post")
    def post(tab: Tab) -> Response:
        return as_json(session.show(tab))

    @app.post("/answer")
    def answer(tab: Tab, given: Given) -> Response:
        return as_json(session.answer(tab, given.row, NO_LABEL if given.label is None else given.label))

    @app.post("/undo")
    def undo(tab: Tab) -> Response:
        return as_json(session.undo(tab))

    @app.get("/picture/{row}/{number}")
    def picture(row: int, number: int) -> Response:
        """As the encoders see it, and in a format that every browser shows."""
        posts = session.ledger.posts
        if not (0 <= row < len(posts) and 0 <= number < len(posts[row].pictures)):
            return as_json({"detail": "There is no such picture."}, 404)
        ((place, data),) = picture_bytes([posts[row].pictures[number]])
        try:
            data = or_raise(data)
            (image := decode_picture(data)).thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
        except BadPicture as problem:
            return as_json({"detail": f"The picture {place} cannot be read: {problem}."}, 404)
        image.save(file := io.BytesIO(), "JPEG", quality=90)
        return Response(file.getvalue(), media_type="image/jpeg")

    return app
