"""A two-node Ray cluster that listens on loopback and contacts nothing else."""

import runpy
from pathlib import Path

import pytest

ON_LOOPBACK = runpy.run_path(Path(__file__).parents[2] / "benchmarks/everyday/ray_on_loopback.py")
ON_LOOPBACK["set_environment"]()

QUICK_TO_MISS_A_NODE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_failure_threshold": 3,
}


@pytest.fixture(scope="session")
def cluster():
    pytest.importorskip("ray")
    pytest.importorskip("feedline.ray")
    with ON_LOOPBACK["cluster"](2, 1, _system_config=QUICK_TO_MISS_A_NODE) as nodes:
        yield nodes
