"""Arrays in memory are indexed and viewed without a pass, and give what a pass gives."""

import numpy as np
import pytest
import scipy.sparse

from feedline.core import from_arrays
from feedline.schema import Ragged, TextColumn

ROWS = 40


def columns():
    numbers = np.arange(ROWS)
    words = [f"é{'x' * n}\0" for n in numbers]
    return {
        "int": numbers,
        "backwards": numbers[::-1],
        "swapped": numbers.astype(">i4"),
        "half": numbers.astype(np.float16),
        "truth": numbers % 2 == 0,
        "time": numbers.astype("M8[s]"),
        "matrix": np.asfortranarray(numbers[:, None] * np.arange(3.0)),
        "nothing": np.zeros((ROWS, 0)),
        "strings": np.array(words, "T"),
        "unicode": np.array([f"é{n}" for n in numbers]),
        "utf8": TextColumn.from_array(["before", *words])[1:],
        "bytes": [word.encode() for word in words],
        "lists": Ragged.from_rows([np.arange(n % 5) for n in numbers]),
        "nested": {"a": numbers * 2, "b": words},
        "sparse": scipy.sparse.csr_matrix(np.eye(ROWS)),
    }


PIPELINES = {
    "plain": lambda ds: ds,
    "rearranged": lambda ds: ds.drop("half").rename(int="first").select("utf8", "first", "lists"),
    "labelled": lambda ds: ds.with_label("truth"),
}


def described(value):
    if isinstance(value, dict):
        return {name: described(part) for name, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(described, value))
    return type(value), str(getattr(value, "dtype", "")), repr(value)


@pytest.mark.parametrize("name", PIPELINES)
def test_an_index_gives_the_row_of_a_pass(name):
    ds = PIPELINES[name](from_arrays(columns()))
    expected = list(map(described, ds))
    assert [described(ds[i]) for i in range(ROWS)] == expected
    assert described(ds[np.int8(-1)]) == expected[-1]
    with pytest.raises(IndexError, match="outside a dataset of 40"):
        ds[ROWS]


def test_a_row_has_its_own_memory_and_sees_later_changes():
    given = columns()
    ds = from_arrays(given)
    row = ds[3]
    row["matrix"][:] = row["lists"][:] = -1
    assert given["matrix"].min() == given["lists"].values.min() == 0
    given["int"][3] = 77
    assert (row["int"], ds[3]["int"]) == (3, 77)


@pytest.mark.parametrize("keeps_bytes", [False, True])
@pytest.mark.parametrize("name", PIPELINES)
def test_read_only_blocks_equal_the_usual_ones(name, keeps_bytes):
    ds = PIPELINES[name](from_arrays(columns()))
    views, copies = (ds.blocks(keeps_bytes=keeps_bytes, read_only=each) for each in (True, False))
    assert list(map(described, views)) == list(map(described, copies))


def test_read_only_blocks_are_locked_views_of_all_rows():
    values = np.arange(1_000_000)
    ds = from_arrays({"v": values, "other": values})
    blocks = list(ds.blocks("v", read_only=True))
    assert len(blocks) > 1
    assert np.array_equal(np.concatenate([block["v"] for block in blocks]), values)
    assert list(blocks[0]) == ["v"]
    assert np.shares_memory(blocks[0]["v"], values)
    assert values.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        blocks[0]["v"][0] = 1
    assert not list(from_arrays({"v": values[:0]}).blocks(read_only=True))
