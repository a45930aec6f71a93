"""With its models at hand, sarc opens no connection beyond this machine, and so never waits for one."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# In a network of its own, where nothing could leave even if something tried. strace also sees native code.
WATCHED = ["unshare", "--map-root-user", "--net", "strace", "-f", "--seccomp-bpf", "-qq", "-o", "calls"]
WATCHED += ["-e", "trace=connect,sendto,sendmsg,sendmmsg"]
REVISION = "a" * 40
PROGRAM = """
import socket, sys
from sarcasm_pipeline.cli import main

def sarc(line):
    main(line.split(), standalone_mode=False)

sarc("extract --data posts.csv --encoder owner/model --encoder resnet50")
sarc("extract --data posts.csv --encoder owner/model --engine openvino --cache-dir second")
sarc("extract --data posts.csv --encoder owner/model --engine torch --cache-dir third")
sarc("train --head linear --cache cache/posts.h5 --epochs 1 --out run")
sarc("predict --run run --data posts.csv")
assert sys.modules["openvino_telemetry"] is None
socket.socket().connect_ex(("127.0.0.1", 9))  # To show that the watch works
"""
ON_RAY = """
import subprocess
from sarcasm_pipeline.workers.on_ray import RayExecutor

subprocess.run("ip link set lo up".split(), check=True)
executor = RayExecutor(1, None)
executor.require([])
executor.close()
"""
SECOND_TIME = """
import sys
from sarcasm_pipeline.cli import main

main("predict --run run --text view --image 0.jpg --device cpu".split(), standalone_mode=False)
heavy = {"torch", "transformers", "huggingface_hub", "onnx", "sklearn", "scipy", "h5py", "pyarrow"}
print("imported:", *heavy & {*sys.modules})
"""


def as_downloaded(folder, source):
    repository = Path("hub") / f"models--{source.replace('/', '--')}"
    shutil.copytree(folder, repository / "snapshots" / REVISION)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(REVISION)


@pytest.fixture
def env():
    if not all(map(shutil.which, ("unshare", "strace"))) or subprocess.run([*WATCHED, "true"]).returncode:
        pytest.skip("needs strace, and unshare with the right to make a network")
    # Under CI=true, some libraries hold their reports back by themselves.
    plain = {name: value for name, value in os.environ.items() if not re.search("^CI$|^HF_|TELEMETRY|(?i:proxy)", name)}
    return plain | {"HF_HUB_CACHE": "hub", "SARC_GRAPHS": "graphs", "HOME": str(Path.cwd())}


def test_a_private_ray_reaches_for_nothing_beyond_loopback(env):
    if not (find_spec("ray") and shutil.which("ip")):
        pytest.skip("needs Ray, and ip")
    done = subprocess.run([*WATCHED, sys.executable, "-c", ON_RAY], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    calls = [call for call in Path("calls").read_text().splitlines() if "AF_INET" in call]
    beyond = [call for call in calls if not re.search(r'"(::ffff:)?127\.0\.0\.1"|"::1"', call) or "htons(53)" in call]
    assert calls and not beyond


def test_commands_connect_to_nothing_and_the_second_predict_imports_little(env, posts, bert, resnet):
    as_downloaded(bert, "owner/model")
    as_downloaded(resnet, "microsoft/resnet-50")
    done = subprocess.run([*WATCHED, sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(f"with {engine}" in done.stderr for engine in ("ONNX Runtime", "OpenVINO", "torch"))
    (only,) = [call for call in Path("calls").read_text().splitlines() if "AF_INET" in call]
    assert "htons(9)" in only
    assert subprocess.check_output([sys.executable, "-c", SECOND_TIME], env=env, text=True).endswith("imported:\n")
