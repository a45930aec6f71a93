"""A post's pictures: from a cell's paths, bytes, base64 or PIL images, to the pixels that a person would see.

A faulty cell raises ValueError with the fix.
"""

import base64
import io
import os
import re
import struct
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import numpy as np
from PIL import ExifTags, Image, ImageFilter, ImageOps, UnidentifiedImageError

from sarcasm_pipeline.core.duplicates import perceptual_hash
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Picture, content_key
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.rows import as_list, as_text

MAX_PICTURES = 100  # Of one post
MAX_PIXELS = 80_000_000
MAX_BYTES = 200_000_000
_LONGEST_PATH = 4096
_LEAST_CONTRAST = 64  # Of 255
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF")
_HEIC = re.compile(rb".{4}ftyp(.{4}){0,8}he[iv][cxms]", re.DOTALL)
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"

_IMPLIED_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif")
PICTURE_SUFFIXES = (*_IMPLIED_SUFFIXES, ".avif", ".bmp", ".tif", ".tiff", ".jfif", ".heic", ".heif")
_DRIVE = re.compile(r"[A-Za-z]:/")
_ADDRESS = re.compile(r"[A-Za-z][\w+.-]+://")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts it before an uploaded file's name.

# A PIL image reads its file on first use, which is not safe in threads, and one image may serve many posts.
_OPEN_PICTURES = threading.Lock()

AnyPicture = str | os.PathLike | bytes | bytearray | memoryview | Image.Image

_DATA_URI = re.compile(r"data:[\w+.-]*+(?:/[\w+.-]++)?+(?:;[\w=.+-]++)*+,", re.IGNORECASE)
_JOINED_PICTURE = re.compile(rf"\s*+(?:{_DATA_URI.pattern})?[^;]*", re.IGNORECASE)
# How JPEG, PNG, GIF, WebP, BMP, TIFF, and AVIF or HEIC begin in base64
_BASE64 = re.compile(
    r"(?=[/_]9j[/_]|iVBORw0KGg|R0lGOD|UklGR|Qk.{6}AAAAA|SUkqA|TU0AK|AAAA..Z0eX)[\w+/\r\n-]{24,}+={0,2}\s*", re.ASCII
)


class BadPicture(Exception):
    """Says why a picture cannot be used."""


class NotFetched(ValueError):
    """A picture is a web address, and is not in --image-dir."""

    def __str__(self) -> str:
        return (
            "the image is a web address, which sarc does not fetch; download it, and name its folder with --image-dir"
        )


class PictureFolder:
    """The folder from which picture paths count. One that the user has named is also `searched` by file name."""

    def __init__(self, root: Path, searched: bool = False) -> None:
        self.root, self._searched = root, searched
        self._found_for: dict[str, str] = {}

    def holds(self, name: str) -> bool:
        return len(name) <= _LONGEST_PATH and self._at(name.strip().replace("\\", "/")) is not None

    def find(self, name: str) -> str:
        """The file's path. Where there is no such file, the path at which it is missing."""
        if len(name) > _LONGEST_PATH:
            raise ValueError(f"the image {quoted(name)} is neither a path nor a picture in base64; give one")
        name = name.strip().replace("\\", "/")
        if found := self._at(name):
            return found
        elsewhere = name.startswith("/") or _DRIVE.match(name) or _ADDRESS.match(name)
        if self._searched and elsewhere and (found := self._by_file_name(name)):
            return found
        if is_address(name):
            raise NotFetched
        return os.path.normpath(self.root / name)

    def _at(self, name: str) -> str | None:
        """A name without a suffix, such as an id, finds the file that has one."""
        if name.lower().startswith("file://"):
            name = re.sub(r"^/(?=[A-Za-z]:/)", "", unquote(name[len("file://") :]))
        candidates = [os.path.normpath(self.root / name)]
        if not Path(name).suffix:
            candidates += [candidates[0] + suffix for suffix in _IMPLIED_SUFFIXES]
        if _DRIVE.match(name):  # Written on another machine: look for the file itself.
            candidates.append(str(self.root / Path(name).name))
        return next(filter(os.path.isfile, candidates), None)

    def _by_file_name(self, name: str) -> str | None:
        """For a path of another machine or of a tool's own server, such as `/data/local-files/?d=cats/1.jpg`."""
        served = re.search(r"[?&]d=([^&]+)", name)
        path = unquote(served[1] if served else name.partition("?")[0])
        last = path.rpartition("/")[2]
        spellings = (name.rpartition("/")[2], last, _UPLOAD_PREFIX.sub("", last))
        if not (files := next(filter(None, map(self._files.get, spellings)), None)):
            return None
        # Among files of one name, the folders at the path's end can still single one out.
        whole = [file for file in files if f"/{path}".endswith(f"/{Path(file).relative_to(self.root).as_posix()}")]
        if len(files) > 1 and (len(whole) != 1 or Path(whole[0]).parent == self.root):
            raise ValueError(
                f"the image {quoted(last)} is {len(files)} times in --image-dir; name a folder that has it once"
            )
        [file] = files if len(files) == 1 else whole
        if (other := self._found_for.setdefault(file, path)) != path:
            raise ValueError(
                f"the images {quoted(other)} and {quoted(path)} would be the same file in --image-dir; "
                "give each its path from that folder"
            )
        return file

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for folder, _, names in os.walk(self.root):
            for name in names:
                files[name].append(f"{folder.rstrip(os.sep)}{os.sep}{name}")
        return files


def as_picture(source: AnyPicture, where: str = "the picture", passing: bool = False) -> Picture:
    """A text is always a path here. `where` names a picture that has none, in messages.

    A `passing` one is decoded again at once and never stored, so it is not worth compressing.
    """
    if isinstance(source, str | os.PathLike):
        return Picture(os.fsdecode(source))
    if isinstance(source, Image.Image):
        try:
            with _OPEN_PICTURES:
                own = _to_rgb(source).copy()
            with io.BytesIO() as file:
                own.save(file, "PNG", compress_level=0 if passing else 1)
                return Picture(where, data=file.getvalue())
        except BadPicture as problem:
            raise ValueError(f"the image is of no use ({problem})") from None
    if not isinstance(source, bytes | bytearray | memoryview):
        raise ValueError(f"the image is of the type {type(source).__name__}; give a path, bytes or a PIL image")
    if not 0 < len(source) <= MAX_BYTES:
        raise ValueError(f"the image has {len(source):,} bytes; give from 1 to {MAX_BYTES // 10**6} MB")
    return Picture(where, data=bytes(source))


def pictures_in(cell: Any, folder: PictureFolder, where: str) -> tuple[Picture, ...]:
    """One picture, a list of them, or several joined by `;`."""
    items = list(_items(cell, folder))
    places = [f"{where}, picture {number}" for number in range(1, len(items) + 1)] if len(items) > 1 else [where]
    return tuple(dict.fromkeys(_picture(item, folder, place) for item, place in zip(items, places, strict=False)))


def is_address(item: object) -> bool:
    return isinstance(item, str) and bool(_ADDRESS.match(item.strip()))


def without_unfetched(cell: Any, folder: PictureFolder) -> tuple[list[Any], bool]:
    """A cell's pictures but for the addresses that `folder` has no file for, and whether there were such."""

    def unfetched(item: Any) -> bool:
        try:
            return is_address(item) and not folder.find(item)
        except NotFetched:
            return True

    items = list(_items(cell, folder))
    kept = [item for item in items if not unfetched(item)]
    return kept, len(kept) < len(items)


def looks_like_pictures(cell: Any) -> bool:
    """Files or pictures themselves. Addresses are not counted: most are of avatars, and sarc fetches none."""
    return any(
        isinstance(item, Picture | bytes | Image.Image)
        or (isinstance(item, Mapping) and "bytes" in item)
        or (isinstance(item, str | os.PathLike) and not is_address(text := str(item).strip()) and _is_picture(text))
        for item in as_list(cell)
    )


def _is_picture(text: str) -> bool:
    return text.lower().endswith(PICTURE_SUFFIXES) or bool(_DATA_URI.match(text) or _BASE64.fullmatch(text))


def _items(cell: Any, folder: PictureFolder) -> Iterator[Any]:
    items = as_list(cell)
    if isinstance(cell, str) and (";" in cell or cell.startswith("[")) and folder.holds(cell):
        items = [cell]
    elif isinstance(cell, str) and ";" in cell and items == [cell]:
        items = list(filter(str.strip, _JOINED_PICTURE.findall(cell)))
    if len(items) > MAX_PICTURES:
        raise ValueError(f"the post has more than the limit of {MAX_PICTURES} pictures; leave some out")
    for item in items:
        if isinstance(item, Mapping) and item.keys() & {"bytes", "path"}:  # As Hugging Face stores a picture
            item = item.get("bytes") or item.get("path")
        elif isinstance(item, Mapping):  # As platforms describe one
            item = next(filter(is_address, item.values()), item)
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


def picture_bytes(pictures: Iterable[Picture]) -> Iterator[tuple[Picture, bytes | BadPicture]]:
    """Each distinct picture with its bytes, in the order in which they lie on disk."""
    distinct = sorted(set(pictures))
    yield from ((picture, picture.data) for picture in distinct if picture.data)
    for path, group in groupby((one for one in distinct if not one.data), key=lambda picture: picture.path):
        waiting = {picture.row: picture for picture in group}
        try:
            if -1 in waiting:
                yield waiting[-1], _read_file(Path(path))
                continue
            from sarcasm_pipeline.data.parquet import embedded_pictures  # Importing pyarrow is slow.

            for row, data in embedded_pictures(Path(path), list(waiting)):
                yield waiting.pop(row), data or BadPicture("the row holds no picture bytes")
            reason = "the file has no such row"
        except FileNotFoundError:
            reason = "no such file"
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
        yield from ((picture, BadPicture(reason)) for picture in waiting.values())


def or_raise(data: bytes | BadPicture) -> bytes:
    """Of what `picture_bytes` gives."""
    if isinstance(data, BadPicture):
        raise data
    return data


def picture_hash(data: bytes) -> int:
    """Near for a picture and its resized copies. It raises `BadPicture` for what `decode_picture` would refuse."""
    picture = _open(data)
    picture.draft("RGB", (128, 128))  # A JPEG then decodes several times faster.
    return perceptual_hash(_to_rgb(picture))


def pixel_count(data: bytes) -> int:
    """From the header alone, so that a caller can bound the memory that decoding will take."""
    width, height = _open(data).size
    return width * height


def decode_picture(data: bytes, legible: bool = False) -> Image.Image:
    return _to_rgb(_open(data), legible)


def decoded(pictures: Iterable[Picture]) -> Iterator[Image.Image]:
    """In their order, one at a time. As in a cache, a picture that a post repeats counts once."""
    seen = set()
    for picture in pictures:
        ((_, data),) = picture_bytes([picture])
        try:
            data = or_raise(data)
            if (key := content_key(data)) not in seen:
                seen.add(key)
                yield decode_picture(data)
        except BadPicture as problem:
            raise InputError(f"The picture {picture} cannot be read: {problem}.") from None


def _to_rgb(picture: Image.Image, legible: bool = False) -> Image.Image:
    """The current frame, upright, in 8-bit RGB. Behind what is transparent lies white, or what keeps it `legible`."""
    if not 0 < picture.width * picture.height <= MAX_PIXELS:
        raise BadPicture(_TOO_LARGE if all(picture.size) else "it has no pixels")
    try:
        picture.load()
        with suppress(SyntaxError, ValueError, struct.error):  # Viewers, too, ignore EXIF that they cannot read.
            if picture.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                picture = ImageOps.exif_transpose(picture)
        if picture.mode == "F" or picture.mode.startswith("I"):
            picture = _to_eight_bits(picture)
        if picture.has_transparency_data:
            picture = picture.convert("RGBA")
            grey = _legible_ground(picture) if legible else 255
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, (grey, grey, grey)), picture)
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    except Exception as error:  # Pillow's decoders raise many kinds.
        raise BadPicture(f"damaged: {error}") from error


def _legible_ground(picture: Image.Image) -> int:
    """White, black or grey: the one in which the fewest outlines of what is drawn would vanish."""
    outlines = picture.getchannel("A").filter(ImageFilter.FIND_EDGES)
    counts = picture.convert("L").histogram(outlines)
    return min((255, 0, 128), key=lambda grey: sum(counts[max(0, grey - _LEAST_CONTRAST) : grey + _LEAST_CONTRAST]))


def _read_file(path: Path) -> bytes | BadPicture:
    if path.stat().st_size > MAX_BYTES:
        return BadPicture(f"larger than the limit of {MAX_BYTES // 10**6} MB; scale it down")
    return path.read_bytes()


def _open(data: bytes) -> Image.Image:
    try:
        picture = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise BadPicture(_TOO_LARGE) from error
    except Exception as error:
        if _HEIC.match(data):
            raise BadPicture(
                "a HEIC picture, as iPhones take them, which sarc does not read; save it as JPEG"
            ) from error
        if isinstance(error, UnidentifiedImageError):
            raise BadPicture(f"not a picture in a known format ({', '.join(_FORMATS)})") from error
        raise BadPicture(f"damaged: {error}") from error
    if picture.width * picture.height > MAX_PIXELS:
        raise BadPicture(_TOO_LARGE)
    return picture


def _to_eight_bits(picture: Image.Image) -> Image.Image:
    """Scale deep grey down. Pillow's own conversion clips it, which leaves almost all white."""
    values = np.nan_to_num(np.asarray(picture, dtype=np.float32))
    if picture.mode.startswith("I;16"):
        white = 65535.0
    else:  # 32-bit modes state no range.
        peak = float(values.max())
        white = next((top for top in (1.0, 255.0, 65535.0) if peak <= top), peak)
    return Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
