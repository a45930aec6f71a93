"""Time and memory far beyond MMSD's size, through the command itself, with a tiny encoder."""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from typing import NamedTuple

from PIL import Image

from benchmarks.harness import Options
from sarcasm_pipeline.store.index import read_cache
from tests import tiny

_BODY = {"hidden_size": 32, "num_hidden_layers": 1}


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def scale(options: Options, small: int = 25_000, large: int = 250_000) -> None:
    """25,000 and 250,000 posts, each with a text and a picture of its own"""
    encoder, costs = tiny.clip(options.scratch / "clip", body=_BODY, projection=768), {}
    for size in (small, large):
        posts, index = _write_posts(options.scratch, size, pictures=True), options.scratch / f"{size}/posts-{size}.h5"
        extract = ("--encoder", encoder, "--data", posts, "--cache-dir", index.parent)
        train = ("--head", "mmmoe", "--cache", index, "--epochs", 1, "--runs-dir", index.parent / "runs")
        opening = f"import pathlib, {read_cache.__module__} as index; index.read_cache(pathlib.Path({str(index)!r}))"
        costs[size] = _sarc(size, "extract", *extract), _sarc(size, "train", *train), _python("-c", opening)
    (extraction, training, index) = zip(costs[small], costs[large], strict=True)
    for name, (less, more) in (("extract", extraction), ("train", training)):
        ratio = (more.seconds / large) / (less.seconds / small)
        print(f"  {name}: a post takes {ratio:.2f} times as long at the larger size; the target is 1.2 or less")
    for name, (less, more) in (("extraction's peak", extraction), ("the peak of only opening the index", index)):
        print(f"  {name} grows by {(more.peak_bytes - less.peak_bytes) / (large - small):,.0f} bytes a post")
    print("  a post's features are 3,072 bytes, and its picture 12,288 as the model takes it", flush=True)


def million(options: Options, size: int = 1_000_000) -> None:
    """A million posts, each with a text and image tags of its own, through extract, train and predict"""
    encoder = tiny.clip(options.scratch / "clip", body=_BODY, projection=128)
    posts, cache, run = _write_posts(options.scratch, size, pictures=False), options.scratch, options.scratch / "run"
    _sarc(size, "extract", "--encoder", encoder, "--data", posts, "--cache-dir", cache, "--image-source", "tags")
    index = cache / f"{posts.stem}.h5"
    _sarc(size, "train", "--head", "mmmoe", "--cache", index, "--epochs", 1, "--out", run, "--runs-dir", cache / "runs")
    _sarc(size, "predict", "--run", run, "--data", posts, "--out", cache / "scored.csv")
    with (cache / "scored.csv").open() as file:
        print(f"  {sum(bool(row['probability']) for row in csv.DictReader(file)):,} posts were scored")


def _sarc(posts: int, command: str, *flags: object) -> Cost:
    cost = _python("-m", "sarcasm_pipeline", command, *flags)
    each = f"{1e3 * cost.seconds / posts:.3f} ms a post"
    print(
        f"  {command}, {posts:,} posts: {cost.seconds:.1f} s, {each}, peak {cost.peak_bytes / 1e6:,.0f} MB", flush=True
    )
    return cost


def _python(*arguments: object) -> Cost:
    """Linux counts peak memory in KiB. A bare launcher starts the process, which would inherit this one's peak."""
    launcher = (
        "import os, subprocess, sys; "
        "_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0); "
        "print(usage.ru_maxrss); sys.exit(bool(status))"
    )
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", launcher, sys.executable, *map(str, arguments)])
    return Cost(time.perf_counter() - started, int(peak) * 1024)


def _write_posts(folder: Path, size: int, pictures: bool) -> Path:
    """A larger file starts with the posts of a smaller one."""
    random, words = Random(0), " ".join(tiny.CORPUS[:24]).split()
    (folder / "pictures").mkdir(exist_ok=True)
    with (path := folder / f"posts-{size}.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "image" if pictures else "image_tags", "label", "split"])
        for number in range(size):
            text = " ".join(random.choices(words, k=random.randint(8, 20)))
            image = f"pictures/{number}.jpg" if pictures else " ".join(random.choices(words, k=7))
            if pictures:
                Image.frombytes("RGB", (8, 8), random.randbytes(192)).save(f"{folder}{os.sep}{image}")
            split = {0: "valid", 1: "test"}.get(number % 10, "train")
            writer.writerow([number, text, image, random.randrange(2), split])
    return path
