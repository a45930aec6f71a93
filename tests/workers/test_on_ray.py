"""Real Ray instances on this machine give the results of one process."""

import ipaddress
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch

from sarcasm_pipeline import InputError
from sarcasm_pipeline.extraction import jobs
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.workers import on_ray
from sarcasm_pipeline.workers.on_ray import RayExecutor
from tests.process import Sarc, wait_until
from tests.support import ROOT, code_blocks, sarc, sarc_json, write_csv

two_workers = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="two workers need two GPUs, or none")
no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="its cluster claims a GPU that must not be there")

# Its process dies in the middle of a run's second epoch, once, if the file `deadly` exists.
MORTAL_HEAD = """
import os, signal
from pathlib import Path
from sarcasm_pipeline.heads.mmmoe import MMMoE

class Mortal(MMMoE):
    steps = 0

    def loss(self, batch, targets):
        self.steps += 1
        if self.steps == 6:
            try:
                Path(__file__).with_name("deadly").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
        return super().loss(batch, targets)
"""


def descendants(ask):
    answers = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            answers.append((process, ask(process)))
    return answers


def assert_on_loopback(sockets):
    listening = [ipaddress.ip_address(one.laddr.ip) for one in sockets if one.status == "LISTEN"]
    assert listening and all((getattr(one, "ipv4_mapped", None) or one).is_loopback for one in listening), listening


def shards(folder):
    return sorted(path.name for path in Path(folder).glob("shards/*/*.h5"))


@two_workers
def test_extraction_stays_on_loopback_and_survives_a_killed_worker(demo_cache, clip, monkeypatch):
    monkeypatch.setattr(jobs, "PICTURES_PER_SHARD", 4)
    monkeypatch.setattr(jobs, "TEXTS_PER_SHARD", 32)
    command = ("extract", "--encoder", clip, "--data", demo_cache.parents[1] / "synthetic.csv", "--tokens")
    others = set(psutil.Process().children(recursive=True))

    def kill_a_busy_worker():
        wait_until(lambda: shards("ray"))
        busy = wait_until(
            lambda: [p for p, words in descendants(psutil.Process.cmdline) if "ray::_Actor.work" in words]
        )
        busy[0].kill()
        written = len(shards("ray"))
        sockets = [one for p, of in descendants(psutil.Process.net_connections) if p not in others for one in of]
        return written, sockets

    with ThreadPoolExecutor() as thread:
        killing = thread.submit(kill_a_busy_worker)
        done = sarc(*command, "--cache-dir", "ray", "--workers", 2, "--json")
    written, sockets = killing.result()
    alone = sarc_json(*command, "--cache-dir", "alone")
    assert written < len(shards("ray")) and shards("ray") == shards("alone")  # A shard's name is its checksum.
    assert Path("ray/synthetic.h5").read_bytes() == Path("alone/synthetic.h5").read_bytes()
    assert json.loads(done.stdout)["encoded"] == alone["encoded"] and done.stderr.count("Running the image") == 1
    assert_on_loopback(sockets)
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


@two_workers
def test_a_study_survives_a_killed_worker(demo_cache):
    Path("head.py").write_text(MORTAL_HEAD)
    command = ("eval", "--cache", demo_cache, "--head", "head.py:Mortal", "--seeds", 3, "--epochs", 3, "--json")
    alone = json.loads(sarc(*command, "--runs-dir", "alone").stdout)["results"][0]
    Path("deadly").touch()
    done = sarc(*command, "--workers", 2)
    assert not Path("deadly").exists() and done.stderr.count("Resuming") == 1 and "Training  3/3" in done.stderr
    for ours, theirs in zip(json.loads(done.stdout)["results"][0]["runs"], alone["runs"], strict=True):
        assert ours["metrics"] == theirs["metrics"]
        assert Run(Path(ours["run"])).outcome() == Run(Path(theirs["run"])).outcome()
    assert "Ray" not in sarc(*command, "--workers", 2).stderr  # With nothing to train, none is started.


@pytest.fixture(scope="module")
def cluster():
    """The manual's lines, with a token of their own and a GPU that is none. On loopback Ray refuses a second node."""
    (lines,) = (block for block in code_blocks("deployment.md", "sh") if "ray start" in block)
    token, (_, config), start, _, extract = (shlex.split(line, True) for line in lines.splitlines())
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))  # Short, for Ray's sockets
        env = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        shell = {
            "env": os.environ | env | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"},
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "text": True,
        }
        ray = Path(sys.executable).with_name("ray")

        def here(words):
            return [word.replace("HEAD", "127.0.0.1").replace("6379", port) for word in words[1:]]

        subprocess.run([ray, *here(token)], check=True, **shell)
        Path(config.replace("~", home)).touch()
        small = ("--num-cpus=2", "--num-gpus=1", f"--object-store-memory={80 * 2**20}")
        command = [ray, *here(start), *small, "--node-ip-address=127.0.0.1", "--block"]
        node = stack.enter_context(subprocess.Popen(command, start_new_session=True, **shell))
        stack.callback(os.killpg, node.pid, signal.SIGKILL)
        said = "".join(takewhile(lambda line: "Ray runtime started" not in line, node.stdout))
        assert node.poll() is None, said
        processes = psutil.Process(node.pid).children(recursive=True)
        assert_on_loopback([one for process in processes for one in process.net_connections()])
        yield here(extract), env


@no_gpu
def test_the_manuals_cluster_extracts_and_counts_only_cuda_gpus(cluster, posts, bert):
    line, env = cluster
    own = {"/shared/posts.csv": posts, "/shared/cache": "cache", "clip-l14-336": bert}
    assert (done := Sarc(*(own.get(word, word) for word in line), env=env)).finish() == 0
    assert "1 Ray worker" in done.errors
    assert [one["fingerprint"]["precision"] for one in sarc_json("info", "cache/posts.h5")["streams"]] == ["fp32"]


@no_gpu
def test_predictions_on_a_cluster_come_in_order_and_errors_come_as_they_are(cluster, demo_run, demo_posts):
    rows = [{"text": post.text, "image": post.pictures[0].path} for post in demo_posts * 3]
    rows[300]["image"] = "absent.jpg"
    command = ("predict", "--run", demo_run, "--data", write_csv(Path("new.csv"), rows))
    address, env = cluster[0][-2:], cluster[1]
    done = Sarc(*command, *address, "--workers", 2, "--json", env=env)
    assert done.finish() == 0
    joined = done.document["predictions"]
    for flags, message in {("--workers", 3): "Lower --workers", ("--encoder", "."): "Check the path"}.items():
        assert (refused := Sarc(*command, *address, *flags, env=env)).finish() == 2 and message in refused.errors
    alone = sarc_json(*command)["predictions"]
    assert [one.pop("probability") for one in joined] == pytest.approx(
        [one.pop("probability") for one in alone], abs=1e-3
    )
    assert joined == alone and "absent.jpg" in joined[300]["error"]


@pytest.mark.parametrize(
    ("machines", "asked", "expected"),
    [
        ([{"CPU": 16}], 3, (3, {"num_cpus": 5})),
        ([{"CPU": 8}, {"CPU": 16}, {}], None, (2, {"num_cpus": 8})),
        ([{"CPU": 32, "GPU": 4}, {"CPU": 8, "GPU": 2}, {"CPU": 64}], None, (6, {"num_gpus": 1, "num_cpus": 4})),
    ],
)
def test_each_worker_gets_one_gpu_or_a_share_of_the_cores(machines, asked, expected):
    assert on_ray._divide(machines, asked) == expected


def test_more_workers_than_gpus_are_refused():
    with pytest.raises(InputError, match="GPU of its own"):
        on_ray._divide([{"CPU": 8, "GPU": 1}], 2)


def test_a_cluster_that_is_not_there_is_one_message(demo_cache):
    with socket.socket() as ours:  # Bound, and not listening
        ours.bind(("127.0.0.1", 0))
        flags = ("--cache", demo_cache, "--head", "linear", "--ray-address", f"127.0.0.1:{ours.getsockname()[1]}")
        assert "Could not join the Ray cluster" in sarc("eval", *flags, status=1).stderr


def test_a_start_that_times_out_is_one_message(demo_cache, monkeypatch):
    def init(*arguments, **options):
        raise Exception("The current node timed out during startup.")

    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=init, shutdown=lambda: None, __spec__=True))
    errors = sarc("eval", "--cache", demo_cache, "--head", "linear", "--workers", 2, status=1).stderr
    assert "Could not start Ray (The current node timed out" in errors and "Traceback" not in errors


def test_a_clusters_device_is_named_as_a_machines_is(monkeypatch):
    monkeypatch.setattr(RayExecutor, "_machines", [{}, {"GPU": 1}])
    cluster = RayExecutor(None, "never joined")
    assert [cluster.device(name).type for name in (None, "CPU", "cuda:1")] == ["cuda", "cpu", "cuda"]
    with pytest.raises(InputError, match="The cluster has no device 'mps'"):
        cluster.device("mps")
