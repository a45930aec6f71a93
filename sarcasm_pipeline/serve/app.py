"""The server of `sarc serve`: its routes and pages. A post arrives as an upload, never as a path or a URL."""

import io
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Depends, FastAPI, File, Form, HTTPException, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from jinja2 import Environment, PackageLoader
from pydantic import BaseModel, BeforeValidator, Field
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.memory import post_from
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture
from sarcasm_pipeline.data.tables import SUFFIXES
from sarcasm_pipeline.data.text_files import UTF8
from sarcasm_pipeline.inference.ensemble import Ensemble, EnsembleOptions
from sarcasm_pipeline.inference.tables import NO_SHARE
from sarcasm_pipeline.pages import as_json, listening, style_sheet
from sarcasm_pipeline.serve import json_posts
from sarcasm_pipeline.serve.scheduling import Scheduler
from sarcasm_pipeline.serve.uploads import MAX_ROWS, UploadedTable

MAX_UPLOAD = 20_000_000
_PREVIEW_SIDE = 800
_REPEATABLE = {"image", "context", "column", "by"}
_ABOUT = (
    f"A request over {MAX_UPLOAD // 10**6} MB gets the status 413, and one that cannot be read or scored 422. "
    "The reason is in the answer's `detail`."
)
# The pages load nothing from elsewhere.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; connect-src 'self'; img-src blob: data:; style-src 'self'; script-src 'self'"
    ),
    "Cache-Control": "no-cache",  # The next server on this port may have another run.
}
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript"}


class Effect(BaseModel):
    word: str
    effect: float


class Verdict(BaseModel):
    """An effect is the log-odds that a part adds. The fields from `gates` on come only with `explain`."""

    probability: float | None = Field(description="That the post is sarcastic, or null where it gets no verdict")
    label: int | None = Field(description="1 for sarcastic, 0 for not, or null")
    threshold: float = Field(description="The probability from which the label is 1")
    notes: list[str] = Field(description="What the post lacked, and what could not be read of it")
    ocr: str | None = Field(None, description="The words that were read in its pictures")
    passage: str | None = Field(None, description="The part of a long text that scored highest")
    gates: dict[str, float] | None = Field(None, description="MM-MoE's weight on each type of expert")
    sides: dict[str, float] | None = Field(None, description="The effect of the whole text, picture and context")
    words: list[Effect] | None = Field(None, description="Each word of the text, with its effect")
    tags: list[Effect] | None = Field(None, description="The same for the image tags")
    ocr_words: list[Effect] | None = Field(None, description="The same for the words in the pictures")
    regions: list[list[list[float]]] | None = Field(None, description="A 4×4 grid for each of up to four pictures")


class ScoredTable(BaseModel):
    predictions: list[dict[str, Any]] = Field(
        description="For each row: id, probability, label, notes and error, the table's own columns, and any ocr"
    )
    threshold: float = Field(description="The probability from which the label is 1")
    columns: dict[str, str] = Field(description="For each part of a post that the table has, its key in a prediction")
    notes: list[str] = Field(description="How the file was read")
    csv: str = Field(description="The file that sarc predict --out would write")
    groupable: list[str] = Field(description="The columns whose values repeat, which suit `by`")
    report: str | None = Field(description="The page that sarc predict --report would write, or null")


class Health(BaseModel):
    status: str
    heads: list[str] = Field(description="The head of each run")
    reads: list[str] = Field(description="Of text, pixels, tags, ocr, context, and words: the text and ocr together")
    threshold: float = Field(description="The probability from which the label is 1")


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


def _without_empty(fields: Any) -> Any:
    """A form whose file field was left empty sends an empty text, or a file without a name or content."""
    return [one for one in fields if (one if isinstance(one, str) else one.filename or one.size)]


Uploads = Annotated[list[UploadFile], BeforeValidator(_without_empty)]


def serve(options: EnsembleOptions, host: str, port: int, announce: Callable[[str], None]) -> None:
    with listening(host, port, announce) as run:
        run(create_app(Ensemble(options)))


def create_app(ensemble: Ensemble) -> FastAPI:
    summary = "Detect sarcasm in an image+text post."
    app = FastAPI(title="sarc", version=VERSION, summary=summary, description=_ABOUT, docs_url=None, redoc_url=None)
    app.add_middleware(UploadLimit)
    scheduler = Scheduler(ensemble)

    @app.exception_handler(RequestValidationError)
    def explain_the_form(request: Request, error: RequestValidationError) -> JSONResponse:
        fields = ", ".join(str(problem["loc"][:2][-1]) for problem in error.errors())
        advice = (
            "Send text and tags as text, explain, header and report as true or false, and an image or a table as an "
            "uploaded file, not a path or URL."
        )
        return JSONResponse({"detail": f"Could not read: {fields}. {advice}"}, 422)

    @app.exception_handler(SarcError)
    def explain_the_failure(request: Request, error: SarcError) -> Response:
        return as_json({"detail": str(error)}, 422 if isinstance(error, InputError) else 500)

    @app.post(
        "/predict",
        response_model=Verdict,
        response_model_exclude_unset=True,
        dependencies=[_no_fields_but("text", "image", "context", "tags", "ocr", "explain", or_json=True)],
        openapi_extra={"requestBody": {"content": {"application/json": {"schema": json_posts.SCHEMA}}}},
    )
    async def predict(
        request: Request,
        text: Annotated[str, Form(description="The post's text")] = "",
        image: Annotated[Uploads, File(description="Repeat it for a post with several pictures")] = [],  # noqa: B006
        context: Annotated[list[str], Form(description="What it replies to. Repeat it, oldest first.")] = [],  # noqa: B006
        tags: Annotated[str, Form(description="For a run that was trained on image tags")] = "",
        ocr: Annotated[str, Form(description="The words in the picture, for a run that reads them")] = "",
        explain: Annotated[bool, Form(description="Also tell how far each part moves the score")] = False,
    ) -> dict[str, Any] | Response:
        """Score one post, sent as multipart form data or as JSON. It may lack its text or its picture.

        In JSON an `image` is base64, and an `id` comes back with the answer. A JSON list of posts gets a list of
        answers, each with an `error` that is null where the post could be scored.
        """
        if _is_json(request):
            return as_json(await json_posts.answer(scheduler, await request.body(), request.is_disconnected))
        return await scheduler.answer(lambda: post_from(text, [*map(_content, image)], tags, ocr, context), explain)

    @app.post(
        "/table",
        response_model=ScoredTable,
        dependencies=[_no_fields_but("table", "image", "column", "header", "encoding", "report", "by")],
    )
    async def score_table(
        request: Request,
        table: Annotated[UploadFile, File(description=f"A file of up to {MAX_ROWS:,} posts, known by its suffix")],
        image: Annotated[Uploads, File(description="Each picture that a cell names, under that file name")] = [],  # noqa: B006
        column: Annotated[list[str], Form(description="FIELD=NAME, as --column takes it. Repeat it for more.")] = [],  # noqa: B006
        header: Annotated[bool, Form(description="False if the first row is a post, and names no columns")] = True,
        encoding: Annotated[str, Form(description="Such as cp1252, for a file that is not in UTF-8")] = UTF8,
        report: Annotated[bool, Form(description="Also write the feed report")] = False,
        by: Annotated[list[str], Form(description="Write the report by this column. Repeat it for more.")] = [],  # noqa: B006
    ) -> Response:
        """Score a file of posts, sent as multipart form data. A row that cannot be scored gets an error."""
        reading = ReadingOptions(dict(map(_pair, filter(str.strip, column))), encoding, header=header)
        read_table = partial(UploadedTable, ensemble, table, image, reading, by if report or by else None)
        return as_json(await scheduler.answer_table(read_table, request.is_disconnected))

    @app.post("/preview", include_in_schema=False)
    async def preview(image: UploadFile) -> Response:
        """For the page, where the browser cannot show a picture."""
        return Response(await scheduler.slowly(partial(_as_small_jpeg, image)), media_type="image/jpeg")

    @app.get("/health")
    async def health() -> Health:
        """Tell that the server is ready, and which parts of a post its runs read."""
        heads = [record.head for record in ensemble.records]
        return Health(status="ok", heads=heads, reads=[*ensemble.views], threshold=ensemble.threshold)

    _add_pages(app, ensemble)
    return app


def _add_pages(app: FastAPI, ensemble: Ensemble) -> None:
    """Call it once the other routes are there: /docs describes them."""

    def add(path: str, content: str, media_type: str = "text/html") -> None:
        app.add_api_route(path, _constant(content, media_type), include_in_schema=False)

    templates = Environment(loader=PackageLoader(__package__, "static"), autoescape=True)
    page = templates.get_template("page.html").render(
        fields={view.field for view in ensemble.views},
        sees_scene=ensemble.sees_scene,
        reads_ocr=ensemble.reads_ocr,
        is_ready_model=ensemble.is_ready_model,
        models=dict.fromkeys(f"the head “{one.head}”, trained on “{one.dataset}”" for one in ensemble.records),
        suffixes=",".join(SUFFIXES),
        max_upload=MAX_UPLOAD,
        max_rows=MAX_ROWS,
        no_share=NO_SHARE.replace("`", ""),
    )
    add("/", page)
    add("/docs", templates.get_template("docs.html").render(api=app.openapi(), kind=_kind))
    add("/static/style.css", style_sheet(), "text/css")
    for file in (files(__package__) / "static").iterdir():
        if media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]):
            add(f"/static/{file.name}", file.read_text("utf-8"), media_type)


def _constant(content: str, media_type: str) -> Callable[[], Awaitable[Response]]:
    async def respond() -> Response:
        return Response(content, media_type=media_type, headers=_HEADERS)

    return respond


def _kind(schema: Mapping[str, Any]) -> str:
    """A JSON schema in a few words."""
    if "anyOf" in schema:
        return " or ".join(_kind(one) for one in schema["anyOf"] if one.get("type") != "null")
    if "items" in schema:
        return f"list of {_kind(schema['items'])}"
    if "contentMediaType" in schema or schema.get("format") == "binary":
        return "file"
    return schema.get("type") or schema.get("$ref", "any").rpartition("/")[2]


def _is_json(request: Request) -> bool:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"


def _no_fields_but(*known: str, or_json: bool = False) -> Any:
    """A misnamed picture would otherwise be scored as a post without one, and a second text would replace the first."""

    async def check(request: Request) -> None:
        if or_json and _is_json(request):
            return
        if not (form := await request.form()) or form.keys() - set(known):
            other = " Or send JSON, with Content-Type: application/json." * or_json
            raise HTTPException(422, f"Send multipart form data, with no fields but {', '.join(known)}.{other}")
        for name in form.keys() - _REPEATABLE:
            if len(form.getlist(name)) > 1:
                raise HTTPException(422, f"Send {name} only once.{' Several posts go as a JSON list.' * or_json}")

    return Depends(check)


def _content(upload: UploadFile) -> bytes:
    upload.file.seek(0)
    return upload.file.read()


def _pair(column: str) -> tuple[str, str]:
    field, sign, name = column.partition("=")
    if not sign:
        raise InputError(f"Name a column as FIELD=NAME, such as text=body, and not as {quoted(column)}.")
    return field.strip(), name.strip()


def _as_small_jpeg(upload: UploadFile) -> bytes:
    try:
        picture = decode_picture(_content(upload))
    except BadPicture as problem:
        raise InputError(f"The picture {quoted(upload.filename)} cannot be read: {problem}.") from None
    picture.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    picture.save(file := io.BytesIO(), "JPEG")
    return file.getvalue()
