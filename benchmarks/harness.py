"""Time contenders in turn, and say where a stage's time goes."""

import functools
import logging
import statistics
import tempfile
import threading
import time
import timeit
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from sarcasm_pipeline.core.errors import SarcError

_KINDS = {
    "products": ("mm", "convolution", "qlinear"),
    "attention": ("attention", "softmax"),
    "activations": ("gelu", "relu", "sigmoid", "silu", "threshold", "clamp_min"),
    "norms": ("norm",),
    "random numbers": ("random", "bernoulli"),
    "optimiser": ("adam", "optimizer"),
}


@dataclass(frozen=True)
class Options:
    data: Path
    image_dir: Path | None
    rounds: int
    scratch: Path


@dataclass
class Laps:
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    output: Any = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def run_case(case: Callable[[Options], None], data: Path, image_dir: Path | None, rounds: int) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("sarcasm_pipeline").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            case(Options(data, image_dir, rounds, Path(scratch)))
        except SarcError as error:
            print(f"  not measured: {error}")


def race(contenders: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, Laps]:
    """Run each in turn, `rounds` times over, so that a slow spell of the machine hits them all."""
    laps = {name: Laps() for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            _lap(contender, laps[name])
    for name, own in laps.items():
        spread = f"{min(own.seconds):.3f}–{max(own.seconds):.3f}"
        print(f"  {name}: {own.median:.3f} s ({spread}), peak {own.peak_bytes / 1e6:,.0f} MB", flush=True)
    return laps


def _lap(contender: Callable[[], Any], laps: Laps) -> None:
    """The peak is the whole process's, with every contender's model loaded."""
    finished = threading.Event()

    def watch() -> None:
        while True:
            laps.peak_bytes = max(laps.peak_bytes, psutil.Process().memory_info().rss)
            if finished.wait(0.1):
                return

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    laps.output = contender()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    laps.seconds.append(time.perf_counter() - started)
    finished.set()


def print_ratio(laps: Mapping[str, Laps], ours: str, peer: str, target: float) -> None:
    ratio = laps[peer].median / laps[ours].median
    each = np.divide(laps[peer].seconds, laps[ours].seconds)
    verdict = "met" if ratio >= target else "MISSED"
    print(f"  {ours} against {peer}: {ratio:.2f}× ({each.min():.2f}–{each.max():.2f}); target {target}× {verdict}")


def require_agreement(what: str, ours: Any, theirs: Any, least: float) -> None:
    """A ratio between programs that compute different things would mean nothing."""
    cosines = torch.cosine_similarity(torch.as_tensor(ours).double().cpu(), torch.as_tensor(theirs).double().cpu())
    print(f"  {what}: mean cosine {cosines.mean():.6f}, least {cosines.min():.6f}", flush=True)
    if not cosines.mean() >= least:
        raise SystemExit(f"{what} disagree: the mean cosine must be {least} or more.")


@functools.cache
def matrix_peak() -> float:
    """One thread's best rate on an fp32 product, in operations a second, times the number of threads."""
    threads, (left, right, out) = torch.get_num_threads(), torch.randn(3, 1024, 1024)
    torch.set_num_threads(1)
    seconds = min(timeit.repeat(lambda: torch.mm(left, right, out=out), number=1, repeat=60))
    torch.set_num_threads(threads)
    return threads * 2 * 1024**3 / seconds


def count_operations(work: Callable[[], Any]) -> int:
    """In the linear layers and convolutions of `work`. torch does not count a CPU's fused attention."""
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def print_profile(operations: float, seconds: float, sample: Callable[[], Any]) -> None:
    """The share of the peak that `operations` in `seconds` reach, and how the time of `sample` divides."""
    with torch.profiler.profile() as profile:
        started = time.perf_counter()
        sample()
        whole = (time.perf_counter() - started) * 1e6
    shares: Counter[str] = Counter()
    for event in profile.key_averages():
        name = event.key.lower()
        other = "other element-wise work and copies" if name.startswith("aten::") else "Python and autograd"
        kind = next((kind for kind, words in _KINDS.items() if any(word in name for word in words)), other)
        shares[kind] += event.self_cpu_time_total
    shares["Python and autograd"] += max(0, whole - shares.total())
    parts = ", ".join(f"{kind} {time / shares.total():.0%}" for kind, time in shares.most_common())
    rate, peak = operations / seconds / 1e9, matrix_peak() / 1e9
    print(f"  {rate:.0f} GFLOPS, {rate / peak:.0%} of the peak of {peak:.0f}. Time: {parts}", flush=True)
