import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline.core import UserCodeError, from_arrays

ray = pytest.importorskip("ray")
pytestmark = pytest.mark.usefixtures("cluster")


def numbers(count):
    return from_arrays({"id": np.arange(count), "x": np.ones((count, 3))}).shuffle(seed=1)


def listed(ds):
    return [{name: column.tolist() for name, column in batch.items()} for batch in ds.loader()]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_results_and_order_are_those_of_a_local_run():
    def in_place(x, random):
        x += random.random()
        return x

    def pipeline(executor):
        return (
            numbers(600)
            .random_map(in_place, "x", executor=executor)
            .filter(lambda row: row["id"] % 3, executor=executor)
            .map_batches(lambda block: block | {"text": block["id"].astype(str)}, executor=executor)
            .batch(32)
        )

    assert listed(pipeline("ray")) == listed(pipeline(None))
    assert all(column.flags.writeable for column in next(iter(pipeline("ray"))).values())


def test_an_exception_arrives_after_the_rows_before_it():
    def fragile(number):
        return 1 // (int(number) - 40)

    received = []
    with pytest.raises(UserCodeError, match="row 40: ZeroDivisionError") as caught:
        for row in from_arrays({"id": np.arange(99)}).map(fragile, "id", executor="ray"):
            received.append(row)
    assert len(received) == 40
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_killed_worker_loses_no_row(tmp_path):
    def die_once(number):
        if number == 77 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    ds = numbers(200)
    assert listed(ds.map(die_once, "id", executor="ray").batch(16)) == listed(ds.batch(16))
    assert (tmp_path / "died").exists()


def test_a_row_that_always_kills_its_worker_raises(monkeypatch):
    import ray

    from feedline.ray import executor

    monkeypatch.setattr(
        executor, "_run", ray.remote(num_cpus=1, max_retries=1)(executor.run_user_code)
    )
    with pytest.raises(UserCodeError, match="failed on row 0"):
        list(numbers(1).map(lambda row: os._exit(1), executor="ray"))


def test_closing_stops_the_tasks(tmp_path):
    def slow(number):
        if number:
            (tmp_path / "began").touch()
            time.sleep(600)
        return number

    with iter(from_arrays({"id": np.arange(9)}).map(slow, "id", executor="ray")) as rows:
        next(rows)
        wait_for((tmp_path / "began").exists)
    wait_for(lambda: ray.available_resources().get("CPU") == 2)


def test_both_nodes_work_and_one_may_be_lost(cluster, tmp_path):
    (doomed,) = cluster.worker_nodes
    doomed_id, stuck = doomed.node_id, tmp_path / "stuck"

    def where(number):
        node = ray.get_runtime_context().get_node_id()
        time.sleep(0.002)
        if number >= 100 and node == doomed_id:
            stuck.touch()
            time.sleep(600)
        # While the head node is busy here, the next task has to go to the other one.
        while number >= 100 and not stuck.exists():
            time.sleep(0.05)
        return number

    ds = from_arrays({"id": np.arange(600)}).map(where, "id", executor="ray")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(list, ds)
        try:
            wait_for(stuck.exists)
        finally:
            stuck.touch()
            cluster.remove_node(doomed, allow_graceful=False)
        assert [row["id"] for row in received.result()] == list(range(600))
    cluster.add_worker()


def test_it_starts_no_cluster_by_itself():
    program = """
from feedline.core import from_arrays
list(from_arrays({"id": [1]}).map(abs, "id", executor="ray"))
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "call ray.init() first" in run.stderr
