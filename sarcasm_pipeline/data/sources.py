"""Read what `--data` and `--ocr` point at. The benchmarks are read as their authors publish them."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.errors import InputError, listing
from sarcasm_pipeline.core.files import file_digest, json_digest
from sarcasm_pipeline.core.posts import SPLITS, Dataset, Picture, Post, clean_text
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import quoted
from sarcasm_pipeline.data.columns import ReadingOptions, listed, plain_name
from sarcasm_pipeline.data.memory import IN_MEMORY, Table
from sarcasm_pipeline.data.pictures import PictureFolder
from sarcasm_pipeline.data.records import id_of, text_of, to_posts
from sarcasm_pipeline.data.rows import Row
from sarcasm_pipeline.data.tables import READERS, SUFFIXES, UNNAMED, check_image_dir, read_rows, read_table, table_path
from sarcasm_pipeline.data.text_files import MAX_UNPACKED, checked_size, numbered_lines, read_json, unpacked_name

FETCH_ADVICE = """\
Fetch MMSD and MMSD2.0, with their pictures:
  hf download coderchen01/MMSD2.0 --repo-type dataset --include "mmsd-v[12]/*" --local-dir data/pictures
  git clone https://github.com/headacheboy/data-of-multimodal-sarcasm-detection data/mmsd
  git clone https://github.com/JoeYing1019/MMSD2.0 data/mmsd2
Or give --data a file of your own posts, or try `sarc demo`."""

# Posts, and sarcastic ones, in train, valid and test.
PUBLISHED_COUNTS = {
    "mmsd": [(19816, 8642), (2410, 959), (2409, 959)],
    "mmsd2": [(19816, 9576), (2410, 1042), (2409, 1037)],
}
_PARQUET_FOLDERS = {"mmsd": "mmsd-v1", "mmsd2": "mmsd-v2"}
_PICTURE_FOLDER = "dataset_image"
_SEARCH_DEPTH = 4
_OCR_FORMS = "Give a .txt with an id, a space and the text on each line, or a table with the columns id and ocr."

# MMSD was collected by these words, so the benchmark leaves out every post that still has one.
_GIVEAWAYS = frozenset("sarcasm sarcastic reposting <url> joke humour humor jokes irony ironic exgag".split())  # noqa: SIM905
_MMSD_FILES = {"train": "train.txt", "valid": "valid2.txt", "test": "test2.txt"}


def read_datasets(
    data: Path | Table,
    only: str | None = None,
    image_dir: Path | None = None,
    reading: ReadingOptions | None = None,
    name: str = UNNAMED,
) -> list[Dataset]:
    """The posts of a file, of a table in memory under `name`, or the benchmarks in a folder (`only` one, if named)."""
    if not isinstance(data, Path) or table_path(data):
        source = data if isinstance(data, Path) else IN_MEMORY
        if only:
            raise InputError(f"--dataset picks a benchmark, and {source} holds posts of your own. Leave it out.")
        return [_compared_with_published(read_table(data, reading or ReadingOptions(), image_dir, name), source)]
    check_image_dir(image_dir)
    if not data.exists():
        raise InputError(f"{data} does not exist. " + ("Check the path." if data.suffix else FETCH_ADVICE))
    benchmarks = _Benchmarks(data, image_dir)
    if names := [name for name in PUBLISHED_COUNTS if only in (None, name) and benchmarks.has(name)]:
        return [benchmarks.read(name) for name in names]
    if not only and (tables := sorted(path for path in data.iterdir() if path.suffix.lower() in SUFFIXES)):
        raise InputError(f"{data} holds no benchmark. To read a file in it, name it: --data {tables[0]}")
    raise InputError(f"{data} does not hold {only or 'MMSD or MMSD2.0'}. {FETCH_ADVICE}")


def source_digest(data: Path | Table) -> str | None:
    """It changes when the labels do. None for a table in memory, and for a source that is gone."""
    if path := table_path(data):
        return file_digest(path)
    return _Benchmarks(data, None).digest() if isinstance(data, Path) and data.is_dir() else None


def read_ocr(path: Path, encoding: str) -> dict[str, str]:
    """The words inside each post's picture, by the post's id."""
    if not path.is_file():
        raise InputError(f"--ocr {path} is not a file. {_OCR_FORMS}")
    texts: dict[str, str] = {}
    problems = []
    for row in _ocr_rows(path, encoding):
        try:
            if row.problem:
                raise ValueError(row.problem)
            id, text = id_of(row.cells, 0), clean_text(text_of(row.cells, "ocr"))
            if texts.setdefault(id, text) != text:
                raise ValueError(f"the id {quoted(id)} already has another text; keep one")
        except ValueError as problem:
            problems.append(f"{row.where}: {problem}")
    if problems:
        raise InputError(f"Correct these in {path}:\n{listing(problems)}")
    return texts


def with_ocr(datasets: Sequence[Dataset], texts: Mapping[str, str], path: Path) -> list[Dataset]:
    """The file's texts take the place of those in an `ocr` column."""
    strangers = texts.keys() - {post.id for dataset in datasets for post in dataset.posts}
    if len(strangers) == len(texts):
        raise InputError(f"No id in {path} is a post's. {_OCR_FORMS}")
    if strangers:
        note(f"{len(strangers):,} of the {len(texts):,} ids in {path} are no post's, such as {quoted(min(strangers))}.")
    return [
        replace(dataset, posts=[replace(post, ocr=texts.get(post.id, post.ocr)) for post in dataset.posts])
        for dataset in datasets
    ]


def _ocr_rows(path: Path, encoding: str) -> Iterator[Row]:
    if (suffix := unpacked_name(path).suffix.lower()) == ".txt" or suffix not in READERS:
        checked_size(path, MAX_UNPACKED)
        for number, line in numbered_lines(path, encoding):
            yield Row(f"line {number}", dict(zip(("id", "ocr"), line.split(maxsplit=1), strict=False)))
        return
    header, rows = read_rows(path, ReadingOptions(encoding=encoding))
    named = {"text": "ocr"} if "ocr" in map(plain_name, header) else {}
    try:
        fields = ReadingOptions(named).match(header, ("id", "text"))
        id, text = fields["id"], fields["text"]
    except (InputError, KeyError) as error:
        raise InputError(f"{path} has the columns {listed(header)}. {_OCR_FORMS}") from error
    for row in rows:
        yield Row(row.where, {"id": row.cells.get(id), "ocr": row.cells.get(text)}, row.problem)


class _Benchmarks:
    """The clones, Parquet copies, tags and pictures under one folder. Both benchmarks share the last two."""

    def __init__(self, root: Path, image_dir: Path | None) -> None:
        self._root, self._image_dir = root, image_dir
        named: dict[str, list[Path]] = {}
        for folder in _folders(root.resolve(), _SEARCH_DEPTH):
            named.setdefault(folder.name, []).append(folder)
        # MMSD2.0's `text_json_clean` is the original text with rows missing, so it is read as neither.
        self._clones = {
            "mmsd": [f for f in named.get("text", []) if (f / _MMSD_FILES["valid"]).is_file()],
            "mmsd2": named.get("text_json_final", []),
        }
        self._copies = {name: named.get(folder, []) for name, folder in _PARQUET_FOLDERS.items()}
        self._picture_dirs = [f for f in named.get(_PICTURE_FOLDER, []) if next(f.glob("*.jpg"), None)]
        self._tag_files = [f / "extract_all" for f in named.get("extract", []) if (f / "extract_all").is_file()]

    @cached_property
    def _tags(self) -> dict[str, str]:
        return _read_tags(self._tag_files[0]) if self._tag_files else {}

    def digest(self) -> str | None:
        """The Parquet copies are too large to be read for this."""
        clones, copies = ([f for of in kind.values() for f in of] for kind in (self._clones, self._copies))
        files = (path for f in clones for path in sorted(f.iterdir()) if path.suffix in (".txt", ".json"))
        sizes = [(path.name, path.stat().st_size) for f in copies for path in sorted(f.glob("*.parquet"))]
        return json_digest([*map(file_digest, files), *sizes]) if clones or copies else None

    def has(self, name: str) -> bool:
        return bool(self._clones[name] or self._copies[name])

    def read(self, name: str) -> Dataset:
        """The authors' own files where there are any, and otherwise the Parquet copy."""
        folders = self._clones[name] or self._copies[name]
        if len(folders) > 1:
            raise InputError(f"{name} is both in {folders[0]} and in {folders[1]}. Point --data at one.")
        read_clone = _mmsd_rows if name == "mmsd" else _mmsd2_rows
        rows = read_clone(folders[0]) if self._clones[name] else _parquet_rows(folders[0])
        posts = to_posts(str(folders[0]), rows, PictureFolder(self._root))
        return _compared_with_published(Dataset(name, self._complete(name, posts)), folders[0])

    def _complete(self, name: str, posts: list[Post]) -> list[Post]:
        """Add tags and pictures: from --image-dir, else embedded in Parquet, else from `dataset_image/`."""
        copies = self._copies[name] or [folder for folders in self._copies.values() for folder in folders]
        embedded: dict[str, Picture] = {}
        if copies and not self._image_dir:
            embedded = {post.id: post.pictures[0] for post in posts if post.pictures} or {
                str(row.cells["id"]): row.cells["image"] for row in _parquet_rows(copies[0])
            }
        folder = (self._image_dir or next(iter(self._picture_dirs), self._root / _PICTURE_FOLDER)).resolve()
        return [
            replace(
                post,
                pictures=(embedded.get(post.id) or Picture(f"{folder}{os.sep}{post.id}.jpg"),),
                tags=self._tags.get(post.id, ""),
            )
            for post in posts
        ]


def _compared_with_published(dataset: Dataset, source: Path | str) -> Dataset:
    counts = [(split["posts"], split["sarcastic"]) for split in dataset.counts().values()]
    if counts != (published := PUBLISHED_COUNTS.get(dataset.name, counts)):
        note(
            f"Warning: {dataset.name} in {source} has (posts, sarcastic) {counts} in train, valid and test, "
            f"not the published {published}. Its results will not be comparable."
        )
    return dataset


def _folders(root: Path, depth: int) -> Iterator[Path]:
    yield root
    if depth and root.name != _PICTURE_FOLDER and os.access(root, os.R_OK):
        with os.scandir(root) as entries:
            names = sorted(entry.name for entry in entries if entry.is_dir() and entry.name[0] != ".")
        for name in names:
            yield from _folders(root / name, depth - 1)


def _mmsd_rows(folder: Path) -> Iterator[Row]:
    """MMSD's `text/` folder: a list a line, of the id, the text and labels, of which the last counts."""
    for split, name in _MMSD_FILES.items():
        for number, (id, text, *labels) in _lists(_present(folder / name), shortest=3):
            if _GIVEAWAYS.isdisjoint(str(text).split()):
                yield Row(f"{name}, line {number}", {"id": id, "text": text, "label": labels[-1], "split": split})


def _mmsd2_rows(folder: Path) -> Iterator[Row]:
    """MMSD2.0's `text_json_final/` folder."""
    for split in SPLITS:
        path = _present(folder / f"{split}.json")
        entries = read_json(path)
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InputError(f"{path} is not a list of posts. Fetch MMSD2.0 again.")
        for number, entry in enumerate(entries, 1):
            yield Row(f"{path.name}, post {number}", {**entry, "id": entry.get("image_id"), "split": split})


def _parquet_rows(folder: Path) -> Iterator[Row]:
    """One configuration of the Hugging Face copy, whose rows embed the pictures."""
    from sarcasm_pipeline.data.parquet import read_columns  # Importing pyarrow is slow.

    for split in ("train", "validation", "test"):
        paths = sorted(folder.glob(f"{split}-*.parquet"))
        stated = re.search(r"-of-(\d+)", paths[0].name) if paths else None
        if not paths or (stated and int(stated[1]) != len(paths)):
            raise InputError(f"{folder} does not have all of its {split}-*.parquet files. Download it again.")
        for path in paths:
            place = str(path.resolve())
            for row, cells in enumerate(read_columns(path, ("id", "text", "label"))):
                yield Row(f"{path.name}, row {row + 1}", {**cells, "split": split, "image": Picture(place, row)})


def _read_tags(path: Path) -> dict[str, str]:
    """MMSD's `extract/extract_all`: the words that a model predicted from each post's picture."""
    return {str(id): " ".join(map(str, words)) for _, (id, *words) in _lists(path, shortest=2)}


def _lists(path: Path, shortest: int) -> Iterator[tuple[int, list[Any]]]:
    for number, line in numbered_lines(path):
        try:
            values = ast.literal_eval(line.strip())
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            values = None
        if not isinstance(values, list) or len(values) < shortest:
            raise InputError(f"{path}, line {number}: not a list as MMSD publishes it. Fetch MMSD again.")
        yield number, values


def _present(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path} is missing. Fetch the benchmark again.")
    return path
