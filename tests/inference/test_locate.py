import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import pytest

from sarcasm_pipeline import Detector
from sarcasm_pipeline.core.errors import InputError, SarcError
from sarcasm_pipeline.runs import locate
from sarcasm_pipeline.runs.locate import locate_run
from tests.support import refusal, sarc, sarc_json

COMMIT = "a" * 40


@pytest.fixture
def hub(tmp_path, monkeypatch, demo_run):
    """A stand-in for the hub on this machine, with its `repos` and the `requests` that it got."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers["User-Agent"]))
            _, owner, name, *rest = self.path.split("?")[0].removeprefix("/api/models").split("/")
            files, error = server.repos.get(f"{owner}/{name}"), None
            body = json.dumps({"id": f"{owner}/{name}", "sha": COMMIT}).encode()
            if files is None:
                error = "RepoNotFound"
            elif not self.path.startswith("/api/"):
                body, error = files.get(rest[-1], b""), None if rest[-1] in files else "EntryNotFound"
            self.send_response(404 if error else 200)
            headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest(), "Content-Length": len(body)}
            for key, value in (headers | ({"X-Error-Code": error} if error else {})).items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        run = {path.name: path.read_bytes() for path in Path(demo_run).iterdir() if path.is_file()}
        server.repos, server.requests = {"ann/irony": run | {"head.py": b"print()"}}, []
        url = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_published_run_is_downloaded_once_and_without_code(hub, demo_run):
    folder = locate_run("ann/irony")
    assert {path.name for path in folder.iterdir()} == {
        "run.json",
        "model.safetensors",
        "seen.safetensors",
        "history.json",
    }
    assert not any("torch" in agent or "agent/" in agent for _, agent in hub.requests)
    hub.requests.clear()
    ours, theirs = (sarc_json("predict", "--run", run, "--text", "lovely") for run in (demo_run, "ann/irony"))
    assert ours == theirs
    assert not hub.requests

    (folder / "model.safetensors").unlink()  # As after a download that was cut short
    assert (locate_run("ann/irony") / "model.safetensors").is_file()


def test_what_is_no_run_is_named(hub, demo_run, monkeypatch):
    hub.repos |= {"ann/bert": {"model.safetensors": b"0"}, "ann/other": {"run.json": b"{}", "model.safetensors": b"0"}}
    for name, cause in {"ann/irnoy": "no public model", "ann/bert": "not a sarc run", "ann/other": "another"}.items():
        with pytest.raises(InputError, match=cause):
            locate_run(name)
    assert not any(path.endswith("safetensors") for path, _ in hub.requests)

    hub.requests.clear()
    assert "no such folder" in refusal("predict", "--run", "runs/mine", "--text", "a")
    assert "no such folder" in refusal("predict", "--run", "./ann/irony", "--text", "a")
    shutil.copytree(demo_run, "models/mine")
    for typed, meant in {"models/mien": "models/mine", "raedy": "ready"}.items():
        with pytest.raises(InputError, match=f"Did you mean {meant}"):
            locate_run(typed)
    assert not hub.requests

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SarcError, match="Check your connection"):
        locate_run("ann/irony")


def test_the_ready_model_is_the_default(demo_run, monkeypatch):
    monkeypatch.setattr(locate, "READY", Path(demo_run))
    default, named = (sarc("predict", *run, "--text", "lovely", "--json") for run in ([], ["--run", "ready"]))
    assert default.stdout == named.stdout and "README.md" not in default.stderr
    probability = json.loads(default.stdout)["predictions"][0]["probability"]
    assert Detector.from_pretrained().predict_proba(["lovely"]) == pytest.approx(probability)

    shutil.copytree(demo_run, "ready")
    assert (locate_run("ready"), locate_run(None)) == (Path("ready"), Path(demo_run))
