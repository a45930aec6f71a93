"""A run on Hugging Face's hub. What is on disk is used without asking the network."""

from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import RemoteEntryNotFoundError

from sarcasm_pipeline.core.errors import DamagedError, InputError
from sarcasm_pipeline.core.hub import downloading, revision_on_disk
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.runs.folder import Run

# But for its tuned weights, nothing else is fetched, whatever the repository holds.
_NEEDED = ("run.json", "model.safetensors")
_FILES = (*_NEEDED, "seen.safetensors", "history.json", "README.md")


def download_run(source: str) -> Path:
    revision = revision_on_disk(source)
    # For a file that the repository is known to lack, the hub's cache gives neither a path nor None.
    kept = {name: revision and hub.try_to_load_from_cache(source, name, revision=revision) for name in _FILES}
    if all(kept.values()) and all(isinstance(kept[name], str) for name in _NEEDED):
        folder = _checked(source, str(kept["run.json"]))
        if all(path.is_file() for path in Run(folder).tuning_paths().values()):
            return folder
    note(f"There is no folder {source}, so that run is looked for on Hugging Face.")
    with downloading(source, "or name a run's folder"):
        revision = str(hub.resolve_revision(source).resolved)
        try:
            folder = _checked(source, hub.hf_hub_download(source, "run.json", revision=revision))
            for name in ("model.safetensors", *(path.name for path in Run(folder).tuning_paths().values())):
                hub.hf_hub_download(source, name, revision=revision)
        except RemoteEntryNotFoundError as error:
            raise _no_run(source, f"it lacks {' or '.join(_NEEDED)}, or its tuned weights") from error
        for name in _FILES[len(_NEEDED) :]:
            with suppress(RemoteEntryNotFoundError):
                hub.hf_hub_download(source, name, revision=revision)
    return folder


def _checked(source: str, record: str) -> Path:
    run = Run(Path(record).parent)
    try:
        run.record()
    except (InputError, DamagedError) as error:
        if b'"sarc-run"' in Path(record).read_bytes():  # Damaged, or from a later release
            raise
        raise _no_run(source, "its run.json is another program's") from error
    return run.path


def _no_run(source: str, reason: str) -> InputError:
    return InputError(f"{source} on Hugging Face is not a sarc run: {reason}. Name one that `sarc pack` wrote.")
