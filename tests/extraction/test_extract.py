import errno
import shutil
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

from sarcasm_pipeline import Detector
from sarcasm_pipeline.core.posts import Dataset
from sarcasm_pipeline.encoders import engine
from sarcasm_pipeline.encoders.encoder import Encoder
from sarcasm_pipeline.extraction import extract, jobs
from sarcasm_pipeline.runs.predictions import read_predictions
from sarcasm_pipeline.store import index
from sarcasm_pipeline.store.index import Cache, read_cache, write_cache
from tests import tiny
from tests.support import (
    QUICK,
    ROOT,
    encoded,
    features,
    make_posts,
    noise,
    refusal,
    sarc,
    sarc_json,
    write_benchmarks,
    write_csv,
)

CACHE = Path("cache/posts.h5")


def run(encoder, *flags):
    done = sarc_json("extract", "--encoder", encoder, "--data", "posts.csv", *flags)
    return done["encoded"], done["reused"]


@pytest.fixture
def forbid_models(monkeypatch):
    def forbid():
        monkeypatch.setattr(Encoder, "engine", property(lambda encoder: pytest.fail("A model was loaded.")))

    return forbid


def test_a_second_extract_encodes_nothing_and_loads_no_model(posts, clip, forbid_models):
    assert run(clip) == (48, 0)
    first = features(CACHE)
    forbid_models()
    assert run(clip) == (0, 48)
    np.testing.assert_equal(features(CACHE), first)


def test_each_distinct_text_and_picture_is_encoded_once(rows, clip):
    rows[1]["text"] = f" {rows[0]['text'].replace(' ', '  ')}\n"
    shutil.copy("2.jpg", "3.jpg")
    write_csv(Path("posts.csv"), rows)
    assert run(clip) == (46, 0)
    cached = features(CACHE)
    assert np.array_equal(*cached["clip:text"][:2]) and np.array_equal(*cached["clip:pixels"][2:4])
    assert read_cache(CACHE).dataset.posts[1].text == rows[1]["text"]


def test_both_benchmarks_share_their_pictures(tmp_path, clip):
    write_benchmarks(tmp_path / "data", count=4)
    done = sarc_json("extract", "--encoder", clip)
    assert (done["caches"], done["encoded"]) == (["cache/mmsd.h5", "cache/mmsd2.h5"], 12 + 2 * 12)


def test_changed_posts_rebuild_every_stream_and_encode_only_what_is_new(rows, posts, bert, resnet):
    assert (run(bert), run(resnet)) == ((24, 0), (24, 0))
    before = features(CACHE)
    noise(99).save("23.jpg")
    write_csv(posts, [{**rows[0], "text": "a new view"}, *rows[:1:-1]])
    assert run(bert) == (2, 22)
    after = features(CACHE)
    assert list(after) == ["bert:text", "resnet:pixels"]
    assert np.array_equal(after["bert:text"][1:], before["bert:text"][:1:-1])
    assert np.array_equal(after["resnet:pixels"][2:], before["resnet:pixels"][22:1:-1])
    assert not np.array_equal(after["resnet:pixels"][1], before["resnet:pixels"][23])


def test_a_model_folder_is_known_by_its_files(posts, bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "first")
    assert run(folder) == (24, 0)
    assert run(folder.rename(tmp_path / "moved")) == (0, 24)
    assert run(tiny.text_model(tmp_path / "moved", seed=1)) == (24, 0)
    assert list(features(CACHE)) == ["first:text"]
    assert run(tiny.text_model(tmp_path / "other" / "first", seed=2)) == (24, 0)
    assert len(features(CACHE)) == 2


def test_a_complete_stream_of_another_precision_is_kept(posts, bert, monkeypatch, forbid_models):
    with monkeypatch.context() as patch:
        patch.setattr(engine, "default_precision", lambda device: "fp16")
        run(bert, "--engine", "torch")
    forbid_models()
    assert run(bert) == (0, 24)
    assert [stream.fingerprint.precision for stream in read_cache(CACHE).streams] == ["fp16"]


def test_extract_repairs_damaged_shards_and_indexes(posts, bert, monkeypatch):
    monkeypatch.setattr(jobs, "TEXTS_PER_SHARD", 6)
    run(bert)
    before = features(CACHE)["bert:text"]
    first, second, *_ = Path("cache/shards").rglob("*.h5")
    first.unlink()
    second.write_bytes(second.read_bytes()[:-1])
    assert "sarc extract" in refusal("info", CACHE, status=1)
    assert run(bert) == (12, 12)
    CACHE.write_bytes(CACHE.read_bytes()[:500])
    assert run(bert) == (0, 24)
    np.testing.assert_allclose(features(CACHE)["bert:text"], before, atol=2e-3)


def test_bad_pictures_are_all_listed_before_a_model_loads(posts, clip, forbid_models):
    Path("0.jpg").unlink()
    Path("5.jpg").write_text("<html>")
    Path("6.jpg").write_bytes(Path("6.jpg").read_bytes()[:-60])
    forbid_models()
    message = refusal("extract", "--encoder", clip, "--data", posts)
    assert all(part in message for part in ("3 of the 24", "post p0", "post p5", "post p6", "--skip-bad-images"))
    assert not CACHE.exists()


def test_a_long_list_of_bad_pictures_goes_to_a_file(posts, clip):
    Path("empty").mkdir()
    message = refusal("extract", "--encoder", clip, "--data", posts, "--image-dir", "empty", "--skip-bad-images")
    assert "--image-source tags" in message
    assert len(Path("cache/posts.bad-pictures.txt").read_text().splitlines()) == 24


def test_a_picture_that_changes_while_it_is_encoded_is_skipped_and_nothing_is_lost(posts, clip, monkeypatch):
    def plan_then_damage(*arguments):
        Path("4.jpg").write_text("<html>")
        return jobs.plan_jobs(*arguments)

    monkeypatch.setattr(extract, "plan_jobs", plan_then_damage)
    sound = Path("4.jpg").read_bytes()
    assert "post p4" in refusal("extract", "--encoder", clip, "--data", posts) and not CACHE.exists()
    Path("4.jpg").write_bytes(sound)
    assert run(clip, "--skip-bad-images") == (23, 23)
    assert [post.id for post in read_cache(CACHE).dataset.skipped] == ["p4"]


def test_skipped_posts_are_counted_in_every_result(posts, clip):
    for number in (0, 6, 7):
        Path(f"{number}.jpg").unlink()
    assert sarc_json("extract", "--encoder", clip, "--data", posts, "--skip-bad-images")["skipped"] == 3
    assert sarc_json("info", CACHE)["skipped"] == 3
    assert sarc_json("train", "--head", "linear", "--cache", CACHE, "--epochs", 1, "--out", "run")["skipped"] == 1
    (result,) = sarc_json("eval", "--run", "run", "--cache", CACHE)["results"]
    assert (result["posts"], result["skipped"], result["skipped_in_training"]) == (4, 2, 1)
    assert "2 test posts, and 1 in training" in sarc("eval", "--run", "run", "--cache", CACHE).stdout


def test_tags_stand_in_for_absent_pictures(posts, bert, resnet):
    for path in Path().glob("*.jpg"):
        path.unlink()
    assert run(bert, "--image-source", "tags") == (48, 0)
    assert sarc_json("info", CACHE)["image_source"] == "tags"
    assert "image tags in place of pictures" in sarc("eval", "--cache", CACHE, "--head", "linear", "--epochs", 1).stdout
    assert "only pictures" in refusal("extract", "--encoder", resnet, "--data", posts, "--image-source", "tags")


def test_a_sample_is_marked_and_never_replaces_a_full_cache(posts, bert):
    assert run(bert, "--limit", 4) == (12, 0)
    assert sarc_json("info", CACHE)["sample"]
    assert sarc_json("eval", "--cache", CACHE, "--head", "text-only", "--epochs", 1)["results"][0]["sample"]
    assert run(bert) == (12, 12)
    assert "own --cache-dir" in refusal("extract", "--encoder", bert, "--data", posts, "--limit", 4)
    assert sarc_json("info", CACHE)["posts"] == 24


def test_half_an_emoji_and_a_nul_are_encoded_and_kept(bert):
    Path("posts.jsonl").write_text('{"id": 1, "text": "lovely \\ud83d \\u0000", "label": 1, "split": "test"}')
    sarc("extract", "--encoder", bert, "--data", "posts.jsonl")
    assert read_cache(CACHE).dataset.posts[0].text == "lovely \ud83d \0"


def test_tokens_state_their_disk_space_first_and_store_no_padding(posts, rows, bert, monkeypatch):
    run(bert)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(0, 0, 100))
        assert "Make room" in refusal("extract", "--encoder", bert, "--data", posts, "--tokens", status=1)
    notes = sarc("extract", "--encoder", bert, "--data", posts, "--tokens").stderr
    assert notes.index("Token features will take") < notes.index("Running")
    assert len(features(CACHE)["bert:text:tokens"]) == sum(len(row["text"].split()) + 2 for row in rows)


def test_memory_does_not_grow_with_the_number_of_pictures(tmp_path, resnet):
    def peak(count):
        rows = make_posts(tmp_path, count)
        for number in range(count):
            (tmp_path / f"{number}.jpg").write_bytes(encoded(noise(count + number, (300, 300)), "BMP"))
        write_csv(Path("posts.csv"), rows)
        tracemalloc.start()
        run(resnet)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)  # Imports allocate too.
    assert peak(300) - peak(60) < 0.25 * 240 * 300 * 300 * 3


def test_texts_that_were_cut_are_counted(rows, bert):
    for row, words in zip(rows, (75, 76, 200), strict=False):  # Two more tokens mark the ends.
        row["text"] = "view " * words
    assert sarc_json("extract", "--encoder", bert, "--data", write_csv(Path("posts.csv"), rows))["truncated"] == 2


def test_a_made_split_keeps_copies_together_and_survives_a_new_encoder(rows, bert, resnet):
    for number in range(12):
        shutil.copy(f"{number}.jpg", f"{number + 12}.jpg")
    write_csv(Path("posts.csv"), [{key: row[key] for key in ("text", "image", "label")} for row in rows])
    run(bert)
    splits = [post.split for post in read_cache(CACHE).dataset.posts]
    assert splits[:12] == splits[12:] and set(splits) == {"train", "valid", "test"}
    run(resnet)
    assert [post.split for post in read_cache(CACHE).dataset.posts] == splits


def test_corrected_labels_move_no_post_between_splits(rows, bert):
    def splits(flipped):
        write_csv(
            Path("posts.csv"), [{"text": r["text"], "label": r["label"] ^ (n < flipped)} for n, r in enumerate(rows)]
        )
        run(bert)
        return [post.split for post in read_cache(CACHE).dataset.posts]

    assert splits(0) == splits(9)


def test_files_that_a_notebook_holds_open_are_not_taken_for_damaged(posts, bert, resnet):
    run(bert)
    with h5py.File(CACHE), h5py.File(next(Path("cache/shards").rglob("*.h5"))):
        assert run(resnet) == (24, 0) and list(features(CACHE)) == ["bert:text", "resnet:pixels"]


def test_an_index_that_cannot_be_opened_is_left_as_it_is(posts, bert, resnet, monkeypatch):
    def exhausted(path):
        raise OSError(errno.EMFILE, "Too many open files")

    run(bert)
    before = CACHE.read_bytes()
    monkeypatch.setattr(index, "open_hdf5", exhausted)
    assert "Too many open files" in refusal("extract", "--encoder", resnet, "--data", posts, status=1)
    assert CACHE.read_bytes() == before


def dressed(text):
    return f"RT @ann: <b>{text}</b> https://t.co/x"


def test_a_new_cache_of_own_posts_cleans_texts_and_so_does_its_run(rows, bert):
    for row in rows:
        row["context"] = "awful day"
    plain = rows[0]["text"]
    rows[1] |= {"text": dressed(plain), "context": dressed("awful day")}
    write_csv(Path("posts.csv"), rows)
    assert run(bert) == (23 + 1, 0)
    cache, cached = read_cache(CACHE), features(CACHE)
    assert (cache.convention, cache.dataset.posts[1].text) == ("clean", dressed(plain))
    assert np.array_equal(*cached["bert:text"][:2]) and np.array_equal(*cached["bert:context"][:2])
    trained = sarc_json("train", "--head", "text-only", "--cache", CACHE, "--set", "calibrate=false", *QUICK)["run"]
    same, repost, other = Detector.from_pretrained(trained).predict_proba([plain, dressed(plain), rows[2]["text"]])
    assert same == pytest.approx(repost, abs=1e-6) and same != pytest.approx(other, abs=1e-6)


def test_the_benchmarks_and_earlier_caches_are_not_cleaned(tmp_path, bert):
    write_benchmarks(tmp_path / "data", count=4)
    shutil.unpack_archive(ROOT / "tests" / "stored" / "format-3.zip", "old")
    sarc("extract", "--encoder", bert)
    sarc("extract", "--encoder", bert, "--cache", "old/cache/posts.h5")
    for path in ("cache/mmsd.h5", "cache/mmsd2.h5", "old/cache/posts.h5"):
        cache = read_cache(Path(path))
        rules = [stream.fingerprint.text for stream in cache.streams if stream.encoder == "bert"]
        assert cache.convention == "raw" and rules and not any(one.clean for one in rules)


@pytest.mark.parametrize("trained_on", ["clean", "raw"])
def test_a_run_prepares_another_caches_posts_as_its_own(rows, bert, trained_on):
    write_csv(Path("posts.csv"), [row | {"text": dressed(row["text"])} for row in rows])
    write_cache(Cache(Path("raw/posts.h5"), Dataset("posts", []), {}, convention="raw"))
    run(bert, "--cache-dir", "raw")
    run(bert, "--cache-dir", "clean")
    assert not np.allclose(*(features(f"{folder}/posts.h5")["bert:text"] for folder in ("raw", "clean")))
    trained = sarc_json("train", "--head", "text-only", "--cache", f"{trained_on}/posts.h5", *QUICK)["run"]
    scores = []
    for folder in ("raw", "clean"):
        (result,) = sarc_json("eval", "--run", trained, "--cache", f"{folder}/posts.h5")["results"]
        scores.append(read_predictions(Path(result["runs"][0]["predictions"])).probabilities)
    assert np.ptp(scores[0]) > 1e-3 and scores[0] == pytest.approx(scores[1], abs=1e-5)
