import pytest

from sarcasm_pipeline.core.progress import collected_notes


@pytest.fixture
def notes():
    with collected_notes() as collected:
        yield collected
