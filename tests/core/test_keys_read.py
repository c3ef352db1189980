"""A function that only looks up fixed keys in its row is given those columns alone."""

import numpy as np
import pytest

from feedline.core import UserCodeError, from_arrays, from_source
from feedline.core._internal.workers.subscripts import keys_read_by
from feedline.schema import JsonColumn


def within_inner_code(row):
    return [row["a"] for _ in range(row["b"])] + [(lambda: row["c"])()]


def as_generator(row, rng):
    first = row["a"]
    yield first + rng + row["b"]["inner"]


def assigning(row):
    row["a"] = row["b"]


def adding_in_place(row):
    row["a"] += 1


def rebinding(row):
    row = {"a": row["b"]}
    return row["a"]


def rebinding_in_inner_code(row):
    def swap():
        nonlocal row
        row = {}

    return swap(), row["a"]


def with_alias(row):
    other = row
    return row["a"], other["b"]


@pytest.mark.parametrize(
    ("function", "keys"),
    [
        (lambda row: row["a"] * row["b"], "ab"),
        (lambda row, other: (other, row["a"], other["b"]), "a"),
        (lambda row: sum(item for item in row["a"]), "a"),
        (within_inner_code, "abc"),
        (as_generator, "ab"),
    ],
)
def test_the_keys_are_found(function, keys):
    assert keys_read_by(function) == set(keys)


@pytest.mark.parametrize(
    "function",
    [
        lambda row: row,
        lambda row: row | {"b": row["a"]},
        lambda row: (row["a"], len(row)),
        lambda row: (row["a"], row.get("b")),
        lambda row: (row["a"], "b" in row),
        lambda row: (row["a"], "b", row),
        lambda row: (row["a"], f"{row}"),
        lambda row: (row["a"], {**row}),
        lambda row: row[row["a"]],
        lambda row: row["a" if row["b"] else "c"],
        lambda row, other: (row if other else other)["a"] + row["b"],
        lambda row, other: (row["a"], divmod(row, other)),
        lambda row, other: (row["a"], divmod(other, row)),
        lambda row: (row["a"], [row[key] for key in "bc"]),
        lambda row: (row["a"], lambda: row),
        lambda row: (row["a"], locals()),
        lambda row: (row["a"], eval("row['b']")),
        lambda *rows: rows[0]["a"],
        assigning,
        adding_in_place,
        rebinding,
        rebinding_in_inner_code,
        with_alias,
        len,
    ],
)
def test_any_other_use_may_see_all_keys(function):
    assert keys_read_by(function) is None


class Watched:
    def __init__(self):
        self.schema, self.read = dict.fromkeys("abc", np.int64), set()

    def __len__(self):
        return 5

    def gather(self, indices, columns):
        self.read.update(columns)
        return {name: indices * ord(name) for name in columns}


@pytest.mark.parametrize(
    ("stage", "read"),
    [
        (lambda ds: ds.map(lambda row: {"b": row["a"] // 97 * 98}), "a"),
        (lambda ds: ds.map_batches(lambda block: {"b": block["c"] // 99 * 98}), "c"),
        (lambda ds: ds.flat_map(lambda row: [{"b": row["b"]}]), "b"),
        (lambda ds: ds.filter(lambda row: row["a"] >= 0).select("b"), "ab"),
        (lambda ds: ds.filter(lambda row: row["a"] >= 0), "abc"),
    ],
)
def test_other_columns_are_read_only_if_they_go_on(stage, read):
    table = Watched()
    rows = stage(from_source(table))
    table.read.clear()
    assert [row["b"] for row in rows] == [98 * n for n in range(5)]
    assert table.read == set(read)


def test_a_missing_key_is_the_functions_own_error():
    with pytest.raises(UserCodeError, match="KeyError: 'b'"):
        list(from_arrays({"a": [1]}).map(lambda row: row["a"] + row["b"]))


def test_a_result_with_the_name_of_an_unread_json_column_is_json():
    rows = from_arrays({"n": [1], "turns": JsonColumn.join([b'[{"role": "user"}]'])})
    made = rows.map(lambda row: {"turns": [{"n": int(row["n"])}, {"m": None}]})
    assert next(iter(made))["turns"] == [{"n": 1}, {"m": None}]
