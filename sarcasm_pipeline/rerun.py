"""The `sarc extract` line that adds a stream to a cache, or repairs one, and leaves its posts as they are."""

import os
import re
import shlex
from pathlib import Path

from sarcasm_pipeline.core.files import relative_path
from sarcasm_pipeline.core.streams import Stream, image_source
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.store.index import READ_PICTURES, Cache


def line_for(cache: Cache, stream: Stream) -> str:
    fingerprint = stream.fingerprint
    if fingerprint.tuned:
        return f"the command that added {stream.name} to {cache.path}, after `sarc extract` has dropped it"
    if fingerprint.imported:
        return shlex.join(
            ["sarc", "cache", "import", "--cache", str(cache.path), "--stream", stream.name, "--from", "X.npy"]
        )
    # A name that the cache has had to make up is none that `extract` knows.
    name = re.sub(r"-[0-9a-f]{6}$", "", stream.encoder).removesuffix(fingerprint.suffix)
    encoder = _short(stream.source) if fingerprint.local else name
    line = extract_line(cache, encoder, stream.view, fingerprint.tokens and not fingerprint.cut)
    line += f" --tune-blocks {fingerprint.blocks}" * fingerprint.cut
    return f"{line} --precision {fingerprint.precision}" if fingerprint.suffix else line


def extract_line(cache: Cache, encoder: str, view: View, tokens: bool = False) -> str:
    words = ["sarc", "extract", "--encoder", encoder]
    words += [] if "--data" in cache.origin else ["--data", "FILE"]  # The posts came from memory.
    for flag, path in cache.origin.items():
        words += [flag, _short(path)]
    words += [*cache.flags, "--cache-dir", str(cache.path.parent)]
    source = view if view in (View.PIXELS, View.TAGS) else image_source(cache.streams)
    if source != View.PIXELS:
        words += ["--image-source", "none" if source == "none" else "tags"]
    if cache.dataset.limit:
        words += ["--limit", str(cache.dataset.limit)]
    if view == View.OCR and not any(post.ocr for post in cache.dataset.posts):
        pictured = any(post.pictures for post in cache.dataset.posts) and READ_PICTURES not in words
        words += [READ_PICTURES] if pictured and source == View.PIXELS else ["--ocr", "FILE"]
    flags = {"--skip-bad-images": cache.dataset.skipped, "--tokens": tokens, "--cue-free": view == View.CUE_FREE}
    return shlex.join([*words, *(flag for flag, wanted in flags.items() if wanted)])


def _short(path: str) -> str:
    return min(path, f"{os.curdir}/{relative_path(path, Path.cwd())}", key=len)
