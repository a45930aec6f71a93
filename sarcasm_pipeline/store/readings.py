"""The words that were read in pictures, by each picture's content key. All caches in a folder share them."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import DamagedError
from sarcasm_pipeline.core.files import json_digest, read_document, write_document
from sarcasm_pipeline.core.progress import note

VERSION = 1
_SECONDS_BETWEEN_FILES = 10  # The most work that a kill can cost


class Readings:
    """Of one reader. Its files never change, and are named by their content, so processes may add side by side."""

    def __init__(self, cache_dir: Path, reader: Mapping[str, Any]) -> None:
        self._reader, self._folder = dict(reader), cache_dir / "readings" / json_digest(reader)[:16]
        self.words: dict[str, str] = {}
        for path in sorted(self._folder.glob("*.json")):
            try:
                self.words |= read_words(path)
            except DamagedError:
                note(f"{path} is damaged, so its pictures are read again.")
                path.unlink(missing_ok=True)

    def add(self, found: Iterable[tuple[str, str]]) -> None:
        """Store keys and their words as they come."""
        waiting, written = {}, time.monotonic()
        try:
            for key, words in found:
                waiting[key] = self.words[key] = words
                if time.monotonic() - written > _SECONDS_BETWEEN_FILES:
                    self._write(waiting)
                    waiting, written = {}, time.monotonic()
        finally:
            if waiting:
                self._write(waiting)

    def _write(self, words: dict[str, str]) -> None:
        body = {"reader": self._reader, "words": words}
        write_document(self._folder / f"{_name(body)}.json", "readings", VERSION, body)


def reading_files(cache_dir: Path) -> list[Path]:
    return sorted(cache_dir.glob("readings/*/*.json"))


def read_words(path: Path) -> dict[str, str]:
    try:
        body = read_document(path, "readings", VERSION)
    except (KeyError, TypeError) as error:
        raise DamagedError(f"{path} is damaged: it states no version.") from error
    if _name(body) != path.stem:
        raise DamagedError(f"{path} is damaged: its checksum does not match.")
    return body["words"]


def _name(body: Mapping[str, Any]) -> str:
    return json_digest(body)[:32]
