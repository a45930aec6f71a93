"""The `sarc extract` line that adds a stream to a cache, or repairs one, and leaves its posts as they are."""

import os
import shlex
from pathlib import Path

from sarcasm_pipeline.core.files import relative_path
from sarcasm_pipeline.core.streams import INT8_SUFFIX, LOCAL, Stream, image_source
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.store.index import Cache


def line_for(cache: Cache, stream: Stream) -> str:
    local, int8 = stream.fingerprint.checkpoint == LOCAL, stream.fingerprint.int8
    encoder = _short(stream.source) if local else stream.encoder.removesuffix(INT8_SUFFIX if int8 else "")
    return extract_line(cache, encoder, stream.view, stream.fingerprint.tokens) + (" --precision int8" if int8 else "")


def extract_line(cache: Cache, encoder: str, view: View, tokens: bool = False) -> str:
    words = ["sarc", "extract", "--encoder", encoder]
    for flag, path in cache.origin.items():
        words += [flag, _short(path)]
    words += [*cache.flags, "--cache-dir", str(cache.path.parent)]
    source = view if view in ("pixels", "tags") else image_source(cache.streams)
    if source != "pixels":
        words += ["--image-source", "none" if source == "none" else "tags"]
    if cache.dataset.limit:
        words += ["--limit", str(cache.dataset.limit)]
    if view == View.OCR and not any(post.ocr for post in cache.dataset.posts):
        words += ["--ocr", "FILE"]
    flags = {"--skip-bad-images": cache.dataset.skipped, "--tokens": tokens, "--cue-free": view == View.CUE_FREE}
    return shlex.join([*words, *(flag for flag, wanted in flags.items() if wanted)])


def _short(path: str) -> str:
    return min(path, f"{os.curdir}/{relative_path(path, Path.cwd())}", key=len)
