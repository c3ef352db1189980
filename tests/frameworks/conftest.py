import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

# These are read when the libraries are imported.
os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", NO_GCE_CHECK="true")

TWO_RANKS = {
    "WORLD_SIZE": "2",
    "LOCAL_WORLD_SIZE": "2",
    "MASTER_ADDR": "127.0.0.1",  # Accelerate wants these two, although the group exists already.
    "MASTER_PORT": "1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}


@pytest.fixture(scope="session")
def on_two_ranks():
    """Calls a test module's function with a folder. A rank that dies gives its exit code."""

    def run(function, folder):
        script = Path(__file__).with_name("ranks.py")
        command = [sys.executable, script, folder, function.__code__.co_filename, function.__name__]
        ranks = [
            subprocess.Popen(command, env=os.environ | TWO_RANKS | {"RANK": n, "LOCAL_RANK": n})
            for n in "01"
        ]
        try:
            codes = [rank.wait(280) for rank in ranks]
        finally:
            for rank in ranks:
                rank.kill()
        results = folder / "result-0.json", folder / "result-1.json"
        return [
            code or json.loads(path.read_text()) for code, path in zip(codes, results, strict=True)
        ]

    return run
