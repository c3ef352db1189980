"""A Ray cluster that listens on loopback and contacts nothing else, for benchmarks and tests."""

import os
import tempfile
from contextlib import contextmanager
from unittest import mock

_NODE = {
    "node_ip_address": "127.0.0.1",
    "include_dashboard": False,
    # A node that finds a TPU asks Google's metadata server about it.
    "resources": {"TPU": 0},
}


def set_environment():
    """Call this before Ray is imported. Ray reads it then, here and in its own processes."""
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        # Otherwise Ray swaps 127.0.0.1 for an address that it finds by routing to a public server.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_DATA_DISABLE_PROGRESS_BARS="1",
        AWS_EC2_METADATA_DISABLED="true",
        NO_GCE_CHECK="true",
    )


@contextmanager
def cluster(nodes, cpus_per_node, **options_of_the_head):
    """Start the nodes and connect to them. The cluster's `add_worker()` starts one more."""
    import ray
    from ray.cluster_utils import Cluster

    assert ray.util.get_node_ip_address() == "127.0.0.1"
    with (
        # Its name is short, since sockets go in it.
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, RAY_TMPDIR=folder),
        # Even with the dashboard and usage statistics off, this process probes cloud metadata.
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        started, node = Cluster(), _NODE | {"num_cpus": cpus_per_node}
        try:
            started.add_node(**node, no_monitor=True, **options_of_the_head)
            started.add_worker = lambda: started.add_node(**node)
            for _ in range(nodes - 1):
                started.add_worker()
            ray.init(started.address, _node_ip_address="127.0.0.1", log_to_driver=False)
            yield started
        finally:
            ray.shutdown()
            started.shutdown()
