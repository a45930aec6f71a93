"""Scoring through whole commands: against a bare script, transformers, and release 0.2.0 from the git history."""

import csv
import http.client
import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from random import Random
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import transformers

from benchmarks.extraction import real_pictures
from benchmarks.harness import Options, print_ratio, race
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.threads import thread_count
from sarcasm_pipeline.data.sources import read_datasets
from sarcasm_pipeline.encoders.engine import Compute
from sarcasm_pipeline.inference.ensemble import Ensemble, EnsembleOptions
from sarcasm_pipeline.runs.locate import READY

_ROOT = Path(__file__).resolve().parents[1]
_RELEASE, _COMMIT = "0.2.0", "324818a"
_TEXT = "Oh good, the train is late again. What a lovely start to the week!"
_CLIENTS, _REQUESTS = 16, 64
# A process starts with its parent's peak of memory, so a small one stands between.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stderr=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, megabytes, file=sys.stderr)
"""
# It cleans no text, tells no language apart, reads no passages, and checks no file.
_BARE_SCRIPT = """
import json, sys
import numpy as np, onnxruntime as ort, tokenizers
options = ort.SessionOptions()
options.intra_op_num_threads, options.graph_optimization_level = int(sys.argv[3]), ort.GraphOptimizationLevel(0)
encoder, head = (ort.InferenceSession(f"{folder}/graph.onnx", options) for folder in sys.argv[1:3])
tokenizer = tokenizers.Tokenizer.from_str(json.load(open(f"{sys.argv[1]}/config.json"))["tokenizer"])
tokenizer.enable_truncation(77)
texts = [json.loads(line)["text"] for line in sys.stdin]
lengths = [len(one) for one in tokenizer.encode_batch(texts)]
order, scores = np.argsort(lengths), np.zeros(len(texts))
tokenizer.enable_padding(pad_id=tokenizer.token_to_id("<pad>"))
for start in range(0, len(texts), 32):
    split = tokenizer.encode_batch([texts[n] for n in order[start : start + 32]])
    tokens = {"ids": np.array([one.ids for one in split]), "mask": np.array([one.attention_mask for one in split])}
    values = encoder.run(["pooled"], tokens)[0][:, None].astype(np.float16)
    scores[order[start : start + 32]] = head.run(["probability"], {"values_0": values, "mask_0": values.any(2)})[0]
print(*(json.dumps({"probability": score}) for score in scores), sep="\\n")
"""


def post_form(url: str, **fields: str | bytes | list) -> tuple[int, Any]:
    """POST /predict. Bytes go as an uploaded file, and a list as a repeated field."""
    boundary, body = uuid.uuid4().hex, b""
    for name, value in ((name, one) for name, of in fields.items() for one in (of if type(of) is list else [of])):
        file, content = ('; filename="upload"', value) if isinstance(value, bytes) else ("", value.encode())
        body += (
            f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'.encode() + content + b"\r\n"
        )
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        connection.request("POST", "/predict", body + f"--{boundary}--\r\n".encode(), headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def ready_model(options: Options, posts: int = 2000) -> None:
    """The ready model on texts of MMSD2.0, in whole commands, against a bare script with the same graphs"""
    (mmsd2,) = read_datasets(options.data, "mmsd2")
    texts = Random(0).sample(every := sorted({post.words() for post in mmsd2.posts} - {""}), posts)
    ensemble = Ensemble(EnsembleOptions([READY], compute=Compute("cpu")))
    ensemble.predict_one(Post(text=_TEXT))  # What is kept between commands is now there.
    graphs = [str(one.engine.folder) for one in (*ensemble.encoders.encoders.values(), *ensemble.heads)]
    sarc = [sys.executable, "-m", "sarcasm_pipeline", "predict", "--device", "cpu"]
    piped, bare = (
        [*sarc, "--data", "-", "--out", "-"],
        [sys.executable, "-c", _BARE_SCRIPT, *graphs, str(thread_count())],
    )

    one = _in_turn("one post", {"sarc": [*sarc, "--text", _TEXT], "bare script": bare}, [_TEXT], 3 * options.rounds)
    _print_times("one post: sarc's time over the script's", one["sarc"][0] / one["bare script"][0], "at most 1.3")
    many = _in_turn(f"{posts:,} posts", {"sarc": piped, "bare script": bare}, texts, options.rounds)
    scores = np.array([[json.loads(line)["probability"] for line in lines] for _, lines in many.values()], float)
    print(f"  median difference of their probabilities: {np.nanmedian(abs(scores[0] - scores[1])):.4f}")
    # Without the time to start, which one post has shown
    each = {name: (many[name][0] - one[name][0])[:2] / (posts - 1) for name in many}
    each["transformers"] = _pipeline_seconds(texts[: max(10, posts // 10)])
    for name, (wall, cpu) in each.items():
        print(f"  {name}: {1 / wall:,.1f} posts a second, {1 / cpu:,.1f} a CPU-second")
    _print_times("sarc's speed over the script's", each["bare script"] / each["sarc"], "1.1")
    _print_times("sarc's speed over the pipeline's", each["transformers"] / each["sarc"], "6")
    more = _in_turn(f"{10 * posts:,} posts", {"sarc": piped}, Random(0).choices(every, k=10 * posts), rounds=1)
    peaks = ", ".join(f"{measured['sarc'][0][2]:,.0f}" for measured in (one, many, more))
    print(f"  sarc's peak for 1, {posts:,} and {10 * posts:,} posts: {peaks} MB; target 350 for each")


def _in_turn(
    title: str, commands: dict[str, list[str]], texts: list[str], rounds: int
) -> dict[str, tuple[np.ndarray, list[str]]]:
    """For each command its median seconds, CPU-seconds and peak megabytes, and the lines that it printed."""
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    environment = os.environ | {"PYTHONPATH": str(_ROOT), "ORT_DISABLE_TELEMETRY": "1"}
    run = partial(subprocess.run, input=lines, env=environment, capture_output=True, encoding="utf-8", check=True)
    laps = [{name: run([sys.executable, "-c", _METER, *of]) for name, of in commands.items()} for _ in range(rounds)]
    measured = {}
    for name in commands:
        medians = np.median([[*map(float, lap[name].stderr.split())] for lap in laps], axis=0)
        print("  {}, {}: {:.2f} s, {:.2f} CPU-s, peak {:,.0f} MB".format(title, name, *medians), flush=True)
        measured[name] = medians, laps[0][name].stdout.splitlines()
    return measured


def _pipeline_seconds(texts: list[str]) -> np.ndarray:
    """Seconds and CPU-seconds for a post, with the pipeline's defaults. Its head is untrained, which takes as long."""
    pipeline = transformers.pipeline("text-classification", "FacebookAI/roberta-base", device="cpu")
    pipeline(_TEXT)
    started = time.perf_counter(), time.process_time()
    pipeline(texts, truncation=True)
    return np.subtract((time.perf_counter(), time.process_time()), started) / len(texts)


def _print_times(what: str, ratios: np.ndarray, target: str) -> None:
    print(f"  {what}: {ratios[0]:.2f}× by the clock, {ratios[1]:.2f}× in CPU time; target {target}×", flush=True)


def predict(options: Options) -> None:
    """`sarc predict` of one post, the second time: MM-MoE on MiniLM and ResNet-50"""
    both = _Releases(options)
    flags = ("predict", "--run", "run", "--text", _TEXT, "--image", both.picture, "--json")
    contenders = {name: partial(both.output, name, *flags) for name in both.code}
    contenders["sarc"]()
    laps = race(contenders, options.rounds)
    _require_same([json.loads(own.output)["predictions"][0] for own in laps.values()])
    print_ratio(laps, "sarc", _RELEASE, 2.5)


def serve(options: Options) -> None:
    """`sarc serve`, the same run: 64 requests from 16 clients, then 8 from one, then 2 explanations"""
    both = _Releases(options)

    def ask(url: str, clients: int, requests: int, **more: str) -> list[Any]:
        post = {"text": _TEXT, "image": both.picture.read_bytes(), **more}
        with ThreadPoolExecutor(clients) as pool:
            return [answer for _, answer in pool.map(lambda _: post_form(url, **post), range(requests))]

    with ExitStack() as servers:
        urls = {name: servers.enter_context(both.server(name)) for name in both.code}
        for url in urls.values():
            ask(url, 4, 8)
        laps = race({name: partial(ask, url, _CLIENTS, _REQUESTS) for name, url in urls.items()}, options.rounds)
        _require_same([answer for own in laps.values() for answer in own.output])
        print_ratio(laps, "sarc", _RELEASE, 2)
        alone, explained = partial(ask, urls["sarc"], 1, 8), partial(ask, urls["sarc"], 1, 2, explain="true")
        race({"8 from one client": alone, "2 explanations": explained}, options.rounds)


class _Releases:
    """A run that the earlier release has trained, so that both open it."""

    def __init__(self, options: Options) -> None:
        self._folder, self.code = options.scratch, {"sarc": _ROOT, _RELEASE: options.scratch / "release"}
        archive = self._folder / "release.tar"
        subprocess.run(["git", "archive", "-o", archive, _COMMIT, "sarcasm_pipeline"], cwd=_ROOT, check=True)
        shutil.unpack_archive(archive, self.code[_RELEASE])
        pictures = sorted(real_pictures(options, 15), key=lambda path: path.stat().st_size)
        self.picture = pictures[len(pictures) // 2]
        with (self._folder / "posts.csv").open("w", newline="") as file:
            rows = ((f"post {number}", picture, number % 2) for number, picture in enumerate(pictures))
            csv.writer(file).writerows([("text", "image", "label"), *rows])
        self.output(_RELEASE, "extract", "--data", "posts.csv", "--encoder", "minilm", "--encoder", "resnet50")
        self.output(_RELEASE, "train", "--head", "mmmoe", "--cache", "cache/posts.h5", "--epochs", "1", "--out", "run")

    def output(self, name: str, *arguments: Any) -> bytes:
        return subprocess.check_output(**self._command(name, *arguments))

    @contextmanager
    def server(self, name: str) -> Iterator[str]:
        command = self._command(name, "serve", "--run", "run", "--port", "0", "--json")
        with subprocess.Popen(**command, stdout=subprocess.PIPE) as server:
            try:
                yield json.loads(server.stdout.readline())["url"]
            finally:
                server.terminate()

    def _command(self, name: str, *arguments: Any) -> dict[str, Any]:
        """Offline, so that the earlier release does not lose time asking the hub."""
        offline = {"HF_HUB_OFFLINE": "1"} if arguments[0] in ("predict", "serve") else {}
        return {
            "args": [sys.executable, "-m", "sarcasm_pipeline", *arguments],
            "cwd": self._folder,
            "env": os.environ | {"PYTHONPATH": str(self.code[name])} | offline,
            "stderr": subprocess.DEVNULL,
        }


def _require_same(answers: list[dict[str, Any]]) -> None:
    probabilities = [answer["probability"] for answer in answers]
    if max(probabilities) - min(probabilities) > 1e-3:
        raise SystemExit(f"The probabilities differ: from {min(probabilities)} to {max(probabilities)}.")
