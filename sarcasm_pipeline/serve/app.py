"""The routes. A post arrives as an upload, never as a path or a URL."""

import io
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, FastAPI, File, Form, HTTPException, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BeforeValidator

from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.core.version import VERSION
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture
from sarcasm_pipeline.inference.ensemble import Ensemble
from sarcasm_pipeline.inference.given import post_from
from sarcasm_pipeline.pages.responses import as_json
from sarcasm_pipeline.serve.answers import Health, ScoredTable, Verdict
from sarcasm_pipeline.serve.limit import MAX_UPLOAD, UploadLimit
from sarcasm_pipeline.serve.scoring import Scorer
from sarcasm_pipeline.serve.site import add_pages
from sarcasm_pipeline.serve.tables import MAX_ROWS, UploadedTable

_PREVIEW_SIDE = 800
_ABOUT = (
    f"A request over {MAX_UPLOAD // 10**6} MB gets the status 413, and one that cannot be read or scored 422. "
    "The reason is in the answer's `detail`."
)


def _without_empty(fields: Any) -> Any:
    """A form whose file field was left empty sends an empty text, or a file without a name or content."""
    return [one for one in fields if (one if isinstance(one, str) else one.filename or one.size)]


Uploads = Annotated[list[UploadFile], BeforeValidator(_without_empty)]


def create_app(ensemble: Ensemble) -> FastAPI:
    summary = "Detect sarcasm in an image+text post."
    app = FastAPI(title="sarc", version=VERSION, summary=summary, description=_ABOUT, docs_url=None, redoc_url=None)
    app.add_middleware(UploadLimit)
    scorer = Scorer(ensemble)

    @app.exception_handler(RequestValidationError)
    def explain_the_form(request: Request, error: RequestValidationError) -> JSONResponse:
        fields = ", ".join(str(problem["loc"][:2][-1]) for problem in error.errors())
        advice = (
            "Send text and tags as text, explain as true or false, and an image or a table as an uploaded file, "
            "not a path or URL."
        )
        return JSONResponse({"detail": f"Could not read: {fields}. {advice}"}, 422)

    @app.exception_handler(SarcError)
    def explain_the_failure(request: Request, error: SarcError) -> Response:
        return as_json({"detail": str(error)}, 422 if isinstance(error, InputError) else 500)

    @app.post(
        "/predict",
        response_model=Verdict,
        response_model_exclude_none=True,
        dependencies=[_no_fields_but("text", "image", "context", "tags", "ocr", "explain")],
    )
    async def predict(
        text: Annotated[str, Form(description="The post's text")] = "",
        image: Annotated[Uploads, File(description="Repeat it for a post with several pictures")] = [],  # noqa: B006
        context: Annotated[list[str], Form(description="What it replies to. Repeat it, oldest first.")] = [],  # noqa: B006
        tags: Annotated[str, Form(description="For a run that was trained on image tags")] = "",
        ocr: Annotated[str, Form(description="The words in the picture, for a run that reads them")] = "",
        explain: Annotated[bool, Form(description="Also tell how far each part moves the score")] = False,
    ) -> dict[str, Any]:
        """Score one post, sent as multipart form data. It may lack its text or its picture."""
        return await scorer.answer(lambda: post_from(text, [*map(_content, image)], tags, ocr, context), explain)

    @app.post("/table", response_model=ScoredTable, dependencies=[_no_fields_but("table", "image", "column")])
    async def score_table(
        request: Request,
        table: Annotated[UploadFile, File(description=f"A file of up to {MAX_ROWS:,} posts, known by its suffix")],
        image: Annotated[Uploads, File(description="Each picture that a cell names, under that file name")] = [],  # noqa: B006
        column: Annotated[list[str], Form(description="FIELD=NAME, as --column takes it. Repeat it for more.")] = [],  # noqa: B006
    ) -> Response:
        """Score a file of posts, sent as multipart form data. A row that cannot be scored gets an error."""
        read_table = partial(UploadedTable, ensemble, table, image, dict(map(_pair, filter(str.strip, column))))
        return as_json(await scorer.answer_table(read_table, request.is_disconnected))

    @app.post("/preview", include_in_schema=False)
    async def preview(image: UploadFile) -> Response:
        """For the page, where the browser cannot show a picture."""
        return Response(await scorer.slowly(partial(_as_small_jpeg, image)), media_type="image/jpeg")

    @app.get("/health")
    async def health() -> Health:
        """Tell that the server is ready, and which parts of a post its runs read."""
        heads = [record.head for record in ensemble.records]
        return Health(status="ok", heads=heads, reads=[*ensemble.views], threshold=ensemble.threshold)

    add_pages(app, ensemble)
    return app


def _no_fields_but(*known: str) -> Any:
    """A misnamed picture would otherwise be scored as a post without one."""

    async def check(request: Request) -> None:
        fields = set(await request.form())
        if not fields or fields - set(known):
            raise HTTPException(422, f"Send multipart form data, with no fields but {', '.join(known)}.")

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
