"""Scoring through whole commands, against release 0.2.0, which is taken from this repository's history."""

import csv
import http.client
import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks.extraction import real_pictures
from benchmarks.harness import Options, print_ratio, race

_ROOT = Path(__file__).resolve().parents[1]
_RELEASE, _COMMIT = "0.2.0", "324818a"
_TEXT = "Oh good, the train is late again. What a lovely start to the week!"
_CLIENTS, _REQUESTS = 16, 64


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
