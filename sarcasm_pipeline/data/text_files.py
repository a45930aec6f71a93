"""Text files, and JSON in them, with errors that name the place."""

import ast
import codecs
import gzip
import io
import json
import sys
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import zstandard

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.wording import quoted

UTF8 = "utf-8-sig"  # With or without a byte-order mark. That of UTF-16 is honoured too.
MAX_LINE = 32_000_000  # Characters. It leaves room for an inline picture.
MAX_DEPTH = 64
PACKED = (".gz", ".zst")
MAX_UNPACKED = 2_000_000_000  # Bytes
MAX_UNPACKED_DOCUMENT = 250_000_000  # Of JSON that is not in lines, and so is held whole
STANDARD_INPUT = Path("-")
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_LONGEST_PRINTED = 100_000


class RepeatedKey(dict[str, Any]):
    """A JSON object that gave `key` twice, and so has lost a value."""

    key: str


def read_lines(path: Path, encoding: str = UTF8, longest: int = MAX_LINE) -> Iterator[str]:
    """A line at a time, with its own line break. Unlike `splitlines`, this does not break a post at U+2028."""
    count = 0
    try:
        with _as_text(path, encoding) as file:
            while line := file.readline(longest + 1):
                count += 1
                if len(line) > longest:
                    raise InputError(
                        f"{source_name(path)}, line {count}: longer than the limit of {longest:,} characters. "
                        "Shorten it, or give a picture in it by its path."
                    )
                yield line.removeprefix("\ufeff") if count == 1 else line
    except LookupError as error:
        raise InputError(f"Unknown --encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from error
    except UnicodeError as error:
        count += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
        raise InputError(
            f"{source_name(path)}, line {count + 1}: not {'UTF-8' if encoding == UTF8 else encoding}. "
            'Save it as UTF-8 ("CSV UTF-8" in Excel), or name its encoding, as in --encoding cp1252.'
        ) from error


def source_name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


@contextmanager
def _as_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    if path == STANDARD_INPUT:
        stream = io.TextIOWrapper(sys.stdin.buffer, encoding, newline="\n")
        try:
            yield stream
        finally:
            if not stream.closed:
                stream.detach()  # Or it would close the process's own.
        return
    with _as_bytes(path) as raw:
        marked = raw.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        yield io.TextIOWrapper(raw, "utf-16" if marked and encoding == UTF8 else encoding, newline="")


def _as_bytes(path: Path) -> Any:
    if path.suffix.lower() == ".zst":
        return io.BufferedReader(_zstd().stream_reader(path.open("rb"), read_across_frames=True))
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _zstd() -> zstandard.ZstdDecompressor:
    return zstandard.ZstdDecompressor(max_window_size=2**31)  # Pushshift packs with the longest that there is.


def _unpacked_parts(path: Path) -> Iterator[bytes]:
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as unpacked:
            yield from iter(lambda: unpacked.read(1 << 20), b"")
        return
    # Its stream reader takes a file that is cut off for whole, and a kilobyte can unpack to 32 MB.
    with path.open("rb") as file:
        decompressor = _zstd()
        frame = decompressor.decompressobj()
        while data := frame.unused_data or file.read(1024):
            frame = decompressor.decompressobj() if frame.eof else frame
            yield frame.decompress(data)
        if not frame.eof:
            raise EOFError("it ends too early")


def unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in PACKED else path


def unpacked_size(path: Path, most: int) -> int:
    """A packed file is read through, so that damage shows before any work. Reading stops soon after `most` bytes."""
    if path.suffix.lower() not in PACKED:
        return path.stat().st_size
    size = 0
    try:
        for part in _unpacked_parts(path):
            if (size := size + len(part)) > most:
                break
    except (gzip.BadGzipFile, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise InputError(f"{path} is not a whole {path.suffix} file ({quoted(error)}). Download it again.") from error
    return size


def checked_size(path: Path, most: int) -> int:
    """A small file can unpack to more than there is memory or time for."""
    if (size := unpacked_size(path, most)) > most and path.suffix.lower() in PACKED:
        raise InputError(f"{path} unpacks to more than the limit of {most // 10**6:,} MB. Unpack it yourself.")
    return size


def is_json_lines(path: Path, encoding: str) -> bool:
    """Whether a whole object on its first line has more after it, whatever the file is named."""
    with suppress(ValueError, InputError):  # What is wrong with it is said when it is read.
        lines = [line for _, line in islice(numbered_lines(path, encoding), 2)]
        return len(lines) == 2 and isinstance(parse_json(lines[0]), dict)
    return False


def numbered_lines(path: Path, encoding: str = UTF8) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, without their line breaks."""
    lines = enumerate(read_lines(path, encoding), 1)
    return ((number, line.rstrip("\r\n")) for number, line in lines if line.strip())


def parse_json(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


@lru_cache(maxsize=16)  # Several places may start in one cell.
def parse_printed(text: str) -> Any:
    """The list or dict that stands in a cell as JSON, or as Python prints it. None if there is none."""
    if text.startswith(("{", "[")) and len(text) <= _LONGEST_PRINTED:
        for parse in (parse_json, ast.literal_eval):
            with (
                suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
                warnings.catch_warnings(action="ignore"),  # Of backslashes in the text
            ):
                return parse(text)
    return None


def read_json(path: Path, encoding: str = UTF8, assigned: bool = False) -> Any:
    """`assigned` is for a script that only gives the JSON a name, as in `window.posts = […]`."""
    size = checked_size(path, MAX_UNPACKED_DOCUMENT)
    with _as_bytes(path) as file:  # The file is parsed whole, so a huge value is looked for first.
        if any(len(part) == MAX_LINE and b'"' not in part for part in iter(lambda: file.read(MAX_LINE), b"")):
            raise InputError(
                f"{path} has a value longer than the limit of {MAX_LINE:,} characters. "
                "Shorten it, or give a picture in it by its path."
            )
    text = "".join(read_lines(path, encoding, longest=size))
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Save or download it again.")
    try:
        return parse_json(text.partition("=")[2].rstrip().removesuffix(";") if assigned else text)
    except ValueError as error:
        advice = (
            "sarc reads the tweets.js of X's archive." if assigned else "If it has a post on each line, name it .jsonl."
        )
        raise InputError(f"{path} is not valid JSON ({error}). {advice}") from error


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(whole := dict(pairs)) == len(pairs):
        return whole
    filled = [(key, value) for key, value in pairs if value != []]  # Mastodon writes an empty list first.
    if len(dict(filled)) == len(filled):
        return whole | dict(filled)
    faulty = RepeatedKey(whole)
    [(faulty.key, _)] = Counter(key for key, _ in filled).most_common(1)
    return faulty


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=lambda name: None)  # pandas writes NaN.
