"""After user code, a column has the kind and dtype of the schema in every batch."""

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays
from feedline.schema import DataError, Ragged, Sequence, Tensor

ROWS = 400

MAKERS = {
    "map": lambda f: from_arrays({"v": np.arange(ROWS)}).map(lambda v: f(int(v)), "v"),
    "flat_map": lambda f: from_arrays({"v": np.arange(ROWS)}).flat_map(lambda v: [f(int(v))], "v"),
    "generator": lambda f: GeneratorDataset(lambda: ({"v": f(v)} for v in range(ROWS))),
}
FITTING = {
    "lengths that become equal": (lambda v: [v] * (v % 3 if v < 9 else 2), Ragged, np.int64),
    "lists that become empty": (lambda v: [v] * (v < 5), Ragged, np.int64),
    "lists that are empty at first": (lambda v: [v] * (v > 300), Ragged, np.int64),
    "words": (lambda v: ["a"] * (v < 5), Ragged, np.dtypes.StringDType()),
    "floats that become whole": (lambda v: v if v > 5 else 0.5, np.ndarray, np.float64),
    "equal lengths": (lambda v: np.full(2, v, np.int16), np.ndarray, np.int16),
}


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("name", FITTING)
def test_every_batch_has_one_kind_and_dtype(name, maker, size):
    function, kind, dtype = FITTING[name]
    ds = MAKERS[maker](function).batch(size)
    columns = [batch["v"] for batch in ds]
    assert {(type(column), column.dtype) for column in columns} == {(kind, np.dtype(dtype))}
    assert (None in ds.schema["v"].shape, ds.schema["v"].dtype) == (kind is Ragged, dtype)
    rows = [row for column in columns for row in column.tolist()]
    assert rows == [np.asarray(function(v)).tolist() for v in range(ROWS)]


MISFITS = {
    "longer": (lambda v: [v] * (2 + (v == 250)), Tensor((None,), np.int64)),
    "a fraction": (lambda v: 0.5 if v == 250 else v, np.float64),
    "too large": (lambda v: 300 if v == 250 else np.int8(1), np.int16),
}


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("name", MISFITS)
def test_a_row_that_does_not_fit_raises_in_its_turn_and_names_the_fix(name, maker):
    batches = []
    with pytest.raises(DataError, match=r"row 250, column 'v'.*output_types="):
        batches.extend(MAKERS[maker](MISFITS[name][0]).batch(10))
    assert len(batches) == 25


@pytest.mark.parametrize("name", MISFITS)
def test_output_types_makes_it_fit(name):
    function, declared = MISFITS[name]
    ds = from_arrays({"v": np.arange(ROWS)}).map(function, "v", output_types=declared)
    columns = [batch["v"] for batch in ds.batch(10)]
    assert len({(type(column), column.dtype) for column in columns}) == 1
    assert [row for c in columns for row in c.tolist()] == [function(v) for v in range(ROWS)]


def test_output_types_by_name_and_for_lists_that_are_always_empty():
    types = {"ids": Sequence(np.int32), "weight": np.float32}
    ds = from_arrays({"v": [1, 2]}).map(lambda row: {"ids": [], "weight": 1}, output_types=types)
    (batch,) = ds.batch(2)
    assert (type(batch["ids"]), batch["ids"].dtype) == (Ragged, np.int32)
    assert batch["weight"].dtype == np.float32


@pytest.mark.parametrize("value", [300, 0.5, -1])
def test_output_types_never_changes_a_value(value):
    with pytest.raises(DataError, match="row 1"):
        list(from_arrays({"v": [1, value]}).map(lambda v: v, "v", output_types=np.uint8))


@pytest.mark.parametrize("maker", MAKERS)
def test_padding_takes_any_lengths(maker):
    ds = MAKERS[maker](lambda v: [v] * {250: 5, 251: 0}.get(v, 2))
    padded = [batch["v"] for batch in ds.padded_batch(2, padding_values=-1)]
    assert padded[125].tolist() == [[250] * 5, [-1] * 5]
    assert {column.dtype for column in padded} == {np.dtype(np.int64)}
    bucketed = [batch["v"].shape for batch in ds.bucket_by_length("v", [1, 3], ROWS)]
    assert bucketed == [(1, 0), (ROWS - 2, 2), (1, 5)]


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    "rows",
    [
        [[b"a\0", b""], [], [b"\xff\0\0"], [b"\0"]],
        [[b"a\0", b""], [b"\0", b"b"]],
        [[]] * 3000 + [[b"late\0"]],
    ],
    ids=["ragged", "even", "late"],
)
def test_lists_of_bytes_come_back_from_a_cache(rows, is_stored, tmp_path):
    for _ in range(2):
        ds = from_arrays({"n": range(len(rows))}).map(lambda row: row | {"v": rows[row["n"]]})
        found = ds.cache(tmp_path if is_stored else None).shuffle().to_arrays()
        assert found["v"].tolist() == [rows[n] for n in found["n"]]


@pytest.mark.parametrize("name", FITTING)
def test_a_resumed_pass_has_the_kind_and_dtype_of_the_uninterrupted_one(name):
    function, kind, dtype = FITTING[name]
    whole, resumed = (MAKERS["map"](function).batch(10) for _ in range(2))
    batches = iter(whole)
    next(batches)
    column = next(resumed.iterator(state=batches.state_dict()))["v"]
    assert (type(column), column.dtype, resumed.schema) == (kind, dtype, whole.schema)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_whose_own_rows_are_equally_long_has_the_kind_of_the_others(rank):
    ds = MAKERS["map"](lambda v: [v] * (2 if v % 2 else 1 + v % 3)).shard(2, rank).batch(9)
    assert {type(batch["v"]) for batch in ds} == {Ragged}


@pytest.mark.parametrize("name", ["lengths that become equal", "lists that become empty", "words"])
def test_lists_that_are_made_for_whole_batches_have_one_kind_and_dtype(name):
    function, kind, dtype = FITTING[name]
    ds = from_arrays({"v": np.arange(ROWS)}).batch(7)
    columns = [b["v"] for b in ds.map_batches(lambda v: list(map(function, v.tolist())), "v")]
    assert {(type(column), column.dtype) for column in columns} == {(kind, np.dtype(dtype))}


def test_learning_the_kinds_takes_no_rows_from_a_source_that_is_used_up():
    def rows():
        lines = iter(range(ROWS))
        return GeneratorDataset(lambda: ({"v": v} for v in lines))

    def values(batches):
        return sorted(v for batch in batches for v in batch["v"].tolist())

    first = iter(rows().batch(4))
    next(first)
    assert values(rows().batch(4).iterator(state=first.state_dict())) == list(range(4, ROWS))
    assert values(rows().shard(2, 1).batch(4)) == list(range(1, ROWS, 2))
    assert values(rows().shuffle(buffer_size=5).batch(4).iterator(epoch=1)) == list(range(ROWS))


def test_a_first_batch_that_shows_no_type_decides_nothing():
    batches = from_arrays({"v": range(6)}).batch(3)
    later = batches.map(lambda v: np.array([x for x in v if x > 3]), "v")
    assert list(later)[1]["v"].dtype == np.int64
    records = batches.map(lambda v: np.zeros(len(v), "i4,f4"), "v")
    assert [batch["v"].dtype.names for batch in records] == [("f0", "f1")] * 2
