"""Compiled graphs, kept between commands in the user's cache folder. Any of them can be deleted at any time."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from sarcasm_pipeline.core.files import file_digest, json_digest
from sarcasm_pipeline.encoders.description import Description
from sarcasm_pipeline.encoders.spec import Spec

_VERSION = 1  # Raise it when an adapter or the export changes.
_CHECKSUMS, _DESCRIPTION = "checksums.json", "description.json"


@dataclass(frozen=True)
class GraphFolder:
    path: Path

    @classmethod
    def of(cls, spec: Spec, build: str, pooled: bool = True) -> Self:
        """`build` names the engine, its version and the processor's instructions, for all of which it is compiled."""
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sarc" / "graphs"
        # A graph of a fixed length knows the limit.
        what = [_VERSION, spec.fingerprint.checkpoint, spec.revision, spec.text and spec.text.limit, spec.precision]
        what += [spec.blocks, spec.tuned, pooled] if spec.blocks else []
        name = f"{spec.tower}-{json_digest([*what, build])[:24]}"
        return cls(Path(os.environ.get("SARC_GRAPHS") or home) / name)

    def description(self) -> Description | None:
        if not self._sound([_DESCRIPTION]):
            return None
        return Description.from_json(json.loads((self.path / _DESCRIPTION).read_bytes()))

    def ensure(self, description: Description, compile_into: Callable[[Path], None]) -> Path:
        """A graph that is missing or damaged is compiled, by one process at a time."""
        if self._sound():
            return self.path
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            if not self._sound():
                self._write(description, compile_into)
        return self.path

    def _write(self, description: Description, compile_into: Callable[[Path], None]) -> None:
        scratch = self.path.with_suffix(".tmp")
        for old in (scratch, self.path):
            shutil.rmtree(old, ignore_errors=True)
        try:
            scratch.mkdir()
            (scratch / _DESCRIPTION).write_text(json.dumps(asdict(description)))
            compile_into(scratch)
            (scratch / _CHECKSUMS).write_text(json.dumps({path.name: file_digest(path) for path in scratch.iterdir()}))
            scratch.rename(self.path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _sound(self, names: list[str] | None = None) -> bool:
        """A changed weight would give wrong features without an error, so every byte is checked."""
        with suppress(OSError, ValueError, KeyError):
            checksums = json.loads((self.path / _CHECKSUMS).read_bytes())
            return all(file_digest(self.path / name) == checksums[name] for name in names or checksums)
        return False
