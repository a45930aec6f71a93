"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import transformers as tf
from PIL import Image

from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.encoders.families import FAMILIES
from sarcasm_pipeline.extraction import extract
from sarcasm_pipeline.heads.mmmoe import MMMoE
from tests import tiny
from tests.support import ROOT, code_blocks, cosines, features, sarc, write_csv


def run_python(page):
    Path("example.py").write_text(code_blocks(page, "python")[0])
    return runpy.run_path("example.py")


def test_the_guide_runs_from_top_to_bottom(bert, resnet, demo_posts, monkeypatch):
    stand_ins = {"minilm": str(bert), "resnet50": str(resnet)}
    monkeypatch.setattr(extract, "find_checkpoint", lambda name: find_checkpoint(stand_ins[name]))
    monkeypatch.setitem(MMMoE.presets, "fast", {"hidden": 16, "min_steps": 60, "learning_rate": 1e-2})
    monkeypatch.setattr("sarcasm_pipeline.training.recipe._MOST_EPOCHS", 15)
    rows = [
        {"text": p.text, "image": p.pictures[0].path, "label": int("lovely" in p.text or "a" in p.text[:1])}
        for p in demo_posts
    ]
    write_csv(Path("posts.csv"), rows)
    write_csv(Path("new.csv"), rows[:5])
    Path("pictures").mkdir()
    shutil.copy(rows[0]["image"], "pictures/storm.jpg")
    for line in "".join(code_blocks("own-posts.md", "sh")).splitlines():
        sarc(*shlex.split(line)[1:])
    assert len(Path("scored.csv").read_text().splitlines()) == 6 and Path("why.png").is_file()
    assert run_python("own-posts.md")["run"] == Path("runs/mine")


def test_the_new_family_of_the_development_page_matches_transformers(posts, tmp_path):
    try:
        run_python("development.md")
        folder = tiny.model(tmp_path / "model", "beit")
        assert "with ONNX Runtime" in sarc("extract", "--encoder", folder, "--data", posts, "--device", "cpu").stderr
    finally:
        del FAMILIES["beit"]
    pixels = tf.AutoImageProcessor.from_pretrained(folder, backend="pil")(Image.open("0.jpg"), return_tensors="pt")
    expected = tf.AutoModel.from_pretrained(folder)(**pixels).last_hidden_state[0, 1:].mean(0).detach()
    assert cosines(features("cache/posts.h5")["model:pixels"][0], expected) > 0.9999


def test_plain_h5py_reads_a_cache(benchmarks):
    example = run_python("formats.md")
    assert (example["vector"] == features("cache/mmsd2.h5")[example["name"]][0]).all()


def test_every_link_between_pages_leads_somewhere():
    links = [
        (page, *link.partition("#")[::2])
        for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
        for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())
    ]
    assert len(links) > 20
    for page, file, anchor in links:
        target = page.parent / file if file else page
        assert target.is_file(), (page, file)
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings], (
                page,
                anchor,
            )
