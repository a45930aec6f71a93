"""Bring what earlier releases left in a cache folder to today's format, on loading. Nothing else knows the old ones."""

import re
from dataclasses import asdict
from typing import Any

import numpy as np

from sarcasm_pipeline.core.streams import CLAUSES, Stream, TextRules, image_source

Json = dict[str, Any]
Arrays = dict[str, np.ndarray]


def upgraded_index(about: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Formats 1 to 3 kept their source as the words of a command line, and lack some arrays."""
    if "source" in about:  # The checksum covers this, and not the version.
        return about, arrays
    streams = list(map(upgraded_stream, about["streams"]))
    source = {name: about["origin"].get(f"--{name.replace('_', '-')}") for name in ("data", "image_dir", "ocr")} | {
        "sha256": about.get("source_sha256"),
        "reading": _reading(about["flags"]),
        "image_source": "tags" if image_source(map(Stream.from_json, streams)) == "tags" else "pixels",
        "read_pictures": "--read-pictures" in about["flags"],
    }
    blank = np.full(len(arrays["posts/id"]), b"", dtype=object)
    lacking = {f"posts/{name}": blank for name in ("ocr", "context", "group", "drawn", "picture_hashes")}
    lacking |= {f"more_pictures/{name}": np.array([]) for name in ("post", "picture", "picture_row")}
    return about | {"source": source, "convention": "raw", "streams": streams}, lacking | arrays


def upgraded_stream(stream: Json) -> Json:
    """Formats 1 to 3 kept the rules for texts as a sentence."""
    words = str(stream["fingerprint"]["preprocessing"])
    if found := re.fullmatch(r"whitespace collapsed, cut at ([1-9]\d*) tokens(?:, after '(.*)')?.*", words):
        rules = TextRules(int(found[1]), found[2] or "", **{name: one in words for name, one in CLAUSES.items()})
        if str(rules) == words:  # Any other sentence stays a name, which no encoder will follow.
            return stream | {"fingerprint": stream["fingerprint"] | {"preprocessing": asdict(rules)}}
    return stream


def upgraded_answer(entry: Json) -> Json:
    """A label log of format 1 writes `file` where it is not known how a post was drawn."""
    return entry | {"drawn": ""} if entry["drawn"] == "file" else entry


def _reading(flags: list[str]) -> Json:
    reading: Json = {}
    for flag in (words := iter(flags)):
        if flag == "--column":
            reading.setdefault("columns", {}).update([next(words).split("=", 1)])
        elif flag == "--positive":
            reading.setdefault("positive", []).append(next(words))
        elif flag == "--encoding":
            reading["encoding"] = next(words)
        elif flag == "--no-header":
            reading["header"] = False
    return reading
