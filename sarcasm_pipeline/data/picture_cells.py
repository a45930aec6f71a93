"""The pictures in a cell: paths, bytes, base64 or PIL images. A faulty cell raises ValueError with the fix."""

import base64
import io
import os
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote_to_bytes

from PIL import Image

from sarcasm_pipeline.core.posts import Picture
from sarcasm_pipeline.data.cells import as_list, as_text
from sarcasm_pipeline.data.picture_paths import PictureFolder
from sarcasm_pipeline.data.pictures import MAX_BYTES, BadPicture, to_rgb

MAX_PICTURES = 100  # Of one post
# A PIL image reads its file on first use, which is not safe in threads, and one image may serve many posts.
_OPEN_PICTURES = threading.Lock()

AnyPicture = str | os.PathLike | bytes | bytearray | memoryview | Image.Image

_DATA_URI = re.compile(r"data:[\w+.-]*+(?:/[\w+.-]++)?+(?:;[\w=.+-]++)*+,", re.IGNORECASE)
_PARTS = re.compile(rf"\s*+(?:{_DATA_URI.pattern})?[^;]*", re.IGNORECASE)
# How JPEG, PNG, GIF, WebP, BMP, TIFF, and AVIF or HEIC begin in base64
_BASE64 = re.compile(
    r"(?=[/_]9j[/_]|iVBORw0KGg|R0lGOD|UklGR|Qk.{6}AAAAA|SUkqA|TU0AK|AAAA..Z0eX)[\w+/\r\n-]{24,}+={0,2}\s*", re.ASCII
)


def as_picture(given: AnyPicture, where: str = "the picture", passing: bool = False) -> Picture:
    """A text is always a path here. `where` names a picture that has none, in messages.

    A `passing` one is decoded again at once and never stored, so it is not worth compressing.
    """
    if isinstance(given, str | os.PathLike):
        return Picture(os.fsdecode(given))
    if isinstance(given, Image.Image):
        try:
            with _OPEN_PICTURES:
                own = to_rgb(given).copy()
            with io.BytesIO() as file:
                own.save(file, "PNG", compress_level=0 if passing else 1)
                return Picture(where, data=file.getvalue())
        except BadPicture as problem:
            raise ValueError(f"the image is of no use ({problem})") from None
    if not isinstance(given, bytes | bytearray | memoryview):
        raise ValueError(f"the image is of the type {type(given).__name__}; give a path, bytes or a PIL image")
    if not 0 < len(given) <= MAX_BYTES:
        raise ValueError(f"the image has {len(given):,} bytes; give from 1 to {MAX_BYTES // 10**6} MB")
    return Picture(where, data=bytes(given))


def pictures_in(cell: Any, folder: PictureFolder, where: str) -> tuple[Picture, ...]:
    """One picture, a list of them, or several joined by `;`."""
    items = list(_items(cell, folder))
    places = [f"{where}, picture {number}" for number in range(1, len(items) + 1)] if len(items) > 1 else [where]
    return tuple(dict.fromkeys(_picture(item, folder, place) for item, place in zip(items, places, strict=False)))


def _items(cell: Any, folder: PictureFolder) -> Iterator[Any]:
    items: list[Any]
    if isinstance(cell, str) and (";" in cell or cell.startswith("[")) and folder.holds(cell):
        items = [cell]
    elif (items := as_list(cell)) and isinstance(cell, str) and items[0] is cell:
        items = list(filter(str.strip, _PARTS.findall(cell))) if ";" in cell else items
    if len(items) > MAX_PICTURES:
        raise ValueError(f"the post has more than the limit of {MAX_PICTURES} pictures; leave some out")
    for item in items:
        if isinstance(item, Mapping) and item.keys() & {"bytes", "path"}:  # As Hugging Face stores a picture
            item = item.get("bytes") or item.get("path")
        if item is None or isinstance(item, int | float):
            item = as_text(item, "image")
        if not isinstance(item, str | bytes) or item.strip():
            yield item


def _picture(item: Any, folder: PictureFolder, where: str) -> Picture:
    if isinstance(item, Picture):
        return item
    if not isinstance(item, AnyPicture):
        item = as_text(item, "image")
    if isinstance(item, str) and (data := _inline(item.strip())) is not None:
        return as_picture(data, where)
    return Picture(folder.find(os.fsdecode(item))) if isinstance(item, str | os.PathLike) else as_picture(item, where)


def _inline(text: str) -> bytes | None:
    if start := _DATA_URI.match(text):
        payload = text[start.end() :]
        if not start[0].lower().endswith(";base64,"):
            return unquote_to_bytes(payload)
    elif _BASE64.fullmatch(text):
        payload = text
    else:
        return None
    payload = "".join(payload.split()).rstrip("=")
    try:
        return base64.b64decode(payload + "=" * (-len(payload) % 4), altchars="-_", validate=True)
    except ValueError:
        raise ValueError("the image is not valid base64; write it again") from None
