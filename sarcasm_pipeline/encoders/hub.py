"""Encoders on Hugging Face's hub. What is on disk is used without asking the network."""

from contextlib import AbstractContextManager
from pathlib import Path

import huggingface_hub

from sarcasm_pipeline.core import hub


def revision_of(source: str) -> str:
    """The revision on disk if there is one, so that an upstream commit does not void a cache."""
    if revision := hub.revision_on_disk(source):
        return revision
    with downloading(source):
        return str(huggingface_hub.resolve_revision(source).resolved)


def folder_on_disk(source: str, revision: str) -> Path | None:
    """Where that revision's downloaded files are. It may hold only some of them."""
    config = huggingface_hub.try_to_load_from_cache(source, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def config_file(source: str) -> Path:
    if folder := folder_on_disk(source, revision := revision_of(source)):
        return folder / "config.json"
    with downloading(source):
        return Path(huggingface_hub.hf_hub_download(source, "config.json", revision=revision))


def downloading(source: str) -> AbstractContextManager[None]:
    return hub.downloading(source, "give --encoder a folder that holds the model, or choose another encoder")
