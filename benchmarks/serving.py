"""The server's latency: `python -m benchmarks.serving RUN TEXT PICTURE` starts one on loopback, and asks it."""

import http.client
import json
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np


def post_form(url: str, **fields: str | bytes) -> tuple[int, Any]:
    """POST /predict. Bytes go as an uploaded file."""
    boundary, body = uuid.uuid4().hex, b""
    for name, value in fields.items():
        file, content = ('; filename="upload"', value) if isinstance(value, bytes) else ("", value.encode())
        body += (
            f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'.encode() + content + b"\r\n"
        )
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        connection.request("POST", "/predict", body + f"--{boundary}--\r\n".encode(), headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def measure(url: str, clients: int, requests: int, **fields: str | bytes) -> str:
    def ask(_: int) -> tuple[float, Any]:
        started = time.perf_counter()
        answer = post_form(url, **fields)
        return time.perf_counter() - started, answer

    _, alone = ask(0)
    with ThreadPoolExecutor(clients) as pool:
        seconds, answers = zip(*pool.map(ask, range(requests)), strict=True)
    if alone[0] != 200 or any(answer != alone for answer in answers):
        raise SystemExit(f"The answers are not all the same success: {alone}")
    median, slow = np.percentile(seconds, [50, 95]) * 1000
    return f"{requests} requests, {clients} at a time: median {median:.0f} ms, 95th percentile {slow:.0f} ms"


def main(run: str, text: str, picture: str) -> None:
    command = [sys.executable, "-m", "sarcasm_pipeline", "serve", "--run", run, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url, post = json.loads(server.stdout.readline())["url"], {"text": text, "image": Path(picture).read_bytes()}
            print(measure(url, 1, 32, **post))
            print(measure(url, 16, 64, **post))
            print("With the explanation,", measure(url, 1, 8, explain="true", **post))
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
