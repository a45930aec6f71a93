import pytest

from benchmarks.alignment import own_picture_share
from sarcasm_pipeline.data.sources import read_datasets
from tests.support import BENCHMARKS, needs_benchmarks, sarc, write_csv


@needs_benchmarks
@pytest.mark.pretrained
def test_siglip_puts_a_real_posts_text_nearest_its_own_picture(tmp_path):
    (mmsd2,) = read_datasets(BENCHMARKS, "mmsd2", BENCHMARKS / "pictures")
    have = {path.stem for path in (BENCHMARKS / "pictures").glob("*.jpg")}
    rows = [
        {"id": post.id, "text": post.text, "image": post.pictures[0].path, "label": post.label, "split": "test"}
        for post in mmsd2.posts
        if post.id in have
    ]
    sarc("extract", "--encoder", "siglip-b16", "--data", write_csv(tmp_path / "real.csv", rows), "--limit", 16)
    # Misaligned rows would give one half.
    assert own_picture_share(tmp_path / "cache" / "real.h5", "siglip-b16") > 0.75
