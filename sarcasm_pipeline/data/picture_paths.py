"""Find the file that a table's cell names. A faulty name raises ValueError with the fix."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from sarcasm_pipeline.core.wording import quoted

LONGEST_PATH = 4096

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif")
_DRIVE = re.compile(r"[A-Za-z]:/")
_ADDRESS = re.compile(r"[A-Za-z][\w+.-]+://")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts it before an uploaded file's name.


class PictureFolder:
    """The folder from which picture paths count. One that the user has named is also `searched` by file name."""

    def __init__(self, root: Path, searched: bool = False) -> None:
        self.root, self._searched = root, searched
        self._found_for: dict[str, str] = {}

    def holds(self, name: str) -> bool:
        return len(name) <= LONGEST_PATH and self._at(name.strip().replace("\\", "/")) is not None

    def find(self, name: str) -> str:
        """The file's path. Where there is no such file, the path at which it is missing."""
        if len(name) > LONGEST_PATH:
            raise ValueError(f"the image {quoted(name)} is neither a path nor a picture in base64; give one")
        name = name.strip().replace("\\", "/")
        if found := self._at(name):
            return found
        elsewhere = name.startswith("/") or _DRIVE.match(name) or _ADDRESS.match(name)
        if self._searched and elsewhere and (found := self._by_file_name(name)):
            return found
        if _ADDRESS.match(name):
            raise ValueError(
                "the image is a web address, which sarc does not fetch; download it, and name its folder with "
                "--image-dir"
            )
        return os.path.normpath(self.root / name)

    def _at(self, name: str) -> str | None:
        """A name without a suffix, such as an id, finds the file that has one."""
        if name.lower().startswith("file://"):
            name = re.sub(r"^/(?=[A-Za-z]:/)", "", unquote(name[len("file://") :]))
        candidates = [os.path.normpath(self.root / name)]
        if not Path(name).suffix:
            candidates += [candidates[0] + suffix for suffix in _SUFFIXES]
        if _DRIVE.match(name):  # Written on another machine: look for the file itself.
            candidates.append(str(self.root / Path(name).name))
        return next(filter(os.path.isfile, candidates), None)

    def _by_file_name(self, name: str) -> str | None:
        """For a path of another machine or of a tool's own server, such as `/data/local-files/?d=cats/1.jpg`."""
        served = re.search(r"[?&]d=([^&]+)", name)
        path = unquote(served[1] if served else name.partition("?")[0])
        last = path.rpartition("/")[2]
        spellings = (name.rpartition("/")[2], last, _UPLOAD_PREFIX.sub("", last))
        if not (files := next(filter(None, map(self._files.get, spellings)), None)):
            return None
        # Among files of one name, the folders at the path's end can still single one out.
        whole = [file for file in files if f"/{path}".endswith(f"/{Path(file).relative_to(self.root).as_posix()}")]
        if len(files) > 1 and (len(whole) != 1 or Path(whole[0]).parent == self.root):
            raise ValueError(
                f"the image {quoted(last)} is {len(files)} times in --image-dir; name a folder that has it once"
            )
        [file] = files if len(files) == 1 else whole
        if (other := self._found_for.setdefault(file, path)) != path:
            raise ValueError(
                f"the images {quoted(other)} and {quoted(path)} would be the same file in --image-dir; "
                "give each its path from that folder"
            )
        return file

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for folder, _, names in os.walk(self.root):
            for name in names:
                files[name].append(f"{folder.rstrip(os.sep)}{os.sep}{name}")
        return files
