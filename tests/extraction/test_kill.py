"""`kill -9` at every moment at which the cache folder changes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from sarcasm_pipeline.extraction import extract
from tests.support import features, sarc_json

# Extracts into `killed-N`, and dies at the Nth moment. Forking from one process spares the imports each time.
VICTIM = """
import itertools, os, pathlib, signal, sys
from sarcasm_pipeline.extraction import encode, extract
from transformers import AutoImageProcessor, AutoTokenizer, CLIPModel
encode.TEXTS_PER_SHARD = encode.PICTURES_PER_SHARD = 12
rename = pathlib.Path.replace

for fatal in itertools.count():
    if child := os.fork():
        if not (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])):
            break
        print(status, flush=True)
        assert status < 0
        continue
    moments = itertools.count()

    def replace(scratch, path):
        if next(moments) == fatal:  # While the file is half written
            os.truncate(scratch, scratch.stat().st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)
        rename(scratch, path)
        if next(moments) == fatal:  # Just after it has its name
            os.kill(os.getpid(), signal.SIGKILL)

    pathlib.Path.replace = replace
    folder = pathlib.Path(f"killed-{fatal}")
    extract.extract(extract.Request([sys.argv[1]], pathlib.Path("posts.csv"), cache_dir=folder))
    os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_extraction_resumes_to_the_same_features(posts, clip, monkeypatch):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    victims = subprocess.run([sys.executable, "-c", VICTIM, clip], capture_output=True, text=True, env=environment)
    # Four shards and the index, with two moments each.
    assert victims.stdout.split() == [str(-signal.SIGKILL)] * 10, victims.stderr
    monkeypatch.setattr(extract, "default_device", lambda: torch.device("cpu"))
    unbroken = features("killed-10/posts.h5")
    for moment in range(10):
        done = sarc_json("extract", "--encoder", clip, "--data", posts, "--cache-dir", f"killed-{moment}")
        assert done["reused"] == min(48, 12 * ((moment + 1) // 2))
        for name, values in features(Path(f"killed-{moment}/posts.h5")).items():
            np.testing.assert_allclose(values, unbroken[name], rtol=2e-3, atol=1e-4)
