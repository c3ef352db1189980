"""Stages sleep here, so the shares below do not depend on the machine's speed."""

import time

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays


def slow(v):
    time.sleep(0.02)
    return v


def quick(v):
    return v


def finished(ds):
    iterator = iter(ds)
    list(iterator)
    return iterator.stats()


@pytest.mark.parametrize("workers", [{}, {"num_parallel_workers": 2, "executor": "thread"}])
def test_the_slow_stage_is_the_bottleneck(workers):
    ds = from_arrays({"v": np.arange(20)}).map(quick, "v").map(slow, "v", **workers)
    stats = finished(ds.map(quick, "v", **workers).batch(8))
    assert (stats.rows, stats.elements, stats.bottleneck) == (20, 3, "map(slow)")
    assert [name for name, _ in stats.stages] == [
        "from_arrays(20 rows)",
        "map(quick)",
        "map(slow)",
        "map(quick)",
        "batch(8)",
    ]
    assert 0.2 <= stats.waited <= stats.seconds
    assert "rows/s" in repr(stats)


def test_a_slow_source_is_not_charged_to_the_stage_that_waits_for_it():
    ds = GeneratorDataset(lambda: ((slow(v),) for v in range(20)), ["v"]).filter(quick).prefetch()
    assert finished(ds).bottleneck.startswith("GeneratorDataset")


def test_a_slow_consumer_and_counts_in_mid_pass():
    iterator = iter(from_arrays({"v": np.arange(100)}).batch(7))
    assert iterator.stats().rows == 0
    next(iterator), next(iterator)
    time.sleep(12 * iterator.stats().waited)
    iterator.close()
    stats = iterator.stats()
    assert (stats.rows, stats.elements, stats.bottleneck) == (14, 2, "consumer")
