"""Heads by name, and a user's own from a file."""

import hashlib
import sys
import types
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.abc import SourceLoader
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.heads import baselines
from sarcasm_pipeline.heads.base import Head
from sarcasm_pipeline.heads.clash import Clash
from sarcasm_pipeline.heads.mmmoe import MMMoE
from sarcasm_pipeline.heads.rclmufn import RCLMuFN
from sarcasm_pipeline.runs.folder import Run

HEADS: dict[str, type[Head]] = {
    "mmmoe": MMMoE,
    "rclmufn": RCLMuFN,
    "linear": baselines.Linear,
    "text-only": baselines.TextOnly,
    "image-only": baselines.ImageOnly,
    "concat-mlp": baselines.ConcatMLP,
    "late-fusion": baselines.LateFusion,
    "textcnn": baselines.TextCNN,
    "bilstm": baselines.BiLSTM,
    "multiview-clip": baselines.MultiViewCLIP,
}
ROLES = ("text", "image", "aux_text", "aux_image")


@dataclass(frozen=True)
class HeadKind:
    name: str  # For a user's head `file.py:Class`, without the folder.
    type: type[Head]
    code: str | None = None  # The SHA-256 of a user's file, so that an edited head is trained again.
    file: Path | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker in another process loads a user's file again, and refuses one that has changed."""
        return (_for_worker, (self.name, self.code, self.file)) if self.file else (HeadKind, (self.name, self.type))


CLASH = HeadKind("clash", Clash)  # Only the ready model's scene run has it.


@dataclass(frozen=True)
class _Loader(SourceLoader):
    """Imports the very bytes that were hashed. The usual loader may take older ones from its cache."""

    path: Path
    source: bytes

    def get_filename(self, fullname: str) -> str:
        return str(self.path)

    def get_data(self, path: str) -> bytes:
        return self.source


def find_head(name: str) -> HeadKind:
    """The head that the user has named. This runs a user's file, so never call it with a stored name."""
    file, _, class_name = name.rpartition(":")
    if file.endswith(".py"):
        return _from_file(Path(file), class_name)
    letters = "".join(filter(str.isalnum, name.lower()))
    for known, head in HEADS.items():
        if letters == known.replace("-", ""):
            return HeadKind(known, head)
    raise unknown("head", name, HEADS, "Name a head of your own as my_file.py:MyHead.")


def stored_head(name: str, code: str | None, named: HeadKind | None = None) -> HeadKind:
    """The head that a run names. A user's file is run only if the user has `named` it again."""
    if named is None:
        if name == CLASH.name:
            return CLASH
        if name in HEADS:
            return HeadKind(name, HEADS[name])
        if code is None:
            raise InputError(f"This release has no head {name!r}. Upgrade sarc.")
        raise InputError(
            f"The run's head comes from a Python file, which sarc runs only when you name it. "
            f"If you trust it, add --head {name} (with the path to that file)."
        )
    if named.code != code or named.name.rpartition(":")[2] != name.rpartition(":")[2]:
        changed = ", in a file that has changed since" if named.name == name else f", not {named.name}"
        raise InputError(f"The run's head is {name}{changed}. Name the head as it was, or train again.")
    return named


def named_heads(runs: Sequence[Run], head: str | None) -> list[HeadKind | None]:
    """`head`, the file of a user's head, for those of `runs` that need it."""
    own = [bool(run.record().head_code) for run in runs]
    named = find_head(head) if head else None
    # If none does, all get it, so that naming another head than the run's is refused.
    return [named if needed or not any(own) else None for needed in own]


def _for_worker(name: str, code: str | None, file: Path) -> HeadKind:
    return stored_head(name, code, _from_file(file, name.rpartition(":")[2]))


def _from_file(path: Path, class_name: str) -> HeadKind:
    if not path.is_file():
        raise InputError(f"The head's file {path} does not exist. Check the path.")
    source = path.read_bytes()
    code = hashlib.sha256(source).hexdigest()
    module = types.ModuleType(f"_sarc_head_{code[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    try:
        _Loader(path, source).exec_module(module)
    except Exception as error:
        raise InputError(f"{path} fails to load: {type(error).__name__}: {error}") from error
    found = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Head) and value is not Head
    }
    if not found:
        raise InputError(f"{path} defines no head. Derive {class_name} from sarcasm_pipeline.Head.")
    if class_name not in found:
        raise unknown(f"head in {path}:", class_name, found)
    if isinstance(found[class_name].roles, str) or isinstance(found[class_name].reads, str):
        raise InputError(f'In {class_name}, roles and reads must be tuples. One name needs a comma: ("text",).')
    for role in found[class_name].roles:
        if role not in ROLES:
            raise unknown(f"role in {class_name}:", role, ROLES)
    return HeadKind(f"{path.name}:{class_name}", found[class_name], code, path.resolve())
