"""Parquet files as Hugging Face writes them, with pictures in a struct of `bytes` and `path`."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sarcasm_pipeline.core.errors import InputError


def read_columns(path: Path, names: Sequence[str]) -> list[dict[str, Any]]:
    try:
        with pq.ParquetFile(path) as file:
            if missing := [name for name in names if name not in file.schema_arrow.names]:
                raise InputError(f"{path} has no column {missing[0]!r}. Download the dataset again.")
            return file.read(columns=list(names)).to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({error}). Download it again.") from error


def embedded_pictures(path: Path, rows: Sequence[int]) -> Iterator[tuple[int, bytes | None]]:
    """The pictures of the ascending `rows`. Only a few are in memory at a time."""
    wanted = set(rows)
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        end = 0
        for group in range(file.num_row_groups):
            row, end = end, end + file.metadata.row_group(group).num_rows
            if bisect_left(rows, row) == bisect_left(rows, end):
                continue
            for batch in file.iter_batches(32, row_groups=[group], columns=["image"], use_threads=False):
                for cell in batch["image"]:
                    if row in wanted:
                        yield row, (cell.as_py() or {}).get("bytes")
                    row += 1
