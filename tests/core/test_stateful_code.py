"""User code whose results depend on its earlier calls resumes by reading from the start."""

import itertools
from collections import Counter

import numpy as np
import pytest

from feedline.core import from_arrays


def without_duplicates():
    seen = set()
    return lambda v: v not in seen and not seen.add(v)


def few_of_each():
    counts = Counter()

    def keep(v):
        counts[v % 3] += 1
        return counts[v % 3] <= 90

    return keep


def changes_only():
    last = None

    def keep(v):
        nonlocal last
        is_new, last = v // 7 != last, v // 7
        return is_new

    return keep


def every_third():
    numbers = itertools.count()
    return lambda v: next(numbers) % 3 == 0


class Unseen:
    def __init__(self):
        self.seen = {}

    def __call__(self, v):
        if v in self.seen:
            return False
        self.seen[v] = True
        return True


ROWS = [*range(400), *range(500)]


@pytest.mark.parametrize(
    "make", [without_duplicates, few_of_each, changes_only, every_third, Unseen]
)
def test_a_predicate_gets_its_state_back(make):
    def batches():
        return from_arrays({"v": ROWS}).filter(make(), "v").batch(5)

    first = iter(batches())
    given = [next(first)["v"] for _ in range(9)]
    given += [batch["v"] for batch in batches().iterator(state=first.state_dict())]
    assert np.concatenate(given).tolist() == list(filter(make(), ROWS))


def test_a_predicate_that_only_counts_its_calls_is_not_replayed():
    calls, total = [], 0

    def keep(v):
        nonlocal total
        total += 1
        calls.append(v)
        return v % 2

    rows = from_arrays({"v": range(1000)}).filter(keep, "v")
    first = iter(rows)
    for _ in range(400):
        next(first)
    calls.clear()
    assert next(rows.iterator(state=first.state_dict()))["v"] == 801
    assert min(calls) == 800


def test_a_cache_does_not_try_out_a_filter_of_duplicates(tmp_path):
    for _ in range(2):
        rows = from_arrays({"v": ROWS}).filter(without_duplicates(), "v").cache(tmp_path)
        assert rows.to_arrays()["v"].tolist() == list(range(500))


def test_learning_the_schema_does_not_feed_a_filter_of_duplicates():
    for rank in range(2):
        rows = from_arrays({"v": ROWS}).filter(without_duplicates(), "v").map(int, "v")
        assert rows.shard(2, rank).batch(10).to_arrays()["v"].tolist() == [*range(rank, 500, 2)]
