"""One post from its parts, as a command line, a request or a program gives them."""

import math
import os
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Picture, Post
from sarcasm_pipeline.data.cells import as_list
from sarcasm_pipeline.data.picture_cells import AnyPicture, as_picture, pictures_in
from sarcasm_pipeline.data.picture_paths import PictureFolder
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
        pictures = tuple(picture for number, image in enumerate(images, 1) for picture in _pictures(image, number))
        return Post(text=text or "", pictures=pictures, tags=tags or "", ocr=ocr or "", context=context_of(context))
    except ValueError as problem:
        raise InputError(f"The post cannot be read: {problem}.") from None


def _pictures(image: AnyPicture, number: int) -> tuple[Picture, ...]:
    """A text that is no file's path is read as a table's cell would be, which may join several by `;`."""
    if isinstance(image, str) and not os.path.isfile(image):  # noqa: PTH113 (pathlib raises for a long text)
        return pictures_in(image, PictureFolder(Path.cwd()), f"number {number}")
    return (as_picture(image, f"number {number}", passing=True),)
