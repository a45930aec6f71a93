"""Name a checkpoint and fingerprint it, without importing transformers or loading weights."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import RepositoryNotFoundError

from sarcasm_pipeline.core.errors import InputError, SarcError, unknown
from sarcasm_pipeline.core.files import file_digest, json_digest
from sarcasm_pipeline.core.streams import LOCAL, PATCH_GRID, THIRDS, TOKEN_STATES, Fingerprint

NAMED = {
    "clip-l14-336": ("openai/clip-vit-large-patch14-336", "clip"),
    "clip-b32": ("openai/clip-vit-base-patch32", "clip"),
    "siglip-b16": ("google/siglip-base-patch16-224", "siglip"),
    "bert-base": ("google-bert/bert-base-uncased", "bert"),
    "resnet50": ("microsoft/resnet-50", "resnet"),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "bert"),
}

_JOINT = {"text": "projected embedding", "image": "projected embedding"}
_TEXT_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "electra", "albert", "modernbert")
CONVOLUTIONAL = ("resnet", "convnext")
# Model type → its towers → how each is pooled.
POOLING = {
    "clip": _JOINT,
    "siglip": _JOINT,
    **{model_type: {"text": THIRDS} for model_type in _TEXT_TYPES},
    **{model_type: {"image": "global average"} for model_type in CONVOLUTIONAL},
    "vit": {"image": "class token"},
    "dinov2": {"image": "class token"},
}
_MODEL_FILES = (".json", ".txt", ".model", ".safetensors", ".bin")


def token_limit(model_type: str) -> int:
    return 64 if model_type == "siglip" else 77


@dataclass(frozen=True)
class Checkpoint:
    name: str
    source: str
    model_type: str
    local: bool

    @property
    def towers(self) -> tuple[str, ...]:
        return tuple(POOLING[self.model_type])

    @cached_property
    def revision(self) -> str:
        return folder_revision(Path(self.source)) if self.local else _hub_revision(self.source)

    def fingerprint(self, tower: str, precision: str, tokens: bool = False) -> Fingerprint:
        # These words are part of every stored key. Change them when the preprocessing changes, and only then.
        if tower == "text":
            preprocessing = f"whitespace collapsed, cut at {token_limit(self.model_type)} tokens"
            pooling = TOKEN_STATES if tokens else POOLING[self.model_type][tower]
        else:
            preprocessing = "upright RGB on white, the checkpoint's PIL processor"
            pooling = PATCH_GRID if tokens else POOLING[self.model_type][tower]
        checkpoint = LOCAL if self.local else self.source
        return Fingerprint(checkpoint, self.revision, tower, preprocessing, pooling, precision)


def find_checkpoint(name: str) -> Checkpoint:
    """The checkpoint behind a short name, a folder or a hub id."""
    if name.lower() in NAMED:
        return Checkpoint(name.lower(), *NAMED[name.lower()], local=False)
    folder = Path(name).expanduser()
    if folder.is_dir():
        folder = folder.resolve()
        return Checkpoint(folder.name, str(folder), _model_type(folder / "config.json", name), local=True)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise unknown("encoder", name, NAMED, "A hub id (owner/model) or an existing model folder works too.")
    revision = _hub_revision(name)
    try:
        config = hub.hf_hub_download(name, "config.json", revision=revision)
    except Exception as error:
        raise download_error(name, error) from error
    return Checkpoint(name, name, _model_type(Path(config), name), local=False)


def folder_revision(folder: Path) -> str:
    files = [path for path in folder.glob("*") if path.suffix in _MODEL_FILES and path.is_file()]
    return json_digest({path.name: file_digest(path) for path in files})


def download_error(source: str, error: Exception) -> SarcError:
    kind = InputError if isinstance(error, RepositoryNotFoundError) else SarcError
    cause = str(error).strip().partition("\n")[0]
    return kind(
        f"Could not get {source} from Hugging Face ({cause}). Check the name and your connection, "
        "give --encoder a folder that holds the model, or choose another encoder."
    )


def _hub_revision(source: str) -> str:
    """The revision on disk if there is one, so that an upstream commit does not void a cache."""
    try:
        return str(hub.resolve_revision(source, local_files_only=True).resolved)
    except Exception:  # The hub's errors share no base class.
        try:
            return str(hub.resolve_revision(source).resolved)
        except Exception as error:
            raise download_error(source, error) from error


def _model_type(config: Path, name: str) -> str:
    try:
        model_type = str(json.loads(config.read_bytes())["model_type"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{name} has no config.json with a model_type. Give a folder written by `save_pretrained`."
        ) from error
    if model_type not in POOLING:
        raise InputError(f"{name} is a {model_type!r} model. Choose one of type: {', '.join(POOLING)}.")
    return model_type
