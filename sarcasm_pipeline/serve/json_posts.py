"""Posts that come to `POST /predict` as JSON. A picture is base64, and never a path or a URL."""

import base64
import re
from collections.abc import Awaitable, Callable
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.memory import post_from
from sarcasm_pipeline.data.text_files import RepeatedKey, parse_json
from sarcasm_pipeline.serve.scheduling import Scheduler
from sarcasm_pipeline.serve.uploads import MAX_ROWS

_TEXT = {"type": ["string", "null"]}
_TEXTS = {"type": ["string", "array", "null"], "items": {"type": "string"}}
_FIELDS: dict[str, Any] = {
    "id": {"type": ["string", "integer", "null"]},
    "text": _TEXT,
    "image": _TEXTS,
    "context": _TEXTS,
    "tags": _TEXT,
    "ocr": _TEXT,
    "explain": {"type": ["boolean", "null"]},
}
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean", list: "array", type(None): "null"}
_POST = {"type": "object", "properties": _FIELDS, "additionalProperties": False}
SCHEMA = {"anyOf": [_POST, {"type": "array", "items": _POST, "maxItems": MAX_ROWS}]}


async def answer(scheduler: Scheduler, body: bytes, abandoned: Callable[[], Awaitable[bool]]) -> Any:
    """A body of the wrong shape is refused whole. In a list, a post that cannot be scored only gets an error."""
    try:
        sent = parse_json(body.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"The body is not valid JSON in UTF-8 ({error}).") from None
    if not isinstance(sent, list):
        _check(sent, "The post")
        return _id(sent) | await scheduler.answer(lambda: _post(sent), bool(sent.get("explain")))
    if len(sent) > MAX_ROWS:
        raise InputError(f"The list is over the limit of {MAX_ROWS:,} posts. Send it in parts.")
    for number, one in enumerate(sent, 1):
        _check(one, f"Post {number}")
        if one.get("explain"):
            raise InputError(f"Post {number} asks for an explanation. Send it on its own, and not in a list.")
    pictures = any(one.get("image") for one in sent)
    answers = await scheduler.answer_list(lambda number: _post(sent[number]), len(sent), pictures, abandoned)
    return [_id(one) | answer for one, answer in zip(sent, answers, strict=False)]


def _check(post: Any, name: str) -> None:
    if not isinstance(post, dict):
        raise InputError(f'{name} is not a JSON object. Write it as {{"text": "…"}}.')
    if isinstance(post, RepeatedKey):
        raise InputError(f"{name} has the key {quoted(post.key)} twice. Several posts go as a list.")
    for key, value in post.items():
        if key not in _FIELDS:
            raise InputError(f"{name} has the key {quoted(key)}. Send none but {', '.join(_FIELDS)}.")
        types = _FIELDS[key]["type"]
        if _JSON_TYPES.get(type(value)) not in types or (type(value) is list and {*map(type, value)} - {str}):
            raise InputError(f"{name}: give {key} as {' or '.join(types).replace('array', 'an array of strings')}.")


def _id(post: dict[str, Any]) -> dict[str, Any]:
    return {"id": post["id"]} if "id" in post else {}


def _post(post: dict[str, Any]) -> Post:
    images = post.get("image") or []
    try:
        spelt = (
            re.sub(r"^data:[^,]*;base64,|\s", "", one) for one in ([images] if isinstance(images, str) else images)
        )
        pictures = [base64.b64decode(one, validate=True) for one in spelt if one]
    except ValueError:
        raise InputError("Send an image as its file's bytes in base64, not a path or URL.") from None
    return post_from(post.get("text"), pictures, post.get("tags"), post.get("ocr"), post.get("context"))
