"""Each job of the sweep runs, and its contenders give equally many rows."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

SWEEP = Path(__file__).resolve().parent.parent / "benchmarks" / "everyday"
PEERS = ["cv2", "pandas", "polars", "sagemaker_training", "sklearn", "torch", "webdataset"]


@pytest.mark.skipif(not all(map(find_spec, PEERS)), reason="it needs the peers")
def test_the_sweep_saves_every_job_with_the_losses_first(tmp_path):
    options = ["--sizes", "tiny", "--seconds", "0", "--json", tmp_path / "sweep.json"]
    options += ["--skip", "to_ray", "from_ray"]  # Starting a Ray node takes long.
    table = subprocess.check_output([sys.executable, SWEEP, *options], text=True)
    results = json.loads((tmp_path / "sweep.json").read_text())
    assert [line.split()[0] for line in table.splitlines()] == [each["job"] for each in results]
    ratios = [each["their_seconds"] / each["seconds"] for each in results]
    assert len(ratios) > 100 and ratios == sorted(ratios)
