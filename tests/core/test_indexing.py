"""`ds[i]` and a DataLoader's batches of indices give what iterating gives."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline.core import from_arrays, from_source
from feedline.schema import Schema


def rows():
    return from_arrays({"v": np.arange(50), "text": [f"row {i}" for i in range(50)]})


PIPELINES = {
    "plain": lambda: rows(),
    "reordered": lambda: rows().skip(3).concat(rows()).repeat(2).take(120),
    "split": lambda: rows().split([0.5, 0.5])[1],
    "sharded": lambda: rows().shard(3, 1),
    "mapped": lambda: rows().map(lambda v: v * 2, "v"),
    "mapped in blocks": lambda: rows().map_batches(lambda b: b | {"w": b["v"] + 1}),
    "batched": lambda: rows().batch(7),
    "batched on one rank": lambda: rows().shard(2, 1).batch(4),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_indices_in_any_order_give_the_elements_of_a_pass(name):
    dataset = PIPELINES[name]()
    elements = list(dataset)
    indices = np.random.default_rng(0).integers(-len(elements), len(elements), 40).tolist()
    expected = [elements[index] for index in indices]
    np.testing.assert_equal([dataset[index] for index in indices], expected)
    np.testing.assert_equal(dataset.__getitems__(indices), expected)
    with pytest.raises(IndexError, match=f"outside a dataset of {len(elements)} elements"):
        dataset.__getitems__([0, len(elements)])


def test_lookups_follow_the_epoch():
    dataset = rows().shuffle()
    for _ in range(3):
        looked_up = [dataset[index]["v"] for index in range(50)]
        assert looked_up == [row["v"] for row in dataset]


def test_lookups_follow_a_table_that_grows():
    class Counting:
        schema, threads, count = Schema({"v": np.int64}), 2, 5

        def __len__(self):
            return self.count

        def gather(self, indices, names):
            return {"v": indices}

    dataset = from_source(table := Counting())
    assert dataset[-1]["v"] == 4
    table.count = 9
    assert dataset[-1]["v"] == dataset[8]["v"] == 8


def test_an_element_is_a_copy_and_sees_later_changes_to_the_arrays():
    matrix = np.zeros((4, 3))
    dataset = from_arrays({"x": matrix})
    dataset[1]["x"][:] = 7
    assert not matrix.any()
    matrix[1] = 5
    assert dataset[1]["x"].tolist() == [5, 5, 5]


def test_lookups_leave_no_thread_and_the_dataset_can_still_be_copied():
    dataset, threads = rows().shuffle(), threading.active_count()
    first = dataset[0]
    assert threading.active_count() <= threads
    assert pickle.loads(pickle.dumps(dataset))[0] == copy.copy(dataset)[0] == first


def test_threads_can_look_up_at_once():
    dataset = rows().shuffle()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(dataset.__getitem__, list(range(50)) * 20))
    assert found == list(dataset) * 20
