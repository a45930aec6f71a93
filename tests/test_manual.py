"""The manual's examples run, its flags are those of the commands, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
from itertools import count
from pathlib import Path

import pytest
import transformers as tf
from PIL import Image

from benchmarks import flags
from sarcasm_pipeline import api
from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.encoders.families import FAMILIES
from sarcasm_pipeline.extraction import extract
from sarcasm_pipeline.heads.mmmoe import MMMoE
from sarcasm_pipeline.runs.folder import Run
from tests import tiny
from tests.labelling.feeds import read_sheet
from tests.support import ROOT, code_blocks, cosines, features, sarc, write_csv

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "sarcasm_pipeline/ready/README.md", *ROOT.glob("docs/*.md")]


def leads_somewhere(link, page):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    if not (target.is_file() and anchor):
        return target.is_file()
    headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]


def run_python(page):
    Path("example.py").write_text(code_blocks(page, "python")[0])
    return runpy.run_path("example.py")


@pytest.fixture
def guide(bert, resnet, demo_posts, monkeypatch):
    """Runs a page's commands with tiny encoders, and labels each sheet as a reader would. Also gives posts."""
    stand_ins = {"minilm": str(bert), "resnet50": str(resnet)}
    monkeypatch.setattr(extract, "find_checkpoint", lambda name: find_checkpoint(stand_ins.get(name, name)))
    monkeypatch.setitem(MMMoE.presets, "fast", {"hidden": 16, "min_steps": 30, "learning_rate": 1e-2})
    monkeypatch.setattr("sarcasm_pipeline.training.recipe._MOST_EPOCHS", 8)

    def labelled(rows):
        return [{**row, "label": int("lovely" in row["text"] or "a" in row["text"][:1])} for row in rows]

    def follow(page):
        for line in "".join(code_blocks(page, "sh")).splitlines():
            if line.startswith("sarc label"):  # In a sheet, and not on the page
                sarc(*shlex.split(line)[1:], "--next", 200, "--out", "todo.csv")
                line += f" --import {write_csv(Path('todo.csv'), labelled(read_sheet('todo.csv')))}"
            sarc(*shlex.split(line)[1:])

    return follow, labelled([{"text": post.text, "image": post.pictures[0].path} for post in demo_posts])


def test_the_guide_runs_from_top_to_bottom(guide, bert, monkeypatch):
    follow, rows = guide
    (corpus,) = api.extract([{"text": f"{row['text']} too", "label": row["label"]} for row in rows], bert, name="other")
    ready = api.train(corpus, "text-only", out="start", settings={"epochs": 1}).resolve()
    for module in ("runs.locate", "training.start", "training.train", "training.choosing"):
        monkeypatch.setattr(f"sarcasm_pipeline.{module}.READY", ready)
    monkeypatch.setattr("sarcasm_pipeline.extraction.pictures.PictureReader.read", lambda reader, picture: "")
    columns = ({"brand": "ab"[n % 2], "sentiment": "positive", "date": f"2025-03-{n % 28 + 1:02}"} for n in count())
    write_csv(Path("feed.csv"), [{"text": row["text"], "image": row["image"], **next(columns)} for row in rows])
    Path("pictures").mkdir()
    shutil.copy(rows[0]["image"], "pictures/storm.jpg")
    follow("own-posts.md")
    assert len(read_sheet("scored.csv")) == len(rows) and Path("runs/mine/run.json").is_file()
    assert {"By brand", "By sentiment", "Over time"} <= set(re.findall(">([^<]+)</h2>", Path("feed.html").read_text()))
    assert Run(run_python("own-posts.md")["run"]).record().start


def test_the_page_on_training_runs_from_top_to_bottom(guide):
    follow, rows = guide
    for name, some in {"posts": rows[::2], "tweets": rows[1::2]}.items():
        write_csv(Path(f"{name}.csv"), [{"text": f"{row['text']} {name}", "label": row["label"]} for row in some])
    follow("training.md")
    assert len(list(Path("runs/tuned").glob("tuned-*"))) == 1
    assert "`posts+tweets`" in Path("my-detector/README.md").read_text()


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


def test_the_tables_of_flags_are_those_of_the_commands():
    page = flags.PAGE.read_text("utf-8")
    assert page == flags.with_flags(page), "They are stale. Refresh them with `python -m benchmarks.flags`."


def test_a_changed_table_of_flags_counts_as_stale():
    page = flags.with_flags(flags.PAGE.read_text("utf-8"))
    edited = re.sub(r"\| `--doubts`.*\n", "", page)
    assert edited != page and flags.with_flags(edited) == page


def test_every_link_between_pages_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text("utf-8"))]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not leads_somewhere(link, page)] == []


def test_every_page_that_the_code_names_exists():
    sources = [*ROOT.glob("sarcasm_pipeline/**/*.py"), *ROOT.glob("benchmarks/**/*.py"), ROOT / "Makefile"]
    links = [link for path in sources for link in re.findall(r"docs/[\w-]+\.\w+(?:#[\w-]+)?", path.read_text("utf-8"))]
    assert links and [link for link in links if not leads_somewhere(link, ROOT / "README.md")] == []


def test_every_module_that_the_development_page_names_exists():
    modules = re.findall(r"`(\w+/\w+\.py)`", (ROOT / "docs/development.md").read_text("utf-8"))
    assert modules and [name for name in modules if not (ROOT / "sarcasm_pipeline" / name).is_file()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
