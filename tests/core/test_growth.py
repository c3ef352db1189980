"""Work grows in proportion to the number of stages or inputs. It is counted in function calls."""

import json
import pickle
import sys

import numpy as np
import pytest

from feedline.core import Dataset, from_arrays


def numbers(start=0, stop=3):
    return from_arrays({"v": np.arange(start, stop)})


def values(rows):
    return [int(row["v"]) for row in rows]


def added(count):
    return [count, count + 1, count + 2]


def joined(count):
    return list(range(3 + count))


STAGES = {
    "map": (lambda ds, n: ds.map(lambda row: {"v": row["v"] + 1}), added),
    "map_batches": (lambda ds, n: ds.map_batches(lambda v: v + 1, "v"), added),
    "filter": (lambda ds, n: ds.filter(lambda v: v != 1, "v"), lambda count: [0, 2]),
    "concat": (lambda ds, n: ds.concat(numbers(3 + n, 4 + n)), joined),
    "concat of streams": (lambda ds, n: ds.concat(numbers(3 + n, 4 + n).drop_missing()), joined),
    "batch and unbatch": (lambda ds, n: ds.batch(2).unbatch(), lambda count: [0, 1, 2]),
}


def chain(name, count):
    ds = numbers()
    for number in range(count):
        ds = STAGES[name][0](ds, number)
    return ds


def calls_in(work):
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event == "call"

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(before)
    return count


@pytest.mark.parametrize("name", STAGES)
def test_four_times_the_stages_are_about_four_times_the_work(name):
    def use(count):
        ds = chain(name, count)
        assert list(ds.schema) == ["v"]
        assert ds.batch(100).to_arrays()["v"].tolist() == STAGES[name][1](count)
        iter(ds).state_dict()

    assert calls_in(lambda: use(160)) < 6 * calls_in(lambda: use(40))


@pytest.mark.parametrize("name", STAGES)
def test_a_thousand_stages_run_and_resume(name):
    ds = chain(name, 1000)
    rows = iter(ds)
    first = next(rows)
    rest = ds.iterator(state=json.loads(json.dumps(rows.state_dict())))
    assert values([first, *rest]) == STAGES[name][1](1000)


def test_a_thousand_inputs_can_be_copied_shuffled_and_mixed():
    copy = pickle.loads(pickle.dumps(chain("concat", 1000)))
    assert values(copy.shuffle()) == values(numbers(0, 1003).shuffle())
    assert sorted(values(Dataset.mix([numbers(n, n + 1) for n in range(1000)]))) == joined(997)


def test_each_function_of_a_long_chain_sees_each_row_once():
    seen, ds = [], numbers()
    for _ in range(200):
        ds = ds.map_batches(lambda v: seen.extend(v.tolist()) or v, "v")
    list(ds.batch(2))
    assert len(seen) == 200 * 3
