"""What `extract` is asked for, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sarcasm_pipeline.core.posts import Dataset
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.memory import Table
from sarcasm_pipeline.data.tables import UNNAMED
from sarcasm_pipeline.encoders.engines.choice import Compute
from sarcasm_pipeline.workers.executor import Executor


@dataclass(frozen=True)
class Request:
    encoders: Sequence[str]
    data: Path | Table = Path("data")
    name: str = UNNAMED  # Of the dataset, if `data` is a table in memory
    dataset: str | None = None
    cache_dir: Path = Path("cache")
    image_dir: Path | None = None
    image_source: str = "pixels"  # The name of a view, or "none"
    skip_bad_images: bool = False
    limit: int | None = None
    tokens: bool = False
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    compute: Compute = field(default_factory=Compute)
    cue_free: bool = False
    ocr: Path | None = None
    read_pictures: bool = False
    tune_blocks: int = 0
    executor: Executor = field(default_factory=Executor)

    def index(self, dataset: Dataset) -> Path:
        return self.cache_dir / f"{dataset.name}.h5"


@dataclass(frozen=True)
class Extracted:
    caches: list[Path]
    encoded: int
    reused: int
    skipped: int
    truncated: int  # Of the texts that were encoded
    mostly_unknown: int  # Of the same
    unlabelled: int
