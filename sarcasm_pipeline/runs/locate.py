"""From what a user typed to a run's folder."""

import os
import re
from difflib import get_close_matches
from pathlib import Path

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.progress import note

READY = Path(__file__).resolve().parents[1] / "ready"  # The run that comes with the package
_HUB_ID = re.compile(r"\w[\w-]*/\w([\w.-]{0,94}\w)?", re.ASCII)


def locate_run(typed: str | os.PathLike[str] | None) -> Path:
    """A folder, the word `ready`, or a Hugging Face id, which is downloaded once. None takes `ready`, and says so."""
    if typed is None:
        note(f"Using the ready model. Its card says what it learnt from and gets wrong: {READY / 'README.md'}")
        return READY
    name, path = os.fspath(typed).replace(os.sep, "/"), Path(os.path.expanduser(typed))  # noqa: PTH111 (never raises)
    if name == "ready" and not (path / "run.json").is_file():
        return READY
    if path.exists():
        return path
    # A slip in a local path is not told to the hub.
    if _HUB_ID.fullmatch(name) and path.parts[0] != "runs" and not path.parent.is_dir():
        from sarcasm_pipeline.runs.hub import download_run  # Importing the hub's library is slow.

        return download_run(name)
    beside = [str(record.parent) for folder in (path.parent, Path("runs")) for record in folder.glob("*/run.json")]
    guess = "".join(f" Did you mean {close}?" for close in get_close_matches(str(path), ["ready", *beside], n=1))
    raise InputError(
        f"{path} is not a run: there is no such folder.{guess} Give a folder that `sarc train` printed, "
        "`ready` for the model that comes with sarc, or a Hugging Face id such as owner/name."
    )
