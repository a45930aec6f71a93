"""Find a run: by what a user typed, on Hugging Face's hub, by its recipe, or as the latest that was trained."""

import os
import re
from contextlib import suppress
from difflib import get_close_matches
from itertools import count
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import DamagedError, InputError, SarcError
from sarcasm_pipeline.core.files import read_document, relative_path, write_document
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.record import RunRecord

READY = Path(__file__).resolve().parents[1] / "ready"  # The run that comes with the package
_HUB_ID = re.compile(r"\w[\w-]*/\w([\w.-]{0,94}\w)?", re.ASCII)
# But for its `parts`, nothing else of a run on the hub is fetched, whatever the repository holds.
_NEEDED = ("run.json", "model.safetensors")
_FILES = (*_NEEDED, "seen.safetensors", "history.json", "README.md")
_LATEST_VERSION = 1


def locate_run(typed: str | os.PathLike[str] | None) -> Path:
    """A folder, the word `ready`, or a Hugging Face id, which is downloaded once. None takes `ready`."""
    if typed is None:
        return READY
    name, path = os.fspath(typed).replace(os.sep, "/"), Path(os.path.expanduser(typed))  # noqa: PTH111 (never raises)
    if name == "ready" and not (path / "run.json").is_file():
        return READY
    if path.exists():
        return path
    # A slip in a local path is not told to the hub.
    if _HUB_ID.fullmatch(name) and path.parts[0] != "runs" and not path.parent.is_dir():
        return _download(name)
    beside = [str(record.parent) for folder in (path.parent, Path("runs")) for record in folder.glob("*/run.json")]
    guess = "".join(f" Did you mean {close}?" for close in get_close_matches(str(path), ["ready", *beside], n=1))
    raise InputError(
        f"{path} is not a run: there is no such folder.{guess} Give a folder that `sarc train` printed, "
        "`ready` for the model that comes with sarc, or a Hugging Face id such as owner/name."
    )


def place_run(runs: Path, record: RunRecord) -> Run:
    """A finished run that matches `record` if there is one, under any name, or else its own folder in `runs`."""
    name = f"{record.dataset}-{record.head}-{record.preset}-seed{record.seed}-{record.identity[:8]}"
    name = re.sub(r"[^\w.-]", "_", name)
    places = (Run(runs / (f"{name}-{number}" if number > 1 else name)) for number in count(1))
    own = next(run for run in places if not run.exists() or run.record().identity == record.identity)
    if own.exists():
        return own
    others = [path.parent for path in sorted(runs.glob("*/run.json"))]
    if latest := latest_request(runs):
        others.append(runs / latest["run"])
    return next((run for run in map(Run, others) if _finished_as(run, record)), own)


def remember_request(runs: Path, run: Run, request: dict[str, Any]) -> None:
    """Keep what `sarc train` was asked for, since `sarc eval --protocol` asks for the same."""
    body = {"run": relative_path(run.path.resolve(), runs), **request}
    write_document(runs / "latest.json", "latest", _LATEST_VERSION, body)


def latest_request(runs: Path) -> dict[str, Any] | None:
    path = runs / "latest.json"
    return read_document(path, "latest", _LATEST_VERSION) if path.is_file() else None


def _finished_as(run: Run, wanted: RunRecord) -> bool:
    try:
        record = run.record()
    except SarcError:  # Someone else's trouble: a damaged run, or one from a later release.
        return False
    return record.outcome is not None and record.identity == wanted.identity


def _download(source: str) -> Path:
    """What is on disk is used without asking the network."""
    import huggingface_hub as hub  # It is slow to import.
    from huggingface_hub.errors import RemoteEntryNotFoundError

    from sarcasm_pipeline.core.hub import downloading, revision_on_disk

    revision = revision_on_disk(source)
    # For a file that the repository is known to lack, the hub's cache gives neither a path nor None.
    kept = {name: revision and hub.try_to_load_from_cache(source, name, revision=revision) for name in _FILES}
    if all(kept.values()) and all(isinstance(kept[name], str) for name in _NEEDED):
        folder = _checked(source, str(kept["run.json"]))
        if all((folder / name).is_file() for name in Run(folder).parts()):
            return folder
    note(f"There is no folder {source}, so that run is looked for on Hugging Face.")
    with downloading(source, "or name a run's folder"):
        revision = str(hub.resolve_revision(source).resolved)
        try:
            folder = _checked(source, hub.hf_hub_download(source, "run.json", revision=revision))
            for name in ("model.safetensors", *map(Path.as_posix, Run(folder).parts())):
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
