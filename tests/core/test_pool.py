"""How many threads a pass has, and what runs on them."""

import math
import os
import threading
import time
import weakref
from itertools import islice

import numpy as np
import pytest

from feedline.core import from_source
from feedline.core._internal.engine import cpus
from feedline.core._internal.engine.threads import ThreadPool, map_in_order
from feedline.core.extend import Transform, available_cpus
from feedline.schema import Schema

RANK_VARIABLES = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_NTASKS_PER_NODE",
)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Pretends to a host of 64 CPUs, with an affinity, a launcher's variables and cgroups."""

    def pretend(affinity, variables=(), files=(), membership=""):
        for name in RANK_VARIABLES:
            monkeypatch.delenv(name, raising=False)
        for name, value in dict(variables).items():
            monkeypatch.setenv(name, value)
        for name, text in {"membership": membership, **dict(files)}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(affinity)), raising=False)
        monkeypatch.setattr(cpus, "_CGROUPS", tmp_path)
        monkeypatch.setattr(cpus, "_MEMBERSHIP", tmp_path / "membership")
        cpus._quota.cache_clear()

    yield pretend
    cpus._quota.cache_clear()


@pytest.mark.parametrize(
    ("affinity", "variables", "expected"),
    [
        (64, {}, 64),
        (3, {}, 3),
        (64, {"LOCAL_WORLD_SIZE": "8"}, 8),
        (16, {"LOCAL_WORLD_SIZE": "8"}, 2),
        (2, {"LOCAL_WORLD_SIZE": "8"}, 1),
        (64, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 16),
        (16, {"SLURM_NTASKS_PER_NODE": "4"}, 16),  # Each rank is bound to its own CPUs already.
        (64, {"LOCAL_WORLD_SIZE": "0", "MPI_LOCALNRANKS": "many"}, 64),
    ],
)
def test_affinity_and_ranks(machine, affinity, variables, expected):
    machine(affinity, variables)
    assert available_cpus() == expected


@pytest.mark.parametrize(
    ("files", "membership", "quota"),
    [
        ({"cpu.max": "max 100000\n"}, "0::/\n", 64),
        ({"cpu.max": "250000 100000\n"}, "0::/\n", 2.5),
        ({"a/cpu.max": "400000 100000\n", "a/b/cpu.max": "900000 100000\n"}, "0::/a/b\n", 4),
        ({"cpu/cpu.cfs_quota_us": "600000\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 6),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, "", 64),
    ],
)
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_least_quota_is_shared_among_the_ranks(machine, files, membership, quota, ranks):
    machine(64, {"LOCAL_WORLD_SIZE": str(ranks)}, files, membership)
    assert available_cpus() == math.ceil(quota / ranks)


class Overlap:
    """Holds the first calls until `wanted` are under way, and notes how many ever were."""

    def __init__(self, wanted):
        self.wanted, self.active, self.most, self.threads = wanted, set(), 0, set()

    def call(self):
        self.threads.add(threading.current_thread())
        self.active.add(threading.get_ident())
        self.most = max(self.most, len(self.active))
        deadline = time.monotonic() + 0.2
        time.sleep(0.001)
        while self.most < self.wanted and time.monotonic() < deadline:
            time.sleep(0.001)
        self.active.remove(threading.get_ident())


class Slow:
    schema = Schema({"v": np.int64})

    def __init__(self, on_gather=lambda: None, **optional):
        self.on_gather = on_gather
        vars(self).update(optional)

    def __len__(self):
        return 400

    def rows_per_gather(self, columns):
        return 10

    def gather(self, indices, columns):
        self.on_gather()
        return {"v": indices}


@pytest.mark.parametrize(("affinity", "threads"), [(1, 4), (16, 3), (16, 12)])
def test_a_third_party_source_gets_its_threads_and_no_more(machine, affinity, threads):
    machine(affinity)
    overlap = Overlap(threads)
    ds = from_source(Slow(overlap.call, threads=threads)).batch(10)
    assert ds.to_arrays()["v"].tolist() == list(range(400))
    assert overlap.most == threads


def test_a_source_that_names_no_threads_and_user_code_stay_in_the_callers_thread(machine):
    machine(16)
    overlap = Overlap(1)
    plain = from_source(Slow(overlap.call))
    mapped = from_source(Slow(threads=4)).map_batches(lambda v: overlap.call() or v, "v")
    assert len(list(plain.concat(mapped).shuffle().drop_missing().batch(50))) == 16
    assert overlap.threads == {threading.current_thread()}


def test_transforms_share_one_pool_which_ends_with_the_pass(machine):
    machine(3)
    overlap = Overlap(2)

    class Noting(Transform):
        def apply(self, block):
            overlap.call()
            return block

    ds = from_source(Slow(threads=2)).apply(Noting()).drop_missing().apply(Noting())
    assert [row["v"] for row in ds] == list(range(400))
    pool = overlap.threads - {threading.current_thread()}
    assert 2 <= len(pool) <= 3
    for thread in pool:
        thread.join(20)
        assert not thread.is_alive()


def test_results_are_freed_though_the_pools_thread_gets_no_turn(monkeypatch):
    monkeypatch.setattr(ThreadPool, "_serve", lambda self: None)
    results = map_in_order(np.ones, [1] * 99, 2)
    made = [weakref.ref(result) for result in islice(results, 50)]
    assert not any(result() is not None for result in made)
    results.close()
