"""One post from its parts, as a command line, a request or a program gives them."""

import math
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.data.cells import as_list
from sarcasm_pipeline.data.picture_cells import AnyPicture, as_picture
from sarcasm_pipeline.data.records import context_of


def post_from(*parts: Any) -> Post:
    """Its text, pictures, tags, ocr and context. None or NaN stands for a part that it lacks."""
    text, images, tags, ocr, context = (None if isinstance(v, float) and math.isnan(v) else v for v in parts)
    images = [one for one in ([images] if isinstance(images, AnyPicture) else as_list(images)) if one not in ("", None)]
    if not all(isinstance(v, AnyPicture) for v in images) or not all(
        isinstance(v, str | None) for v in (text, tags, ocr)
    ):
        raise InputError("Give a text as a str, and a picture as a path, bytes or a PIL image.")
    try:
        pictures = tuple(as_picture(image, f"number {number}", passing=True) for number, image in enumerate(images, 1))
        return Post(text=text or "", pictures=pictures, tags=tags or "", ocr=ocr or "", context=context_of(context))
    except ValueError as problem:
        raise InputError(f"The post cannot be read: {problem}.") from None
