"""Time and memory at ten times MMSD's size, through the command itself, with a tiny encoder."""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path
from random import Random

from PIL import Image

from benchmarks.harness import Options
from sarcasm_pipeline.store.index import read_cache
from tests import tiny

SIZES = (25_000, 250_000)


def scale(options: Options, sizes: tuple[int, int] = SIZES) -> None:
    """25,000 and 250,000 posts, each with a text and a picture of its own"""
    encoder = tiny.clip(options.scratch / "clip", body={"hidden_size": 32, "num_hidden_layers": 1}, projection=768)
    _write_posts(options.scratch, sizes)
    measured = {}
    for size in sizes:
        folder = options.scratch / f"cache-{size}"
        index = folder / f"posts-{size}.h5"
        commands = {
            "extract": ["--encoder", encoder, "--data", options.scratch / f"posts-{size}.csv", "--cache-dir", folder],
            "train": ["--head", "mmmoe", "--cache", index, "--epochs", 1, "--runs-dir", folder / "runs"],
        }
        for name, flags in commands.items():
            seconds, peak = measured[name, size] = _run("-m", "sarcasm_pipeline", name, *flags)
            print(
                f"  {name}, {size:,} posts: {seconds:.1f} s, "
                f"{1e3 * seconds / size:.3f} ms a post, peak {peak / 1e6:,.0f} MB"
            )
        opening = f"import pathlib, {read_cache.__module__} as index; index.read_cache(pathlib.Path({str(index)!r}))"
        measured["index", size] = _run("-c", opening)
    small, large = sizes
    for name in ("extract", "train"):
        ratio = (measured[name, large][0] / large) / (measured[name, small][0] / small)
        print(f"  {name}: a post takes {ratio:.2f} times as long at the larger size; the target is 1.2 or less")
    for name, what in (("extract", "extraction's peak"), ("index", "the peak of only opening the index")):
        growth = (measured[name, large][1] - measured[name, small][1]) / (large - small)
        print(f"  {what} grows by {growth:,.0f} bytes a post")
    print("  a post's features are 3,072 bytes, and its picture 12,288 as the model takes it", flush=True)


def _run(*arguments: object) -> tuple[float, int]:
    """Python's seconds, and its peak resident bytes, which Linux counts in KiB."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {arguments}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024


def _write_posts(folder: Path, sizes: tuple[int, int]) -> None:
    random, words = Random(0), " ".join(tiny.CORPUS[:24]).split()
    (folder / "pictures").mkdir()
    rows = []
    for number in range(max(sizes)):
        Image.frombytes("RGB", (8, 8), random.randbytes(192)).save(folder / "pictures" / f"{number}.jpg")
        text = " ".join(random.choices(words, k=random.randint(8, 20)))
        split = {0: "valid", 1: "test"}.get(number % 10, "train")
        rows.append([number, text, f"pictures/{number}.jpg", random.randrange(2), split])
    for size in sizes:
        with (folder / f"posts-{size}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["id", "text", "image", "label", "split"], *rows[:size]])
