"""The labelling page's server, whose routes only the page itself may use."""

import io
import secrets
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from importlib.resources import files
from typing import Annotated, Literal

import numpy as np
from fastapi import FastAPI, Header, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from sarcasm_pipeline.audit.labels import wrong_labels
from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.posts import NO_LABEL
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, or_raise, picture_bytes
from sarcasm_pipeline.labelling.estimate import Learner
from sarcasm_pipeline.labelling.feed import TEST, Feed
from sarcasm_pipeline.labelling.session import Session
from sarcasm_pipeline.pages import as_json, listening, style_sheet

_OWN_NAMES = ("127.0.0.1", "localhost")
_LARGEST = (2000, 8000)  # The words in a tall screenshot stay legible.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; connect-src 'self'; img-src blob: data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}

Tab = Annotated[str, Header(alias="Sarc-Tab", max_length=64)]


def label_on_page(
    feed: Feed,
    learner: Learner,
    random_share: float,
    doubts: list[int] | None,
    port: int,
    announce: Callable[[str], None],
) -> None:
    """Until it is interrupted. The address ends in a token, which a browser keeps from every other site."""
    token = secrets.token_urlsafe(16)
    with listening("127.0.0.1", port, lambda url: announce(f"{url}#{token}")) as run:
        session = Session(feed, learner, random_share, doubts)
        with closing(session), suppress(KeyboardInterrupt):
            run(create_app(session, token))


def doubted_rows(feed: Feed, device: str | None) -> list[int]:
    """Those whose labels the audit doubts, the most doubtful first."""
    if (wrong := wrong_labels(feed.cache, head_device(device))) is None:
        raise InputError(f"{feed.cache.path} has too few labels of a class for the audit to doubt any. Label more.")
    by_id = {post.id: row for row, post in enumerate(feed.posts)}
    rows = [by_id[suspect.id] for suspect in wrong.posts]
    scored = (feed.splits == TEST) | np.isin(np.arange(len(feed.posts)), feed.random_sample())
    if tests := sum(scored[row] for row in rows):
        note(
            f"{tests:,} of the {len(rows):,} doubted labels are of test posts or random ones, and are left out: "
            "to correct only those that a model contradicts would flatter its score."
        )
    return [row for row in rows if not scored[row]]


class Label(BaseModel):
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
    def explain(request: Request, error: Exception) -> Response:
        return as_json({"detail": f"That did not go through: {error}"}, 500)

    @app.exception_handler(OSError)
    def explain_the_log(request: Request, error: OSError) -> Response:
        fault = f"Not saved: {session.feed.log.path} cannot be written ({error.strerror or error})."
        return as_json({"detail": f"{fault} Put that right, and try again. Your earlier answers are kept."}, 500)

    @app.get("/")
    def index() -> HTMLResponse:
        return HTMLResponse(page)

    @app.get("/post")
    def post(tab: Tab) -> Response:
        return as_json(session.show(tab))

    @app.post("/answer")
    def answer(tab: Tab, body: Label) -> Response:
        return as_json(session.answer(tab, body.row, NO_LABEL if body.label is None else body.label))

    @app.post("/undo")
    def undo(tab: Tab) -> Response:
        return as_json(session.undo(tab))

    @app.get("/picture/{row}/{number}")
    def picture(row: int, number: int) -> Response:
        """As the encoders see it, and in a format that every browser shows."""
        posts = session.feed.posts
        if not (0 <= row < len(posts) and 0 <= number < len(posts[row].pictures)):
            return as_json({"detail": "There is no such picture."}, 404)
        ((place, data),) = picture_bytes([posts[row].pictures[number]])
        try:
            data = or_raise(data)
            (image := decode_picture(data)).thumbnail(_LARGEST)
        except BadPicture as problem:
            return as_json({"detail": f"The picture {place} cannot be read: {problem}."}, 404)
        image.save(file := io.BytesIO(), "JPEG", quality=90)
        return Response(file.getvalue(), media_type="image/jpeg")

    return app
