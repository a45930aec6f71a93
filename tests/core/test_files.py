import pytest

from sarcasm_pipeline.core.errors import DamagedError, InputError
from sarcasm_pipeline.core.files import atomic, read_document, write_document
from sarcasm_pipeline.core.threads import map_ahead


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic(path) as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]


def test_documents_carry_their_kind_and_version(tmp_path):
    path = tmp_path / "run.json"
    write_document(path, "run", 2, {"a": 1})
    assert read_document(path, "run", 2) == {"a": 1}
    with pytest.raises(InputError, match="Upgrade sarc"):
        read_document(path, "run", 1)
    with pytest.raises(InputError, match="not a sarc results"):
        read_document(path, "results", 2)
    path.write_text("{")
    with pytest.raises(DamagedError):
        read_document(path, "run", 2)


def test_workers_keep_the_order_and_stay_a_bounded_way_ahead():
    taken = []
    results = map_ahead(lambda n: n * n, (taken.append(n) or n for n in range(50)), ahead=4)
    for number, result in enumerate(results):
        assert result == number**2 and len(taken) <= number + 5
    assert len(taken) == 50
