"""A two-node Ray cluster that listens on loopback and contacts nothing else."""

import os
import shutil
import tempfile

import pytest

# Ray reads these when it is imported, here and in its own processes.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    # Otherwise Ray swaps 127.0.0.1 for an address that it finds by routing to a public server.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_DATA_DISABLE_PROGRESS_BARS="1",
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
)

NODE = {
    "num_cpus": 1,
    "node_ip_address": "127.0.0.1",
    "include_dashboard": False,
    # A node that finds a TPU asks Google's metadata server about it.
    "resources": {"TPU": 0},
}
QUICK_TO_MISS_A_NODE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_failure_threshold": 3,
}


@pytest.fixture(scope="session")
def cluster():
    ray = pytest.importorskip("ray")
    pytest.importorskip("feedline.ray")
    from ray.cluster_utils import Cluster

    assert ray.util.get_node_ip_address() == "127.0.0.1"
    folder = tempfile.mkdtemp(prefix="ray")  # short, since sockets go in it
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        # Even with the dashboard and usage statistics off, this process probes cloud metadata.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        nodes = Cluster()
        try:
            nodes.add_node(**NODE, no_monitor=True, _system_config=QUICK_TO_MISS_A_NODE)
            nodes.add_worker = lambda: nodes.add_node(**NODE)
            nodes.add_worker()
            ray.init(nodes.address, _node_ip_address="127.0.0.1", log_to_driver=False)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()
            shutil.rmtree(folder, ignore_errors=True)
