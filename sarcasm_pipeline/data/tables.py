"""A user's own file of posts, in any of the forms that people have them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Dataset
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.data.columns import ReadingOptions, plain_name
from sarcasm_pipeline.data.delimited import read_delimited
from sarcasm_pipeline.data.json_files import read_json_lines, read_json_list
from sarcasm_pipeline.data.records import to_posts
from sarcasm_pipeline.data.rows import Row, Rows


def _read_spreadsheet(path: Path, reading: ReadingOptions) -> Rows:
    from sarcasm_pipeline.data.spreadsheet import read_spreadsheet  # Importing openpyxl is slow.

    return read_spreadsheet(path, reading)


def _read_parquet(path: Path, reading: ReadingOptions) -> Rows:
    from sarcasm_pipeline.data.parquet import read_parquet  # So is pyarrow.

    return read_parquet(path, reading)


READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
    **dict.fromkeys((".xlsx", ".xlsm"), _read_spreadsheet),
    ".json": read_json_list,
    ".parquet": _read_parquet,
}
_IN_A_FOLDER = ("metadata.jsonl", "metadata.csv", "metadata.parquet")


@dataclass(frozen=True)
class PostFile:
    path: Path
    header: list[str]
    fields: dict[str, str]  # Field → its column
    rows: Iterator[Row]
    image_dir: Path  # Where picture paths count from

    def by_field(self, row: Row) -> Row:
        return Row(row.where, {name: row.cells.get(column) for name, column in self.fields.items()}, row.problem)


def table_path(data: Path) -> Path | None:
    """`data` if it is a file, or the metadata file of a folder of pictures."""
    return next((path for path in [data, *(data / name for name in _IN_A_FOLDER)] if path.is_file()), None)


def check_image_dir(image_dir: Path | None) -> None:
    if image_dir and not image_dir.is_dir():
        raise InputError(f"--image-dir {image_dir} is not a folder. Check the path.")


def open_table(data: Path, reading: ReadingOptions, image_dir: Path | None = None) -> PostFile:
    check_image_dir(image_dir)
    if (path := table_path(data)) is None:
        raise InputError(f"{data} is neither a file nor a folder with {_IN_A_FOLDER[0]}. Check the path.")
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise InputError(f"sarc does not read {path.name}. Save the posts as one of: {', '.join(READERS)}.")
    header, rows = reader(path, reading)
    try:
        fields = reading.match(header)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if others := [f"the {name} from {column!r}" for name, column in fields.items() if plain_name(column) != name]:
        note(f"Reading {', '.join(others)}. --column FIELD=NAME changes that.")
    unused = [column for column in header if column not in fields.values()]
    for name in ("text", "image"):
        if unused and name not in fields and name not in reading.columns and "image_tags" not in fields:
            note(f"{path} has no {name} column. If it is one of {unused}, name it with --column {name}=NAME.")
    return PostFile(path, header, fields, rows, (image_dir or path.parent).resolve())


def read_table(data: Path, reading: ReadingOptions, image_dir: Path | None = None) -> Dataset:
    """Labelled posts. Their split is empty if the file gives none."""
    file = open_table(data, reading, image_dir)
    if "label" not in file.fields:
        raise InputError(
            f"{file.path} has no label column; there are: {', '.join(map(repr, file.header))}. "
            "Name it with --column label=NAME. To score posts without labels, use `sarc predict`."
        )
    name = data.resolve().name if data.is_dir() else data.stem
    return Dataset(name, to_posts(file.path, map(file.by_field, file.rows), file.image_dir))
