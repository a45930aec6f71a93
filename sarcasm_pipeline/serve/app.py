"""The routes. A post arrives as an upload, never as a path or a URL."""

from importlib.resources import files
from typing import Annotated, Any

from fastapi import Depends, FastAPI, File, Form, HTTPException, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, BeforeValidator, Field
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.inference.ensemble import Ensemble
from sarcasm_pipeline.inference.given import post_from
from sarcasm_pipeline.serve.scoring import Scorer

MAX_UPLOAD = 20_000_000
_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src blob: data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)


class Effect(BaseModel):
    word: str
    effect: float


class Verdict(BaseModel):
    """An effect is the log-odds that a part adds. The fields from `gates` on come only with `explain`."""

    probability: float
    label: int = Field(description="1 for sarcastic")
    threshold: float
    notes: list[str]
    gates: dict[str, float] | None = None
    sides: dict[str, float] | None = None
    words: list[Effect] | None = None
    tags: list[Effect] | None = None
    regions: list[list[float]] | None = Field(None, description="A 4×4 grid over the first picture, row by row")
    more_regions: list[list[list[float]]] | None = Field(None, description="The same for up to three more")


class Health(BaseModel):
    status: str
    heads: list[str]
    reads: list[str] = Field(description="Of text, pixels, tags, ocr and context")
    threshold: float


def create_app(ensemble: Ensemble) -> FastAPI:
    app = FastAPI(title="sarc", version=VERSION, summary="Detect sarcasm in an image+text post.", redoc_url=None)
    app.add_middleware(_UploadLimit)
    scorer = Scorer(ensemble)
    page = (files("sarcasm_pipeline.serve") / "page.html").read_text("utf-8")

    @app.exception_handler(RequestValidationError)
    def explain_the_form(request: Request, error: RequestValidationError) -> JSONResponse:
        fields = ", ".join(str(problem["loc"][:2][-1]) for problem in error.errors())
        advice = (
            "Send text and tags as text, explain as true or false, and image as an uploaded file, not a path or URL."
        )
        return JSONResponse({"detail": f"Could not read: {fields}. {advice}"}, 422)

    @app.get("/", include_in_schema=False)
    async def index() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})

    @app.get("/health")
    async def health() -> Health:
        heads = [record.head for record in ensemble.records]
        return Health(status="ok", heads=heads, reads=[*ensemble.views], threshold=ensemble.threshold)

    @app.post(
        "/predict", response_model=Verdict, response_model_exclude_none=True, dependencies=[Depends(_known_fields)]
    )
    async def predict(
        text: Annotated[str, Form()] = "",
        image: Annotated[
            list[UploadFile],
            BeforeValidator(_without_empty),
            File(description="Repeat it for a post with several pictures"),
        ] = [],  # noqa: B006
        context: Annotated[list[str], Form(description="What it replies to. Repeat it, oldest first.")] = [],  # noqa: B006
        tags: Annotated[str, Form(description="For a run that was trained on image tags")] = "",
        ocr: Annotated[str, Form(description="For a run that reads the text inside the picture")] = "",
        explain: Annotated[bool, Form()] = False,
    ) -> dict[str, Any]:
        """Score one post, sent as multipart form data. It may lack its text or its picture."""
        try:
            return await scorer.answer(lambda: post_from(text, [*map(_content, image)], tags, ocr, context), explain)
        except InputError as error:
            raise HTTPException(422, str(error)) from error

    return app


def _without_empty(fields: Any) -> Any:
    """A form whose file field was left empty sends an empty text, or a file without a name or content."""
    return [one for one in fields if (one if isinstance(one, str) else one.filename or one.size)]


def _content(upload: UploadFile) -> bytes:
    upload.file.seek(0)
    return upload.file.read()


async def _known_fields(request: Request) -> None:
    """A misnamed picture would otherwise be scored as a post without one."""
    fields = set(await request.form())
    if not fields or fields - {"text", "image", "context", "tags", "ocr", "explain"}:
        raise HTTPException(
            422, "Send multipart form data, with no fields but text, image, context, tags, ocr, explain."
        )


class _UploadLimit:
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
                413, f"The upload is over the limit of {MAX_UPLOAD // 10**6} MB. Scale the picture down."
            )

        await self._app(scope, counted if scope["type"] == "http" else receive, send)
