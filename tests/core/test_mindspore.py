"""MindSpore's iterators and keywords."""

import os
import threading

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays


def pairs():
    return GeneratorDataset([(n, -n) for n in range(6)], ["a", "b"], shuffle=False)


@pytest.mark.parametrize("method", ["create_tuple_iterator", "create_dict_iterator"])
@pytest.mark.parametrize(
    ("options", "counts"),
    [({"num_epochs": 1}, [3, 0, 0, 0]), ({"num_epochs": 3}, [3, 3, 3, 0]), ({}, [3, 3, 3, 3])],
)
def test_an_iterator_lasts_its_epochs(method, options, counts):
    batches = getattr(pairs().batch(2), method)(output_numpy=True, do_copy=False, **options)
    assert [len(list(batches)) for _ in counts] == counts


def test_each_epoch_has_its_own_order():
    ds = from_arrays({"v": np.arange(30)}).shuffle(seed=1)
    rows = ds.create_dict_iterator(num_epochs=3)
    assert [list(rows) for _ in range(3)] == [list(ds.iterator(epoch=n)) for n in range(3)]


def test_a_dict_pass_and_a_tuple_pass_each_have_the_rows():
    ds = pairs()
    for _ in range(2):
        assert list(ds.create_tuple_iterator(["b", "a"], 1)) == [(-n, n) for n in range(6)]
        assert list(ds.create_dict_iterator(1)) == [{"a": n, "b": -n} for n in range(6)]


def test_a_closed_iterator_begins_no_further_epoch():
    rows = pairs().create_tuple_iterator()
    list(rows)
    rows.close()
    assert list(rows) == []


@pytest.mark.parametrize("count", [0, -2])
def test_a_number_of_epochs_that_means_nothing_is_refused(count):
    with pytest.raises(ValueError, match="num_epochs"):
        pairs().create_dict_iterator(num_epochs=count)


def test_without_python_multiprocessing_workers_are_threads():
    ds = pairs().map(
        operations=lambda a: [os.getpid(), threading.current_thread() is threading.main_thread()],
        input_columns=["a"],
        num_parallel_workers=2,
        python_multiprocessing=False,
        max_rowsize=16,
    )
    assert ds.to_arrays()["a"].tolist() == [[os.getpid(), False]] * 6


def test_a_misspelt_keyword_is_not_swallowed():
    with pytest.raises(TypeError, match="input_column"):
        pairs().map(int, input_column="a")


def test_a_batch_sampler_with_a_collate_fn():
    options = {"batch_sampler": [[3, 1], [0]], "shuffle": False, "max_rowsize": 6}
    assert [v.tolist() for (v,) in GeneratorDataset([5, 6, 7, 8], ["v"], **options)] == [
        [8, 6],
        [5],
    ]
    assert list(GeneratorDataset([5, 6, 7, 8], ["v"], collate_fn=sum, **options)) == [(14,), (5,)]
