"""Uploaded files in a folder of their own, and the pictures among them that a table's cells name."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from fastapi import UploadFile

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.picture_cells import pictures_in
from sarcasm_pipeline.data.picture_paths import PictureFolder


def saved(upload: UploadFile, folder: Path) -> Path:
    """Under its own name, since readers go by the suffix and messages quote it."""
    name = upload.filename or ""
    path = folder / (re.sub(r"[\x00-\x1f:]", "_", _file_name(name)).strip(". ") or "upload")
    try:
        with path.open("xb") as file:
            shutil.copyfileobj(upload.file, file)
    except FileExistsError:
        raise InputError(f"Two of the files are named {quoted(name)}. Rename one, also in the table.") from None
    except OSError as error:
        raise InputError(f"{quoted(name)} cannot be taken in ({error.strerror}).") from error
    return path


class UploadedPictures(PictureFolder):
    """A cell finds an upload by its file name, with or without the suffix. No path that it names is looked at."""

    def __init__(self, folder: Path, uploads: Iterable[UploadFile], cells: Iterable[Any]) -> None:
        super().__init__(folder)
        self._uploads: dict[str, list[Path]] = defaultdict(list)
        for upload in uploads:
            name, path = _file_name(upload.filename or ""), saved(upload, folder)
            for spelling in {name, PurePosixPath(name).stem}:
                self._uploads[spelling].append(path)
        # All cells are seen first: where two folders have a 1.jpg, neither may get the other's picture.
        self._folders: dict[Path, set[PurePosixPath]] = defaultdict(set)
        for cell in cells:
            with suppress(ValueError):
                pictures_in(cell, self, "")

    def holds(self, name: str) -> bool:
        return ";" not in str(_as_path(name).parent) and _file_name(name) in self._uploads

    def find(self, name: str) -> str:
        paths = self._uploads.get(_file_name(name))
        if not paths:
            raise ValueError(
                f"the picture {quoted(name)} was not uploaded, and the server opens no path or address that a cell "
                "names; send it with the table, or leave the pictures out"
            )
        self._folders[paths[0]].add(_as_path(name).parent)
        if len(paths) > 1 or len(self._folders[paths[0]]) > 1:
            raise ValueError(f"several pictures are named {quoted(_file_name(name))}; give each a name of its own")
        return str(paths[0])


def _as_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.strip().replace("\\", "/"))


def _file_name(name: str) -> str:
    return _as_path(name).name
