"""Real Ray instances on this machine give the results of one process."""

import ipaddress
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch

from sarcasm_pipeline import InputError
from sarcasm_pipeline.extraction import jobs
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.workers import on_ray
from tests.process import wait_until
from tests.support import sarc, sarc_json, write_csv

two_workers = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="two workers need two GPUs, or none")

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
        return written, [ipaddress.ip_address(one.laddr.ip) for one in sockets if one.status == "LISTEN"]

    with ThreadPoolExecutor() as thread:
        killing = thread.submit(kill_a_busy_worker)
        done = sarc(*command, "--cache-dir", "ray", "--workers", 2, "--json")
    written, listening = killing.result()
    alone = sarc_json(*command, "--cache-dir", "alone")
    assert written < len(shards("ray")) and shards("ray") == shards("alone")  # A shard's name is its checksum.
    assert Path("ray/synthetic.h5").read_bytes() == Path("alone/synthetic.h5").read_bytes()
    assert json.loads(done.stdout)["encoded"] == alone["encoded"] and done.stderr.count("Loading the image") == 1
    assert listening and all((getattr(one, "ipv4_mapped", None) or one).is_loopback for one in listening)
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


@two_workers
def test_predictions_on_a_cluster_come_in_order_and_errors_come_as_they_are(demo_run, demo_posts):
    rows = [{"text": post.text, "image": post.pictures[0].path} for post in demo_posts * 3]
    rows[300]["image"] = "absent.jpg"
    command = ("predict", "--run", demo_run, "--data", write_csv(Path("new.csv"), rows))
    start = (
        "import ray, sys\n"
        "own = ray.init('local', num_cpus=2, include_dashboard=False, _node_ip_address='127.0.0.1')\n"
        "print(own.address_info['address'], flush=True)\n"
        "sys.stdin.read()"
    )
    private = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", start], env=private, **pipes) as cluster:
        address = ("--ray-address", cluster.stdout.readline().strip())
        joined = sarc_json(*command, *address, "--workers", 2)["predictions"]
        assert "Lower --workers" in sarc(*command, *address, "--workers", 3, status=2).stderr
        assert "Check the path" in sarc(*command, *address, "--encoder", ".", status=2).stderr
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
