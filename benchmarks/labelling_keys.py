"""From a key to the next post on the page of `sarc label`, in a real browser."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.harness import Options
from sarcasm_pipeline import train
from sarcasm_pipeline.core.posts import SPLITS, Dataset, Post
from sarcasm_pipeline.extraction.imported import import_stream
from sarcasm_pipeline.store.index import Cache, read_cache, write_cache
from tests import tiny

_WIDTH, _KEYS, _PAUSE = 768, 100, 0.3
# Resolves, in seconds, once the page has painted another post.
_PRESS = """key => new Promise(done => {
  const started = performance.now(), post = document.getElementById("post");
  const painted = () => requestAnimationFrame(() => setTimeout(() => done((performance.now() - started) / 1000)));
  const observer = new MutationObserver(() => { observer.disconnect(); painted(); });
  observer.observe(post, {childList: true, subtree: true});
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
})"""


def labelling_keys(options: Options, size: int = 100_000) -> None:
    """100,000 posts with random features 768 wide, and 100 keys while the model retrains"""
    if not (chromium := os.environ.get("SARC_TEST_CHROMIUM") or shutil.which("chromium")):
        return print("  not measured: there is no Chromium on PATH")
    labelled = [Post(str(n), f"start {n}", n % 2, SPLITS[n // 2 % 2]) for n in range(200)]
    start = train(
        _cache(options.scratch, "start", labelled), "text-only", settings={"epochs": 1}, runs_dir=options.scratch
    )
    random, words = Random(0), " ".join(tiny.CORPUS[:24]).split()
    posts = [Post(str(n), " ".join(random.choices(words, k=random.randint(8, 30)))) for n in range(size)]
    command = ["label", "--cache", _cache(options.scratch, "feed", posts), "--from", start, "--json"]
    started, laps = time.perf_counter(), []
    with subprocess.Popen([sys.executable, "-m", "sarcasm_pipeline", *command], stdout=subprocess.PIPE) as server:
        try:
            url, opening = json.loads(server.stdout.readline())["url"], time.perf_counter() - started
            with sync_playwright() as playwright:
                tab = playwright.chromium.launch(executable_path=chromium).new_page()
                tab.goto(url)
                tab.wait_for_selector("#figures-card")
                for _ in range(_KEYS):
                    time.sleep(_PAUSE)
                    laps.append(tab.evaluate(_PRESS, "s" if random.random() < 0.2 else "n"))
            peak = int(Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
        finally:
            server.send_signal(signal.SIGINT)
    median, slow, slowest = np.percentile(laps, [50, 95, 100])
    print(f"  the page opens after {opening:.0f} s; the load is {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    times = f"median {median:.3f} s, 95% within {slow:.3f} s, slowest {slowest:.3f} s"
    print(f"  from a key to the next post: {times}; target 0.2 s {'met' if slow < 0.2 else 'MISSED'}")
    return print(f"  peak memory {peak / 1e9:.2f} GB; target 2 GB {'met' if peak < 2e9 else 'MISSED'}")


def _cache(folder: Path, name: str, posts: list[Post]) -> Path:
    write_cache(Cache(path := folder / f"{name}.h5", Dataset(name, posts), {}))
    values = np.random.default_rng(0).standard_normal((len(posts), _WIDTH), dtype=np.float32)
    np.save(folder / f"{name}.npy", values.astype(np.float16))
    np.save(folder / f"{name}.ids.npy", [post.id for post in posts])
    import_stream(read_cache(path), "random:text", folder / f"{name}.npy")
    return path
