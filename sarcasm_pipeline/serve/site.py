"""The pages, with their scripts and styles. They load nothing from elsewhere."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Response
from jinja2 import Environment, PackageLoader

from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.tables import READERS
from sarcasm_pipeline.inference.ensemble import Ensemble
from sarcasm_pipeline.pages import style_sheet
from sarcasm_pipeline.serve.limit import MAX_UPLOAD
from sarcasm_pipeline.serve.tables import MAX_ROWS

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; connect-src 'self'; img-src blob: data:; style-src 'self'; script-src 'self'"
    ),
    "Cache-Control": "no-cache",  # The next server on this port may have another run.
}
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript"}


def add_pages(app: FastAPI, ensemble: Ensemble) -> None:
    """Call it once the other routes are there: /docs describes them."""

    def add(path: str, content: str, media_type: str = "text/html") -> None:
        app.add_api_route(path, _constant(content, media_type), include_in_schema=False)

    templates = Environment(loader=PackageLoader(__package__, "static"), autoescape=True)
    page = templates.get_template("page.html").render(
        fields={view.field for view in ensemble.views},
        sees_scene=View.PIXELS in ensemble.views,
        reads_ocr=ensemble.reads_ocr,
        is_ready_model=ensemble.is_ready_model,
        models=dict.fromkeys(f"the head “{one.head}”, trained on “{one.dataset}”" for one in ensemble.records),
        suffixes=",".join(READERS),
        max_upload=MAX_UPLOAD,
        max_rows=MAX_ROWS,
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
