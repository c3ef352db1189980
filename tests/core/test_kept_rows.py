"""A filter over a table becomes a list of rows, which stores nothing that user code has made."""

import random

import numpy as np
import pytest

from feedline.core import PipelineError, from_arrays, from_source
from feedline.schema import Schema, Tensor

ROWS = 600


def numbers():
    return from_arrays({"v": np.arange(ROWS), "gappy": np.where(np.arange(ROWS) % 3, 1, np.nan)})


def values(ds):
    return ds.to_arrays()["v"].tolist()


def with_noise(row):
    return row | {"noise": random.random()}


FILTERS = {
    "filter": lambda ds: ds.filter(lambda v: v % 3, "v"),
    "filter_batches": lambda ds: ds.filter_batches(lambda v: v % 3 > 0, "v"),
    "drop_missing": lambda ds: ds.drop_missing("gappy"),
    "two filters": lambda ds: ds.filter(lambda v: v % 6, "v").drop_missing("gappy"),
}
KEPT = [v for v in range(ROWS) if v % 3]
ORDERS = {
    "shuffle": lambda ds: ds.shuffle(seed=4),
    "blocks": lambda ds: ds.shuffle(seed=4, block_rows=16),
    "split": lambda ds: ds.split([0.7, 0.3], seed=4)[1],
    "sample": lambda ds: ds.sample([399, 0, 7, 7]),
    "shard": lambda ds: ds.shuffle(seed=4).shard(3, 1).batch(5),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", FILTERS)
def test_it_behaves_as_a_table_of_the_kept_rows(name, order):
    ds, expected = ORDERS[order](FILTERS[name](numbers())), ORDERS[order](from_arrays({"v": KEPT}))
    assert len(ds) == len(expected)
    assert [values(ds), values(ds)] == [values(expected), values(expected)]


@pytest.mark.parametrize("name", FILTERS)
def test_only_the_columns_that_it_judges_are_read_for_the_list(name):
    read = []

    class Wide:
        schema = Schema({"v": Tensor((), np.int64), "gappy": np.float64, "image": np.int64})

        def __len__(self):
            return ROWS

        def gather(self, indices, columns):
            read.extend(indices.tolist() if "image" in columns else ())
            return {"v": indices, "gappy": np.where(indices % 3, 1, np.nan), "image": -indices}

    _, test = FILTERS[name](from_source(Wide())).split([0.9, 0.1])
    assert len(test) == 40
    assert len(read) <= 64  # A few rows tell one source from another.
    read.clear()
    found = test.to_arrays()
    assert sorted(read) == sorted(found["v"].tolist()) == sorted((-found["image"]).tolist())


def test_the_predicate_runs_once_for_all_parts_and_epochs():
    calls = []
    parts = numbers().filter(lambda v: calls.append(v) or v % 3, "v").split([0.5, 0.5])
    for _ in range(2):
        assert sorted(v for part in parts for v in values(part.shuffle())) == KEPT
    assert calls == list(range(ROWS))


def test_a_map_of_other_columns_does_not_run_for_the_list():
    calls = []
    ds = numbers().map(lambda g: calls.append(g) or g, "gappy").filter(lambda v: v < 9, "v")
    assert (len(ds.shuffle()), calls) == (9, [])


def test_a_filter_that_keeps_nothing_gives_an_empty_table():
    ds = numbers().filter(lambda v: False, "v").shuffle()
    assert (len(ds), list(ds)) == (0, [])


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", FILTERS)
def test_noise_before_a_filter_is_drawn_anew_in_each_epoch(name, order):
    ds = ORDERS[order](FILTERS[name](numbers().map(with_noise)))
    assert set(ds.to_arrays()["noise"]).isdisjoint(ds.to_arrays()["noise"])


def test_noise_after_a_stream_that_has_to_be_cached_is_drawn_anew():
    ds = numbers().batch(7).unbatch().map(with_noise).drop_missing().shuffle()
    first, second = ds.to_arrays(), ds.to_arrays()
    assert sorted(first["v"].tolist()) == KEPT
    assert set(first["noise"]).isdisjoint(second["noise"])


@pytest.mark.parametrize(
    "stream",
    [
        lambda ds: ds.flat_map(lambda row: [with_noise(row)]),
        lambda ds: ds.batch(7).map(lambda batch: batch).unbatch(),
    ],
)
def test_results_that_shuffle_would_have_to_store_need_a_cache(stream):
    with pytest.raises(PipelineError, match=r"cache\(\)"):
        stream(numbers()).shuffle()
    assert sorted(values(stream(numbers()).cache().shuffle())) == list(range(ROWS))
