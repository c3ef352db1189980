"""User code whose results depend on its earlier calls resumes by reading from the start."""

import itertools
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from feedline.core import UserCodeError, from_arrays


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


def with_a_default():
    return lambda v, seen=set(): not (v in seen or seen.add(v))


def with_a_bound_method():
    add = (seen := set()).add
    return lambda v: not (v in seen or add(v))


def with_a_local_name():
    buckets = defaultdict(set)

    def keep(v):
        seen = buckets[v % 7]
        return not (v in seen or seen.add(v))

    return keep


class UnseenByAHelper(Unseen):
    def __call__(self, v):
        return self.is_new(v)

    def is_new(self, v):
        return v not in self.seen and not self.seen.update({v: True})


PREDICATES = [without_duplicates, few_of_each, changes_only, every_third, Unseen]
PREDICATES += [with_a_default, with_a_bound_method, with_a_local_name, UnseenByAHelper]
ROWS = [*range(400), *range(500)]


@pytest.mark.parametrize("make", PREDICATES)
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


@pytest.mark.parametrize("make", [without_duplicates, few_of_each])
def test_it_sees_each_row_once_before_a_shuffle(make):
    noisy = from_arrays({"v": ROWS, "x": ROWS}).map(lambda x: x + random.random(), "x")
    kept = noisy.map(int, "v").filter(make(), "v").shuffle().to_arrays()["v"]
    assert sorted(kept.tolist()) == sorted(filter(make(), ROWS))


def test_an_error_after_it_is_final():
    failures = iter([OSError("only once")])

    def flaky(v):
        if v == 300 and (failure := next(failures, None)):
            raise failure
        return v

    rows = iter(from_arrays({"v": ROWS}).filter(without_duplicates(), "v").map(flaky, "v"))
    for _ in range(2):
        with pytest.raises(UserCodeError, match="only once"):
            list(rows)
