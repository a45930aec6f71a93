from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from sarcasm_pipeline import InputError
from sarcasm_pipeline.core.posts import NO_LABEL, Picture
from sarcasm_pipeline.data.memory import is_table
from sarcasm_pipeline.data.pictures import decode_picture
from sarcasm_pipeline.data.sources import read_datasets
from tests.data.reading import parts
from tests.support import noise

ROWS = [
    {"id": 860251483069140993, "text": "a", "label": 1, "context": ["old", "near"]},
    {"id": 2, "text": None, "label": None, "context": []},
]


class HuggingFaceDataset:
    """The part of `datasets.Dataset` that sarc uses."""

    def __init__(self, rows):
        self._table = pa.Table.from_pylist(rows)
        self.column_names = self._table.column_names

    def with_format(self, form):
        assert form == "arrow"
        return self

    def iter(self, batch_size):
        return (self._table.slice(row, batch_size) for row in range(0, len(self._table), batch_size))


def frame():
    return pytest.importorskip("pandas").DataFrame(ROWS)


TABLES = {
    "dicts": lambda: ROWS,
    "NumPy values": lambda: [ROWS[0] | {"label": np.True_, "context": np.array(["old", "near"])}, ROWS[1]],
    "columns": lambda: {name: [row[name] for row in ROWS] for name in ROWS[0]},
    "Arrow": lambda: pa.Table.from_pylist(ROWS),
    "Hugging Face": lambda: HuggingFaceDataset(ROWS),
    "DataFrame": frame,
    "nullable and indexed": lambda: frame().convert_dtypes().set_index("id"),
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_gives_the_same_posts(kind):
    (dataset,) = read_datasets(table := TABLES[kind]())
    assert is_table(table) and dataset.name == "posts"
    expected = [("860251483069140993", "a", 1, "near\nold"), ("2", "", NO_LABEL, "")]
    assert parts(dataset.posts, "id", "text", "label", "context") == expected


def test_texts_and_paths_are_no_table():
    assert not any(map(is_table, ["a.csv", Path("a.csv"), ["a", None], [], None, np.array(["a"]), b"bytes"]))


def test_a_table_for_each_split():
    splits = {name: HuggingFaceDataset([{"text": name, "label": 1}]) for name in ("train", "validation")}
    (dataset,) = read_datasets(splits, name="mine")
    assert (dataset.name, parts(dataset.posts, "id", "split")) == ("mine", [("1", "train"), ("2", "valid")])


def test_pictures_in_memory():
    (dataset,) = read_datasets([{"image": [noise(0), b"bytes", Path("a.jpg"), {"bytes": None, "path": "b.jpg"}]}])
    image, *others = dataset.posts[0].pictures
    assert decode_picture(image.data).tobytes() == noise(0).tobytes()
    files = [Picture(str(Path(name).resolve())) for name in ("a.jpg", "b.jpg")]
    assert others == [Picture("the table, row 1, picture 2", data=b"bytes"), *files]


@pytest.mark.parametrize(
    ("table", "name", "message"),
    [
        ([{"text": "a"}, "b"], "posts", "row 2: write one post"),
        ([{"text": object()}], "posts", "row 1: the text is not a single text"),
        ({"text": "one post"}, "posts", "Put one post in a list"),
        (5, "posts", "does not read posts from a int"),
        (ROWS, "../up", "cannot be a file's"),
    ],
)
def test_what_is_no_table_of_posts_is_refused(table, name, message):
    with pytest.raises(InputError, match=message):
        read_datasets(table, name=name)
