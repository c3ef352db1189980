"""Columns whose names or types only user code can tell."""

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays


def numbers(count=100):
    return from_arrays({"v": np.arange(count)})


@pytest.mark.parametrize("combine", [lambda a, b: a.concat(b), lambda a, b: a.mix([b])])
def test_tuples_have_the_order_of_the_first_input(combine):
    first = GeneratorDataset([(0, 1)] * 99, ["x", "y"], shuffle=False).flat_map(lambda x: [x], "x")
    second = GeneratorDataset([(1, 0)] * 99, ["y", "x"], shuffle=False)
    assert {(int(x), int(y)) for x, y in combine(first, second)} == {(0, 1)}


def test_all_inputs_decide_the_dtype():
    both = numbers().map(int, "v").concat(numbers().map(lambda v: v / 2, "v"))
    assert {batch["v"].dtype.name for batch in both.batch(10)} == {"float64"}


def test_a_label_is_found_when_only_another_column_is_wanted():
    rows = numbers(3).map(lambda row: row | {"w": 1}).zip(from_arrays({"g": [5, 6, 7]}))
    assert [v for b in rows.with_label("w").blocks(["g"]) for v in b["g"].tolist()] == [5, 6, 7]


def test_object_takes_anything():
    rows = numbers().map(lambda v: "a" if v < 90 else None, "v", output_types=object)
    assert rows.batch(8).to_arrays()["v"].tolist() == ["a"] * 90 + [None] * 10


def test_structured_arrays_pass():
    batch = next(iter(numbers().map(lambda v: np.zeros(1, "i4,f4"), "v").batch(8)))
    assert batch["v"].shape == (8, 1) and batch["v"].dtype.names == ("f0", "f1")


def test_a_declared_generator_is_not_read_far_ahead():
    made = []

    def rows():
        for v in range(200):
            made.append(v)
            yield {"v": v}

    next(iter(GeneratorDataset(rows, schema={"v": np.int64}).batch(2)))
    assert len(made) < 64


def test_the_schema_of_cached_batches_describes_rows():
    assert numbers().map(int, "v").batch(3).cache().element_spec["v"].shape == (None,)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float64", "M8[s]", "m8[ms]"])
def test_a_scalar_that_a_function_keeps_stays_as_it_was(dtype):
    column, kept = np.arange(500).astype(dtype), []

    def keep_some(row):
        if row["n"] % 7 == 0:
            kept.append(row["v"])
        return row

    rows = from_arrays({"v": column, "n": np.arange(500)}).map(keep_some)
    assert np.array_equal(rows.to_arrays()["v"], column) and kept == list(column[::7])


def in_either_order(v):
    return {"low": v, "high": v + 1000} if v % 3 else {"high": v + 1000, "low": v}


@pytest.mark.parametrize(
    "make",
    [
        lambda: GeneratorDataset(lambda: map(in_either_order, range(1, 500))),
        lambda: GeneratorDataset(list(map(in_either_order, range(1, 500))), shuffle=False),
        lambda: from_arrays({"v": range(1, 500)}).map(lambda row: in_either_order(row["v"])),
        lambda: from_arrays({"v": range(1, 500)}).flat_map(lambda r: [in_either_order(r["v"])]),
    ],
)
def test_dicts_whose_keys_come_in_another_order_do_not_swap_a_tuples_values(make):
    assert list(make().create_tuple_iterator()) == [(v, v + 1000) for v in range(1, 500)]
