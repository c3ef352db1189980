"""`Json` values pass through a pipeline as they are."""

import json
import random

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays, read
from feedline.core.errors import UserCodeError
from feedline.schema import DataError, Json, JsonColumn, Schema, Tensor

VALUES = [
    [{"role": "user", "content": "é\n"}, {"z": None, "a": [1, 2.0]}],
    {"b": 1, "a": {"huge": -(2**63) - 1, "huger": 10**30, "nan": float("nan")}},
    [],
    None,
    "text",
    [1, 2],
    {"other": True},
    7,
]


def rows():
    return from_arrays({"id": np.arange(len(VALUES)), "v": JsonColumn.from_array(VALUES)})


def assert_unaltered(ds, name="v"):
    found = ds.to_arrays()
    assert len(found["id"]) == len(VALUES)
    assert repr(found[name].tolist()) == repr([VALUES[i] for i in found["id"]])


@pytest.mark.parametrize(
    "stages",
    [
        lambda ds: ds.shuffle(seed=1),
        lambda ds: ds.shuffle(buffer_size=3),
        lambda ds: ds.batch(3).unbatch(),
        lambda ds: ds.cache().shuffle(),
        lambda ds: ds.batch(3).cache().unbatch(),
        lambda ds: ds.map(lambda row: row | {"n": 1}).map(lambda row: row).cache(),
        lambda ds: ds.map(lambda v: v, "v"),
        lambda ds: ds.map(lambda row: row, num_parallel_workers=2),
        lambda ds: ds.map(lambda row: row, on_error="skip"),
        lambda ds: ds.flat_map(lambda row: [row]),
        lambda ds: ds.map_batches(lambda block: block).cache(),
        lambda ds: ds.filter(lambda row: row["v"] != 0),
        lambda ds: ds.take(3).concat(ds.skip(3).map_batches(lambda block: block)).shuffle(),
    ],
)
def test_stages_leave_values_alone(stages):
    ds = stages(rows())
    assert ds.schema["v"] == Json()
    assert_unaltered(ds)


def test_rows_and_batches_hold_plain_objects():
    assert repr([row["v"] for row in rows()]) == repr(VALUES)
    for batch in rows().batch(1):
        assert (batch["v"].dtype, batch["v"].shape) == (object, (1,))
    lists = list(rows().batch(4, collate_fn=lambda some: [row["v"] for row in some]))
    assert repr(lists) == repr([VALUES[:4], VALUES[4:]])


def test_a_cache_is_opened_again(tmp_path):
    assert_unaltered(rows().cache(tmp_path / "cache"))
    reopened = read(tmp_path / "cache")
    assert reopened.schema == Schema.from_json(reopened.schema.to_json()) == rows().schema
    assert_unaltered(reopened.shuffle())


def test_changing_a_value_does_not_reach_the_next_epoch():
    ds = rows().cache()
    next(iter(ds))["v"].clear()
    assert_unaltered(ds)


def test_what_a_map_makes_of_a_chat():
    chats = [[{"a": 1}, {"b": 2}], [{"c": 3}], [{"d": 4}, {"e": None}]]
    ds = from_arrays({"v": JsonColumn.from_array(chats)})
    shorter = ds.map(lambda row: {"v": row["v"][1:], "all": row["v"]}).to_arrays()
    assert shorter["v"].tolist() == [chat[1:] for chat in chats]
    assert shorter["all"].tolist() == chats
    assert ds.map(lambda chat: [len(chat), 0], "v").schema["v"] == Tensor((2,), np.int64)
    ids = ds.map(lambda chat: [5] * (len(chat) - 1), "v").to_arrays()["v"]
    assert (ids.dtype, ids.tolist()) == (np.int64, [[5], [], [5]])
    first = ds.map(lambda row: {"first": row["v"][0]}, output_types={"first": Json()})
    assert first.to_arrays()["first"].tolist() == [chat[0] for chat in chats]


@pytest.mark.parametrize("kind", ["generator", "list"])
def test_a_python_source_can_declare_it(kind):
    pairs = list(enumerate(VALUES))
    source = pairs if kind == "list" else lambda: iter(pairs)
    ds = GeneratorDataset(source, schema={"id": int, "v": Json()}, shuffle=False)
    assert repr([value for _, value in ds]) == repr(VALUES)


@pytest.mark.parametrize("value", [{1: "a"}, b"x", [{"a": {1, 2}}], np.datetime64("2024")])
def test_what_json_would_alter_is_refused(value):
    with pytest.raises(DataError, match="JSON"):
        Json().encode_example(value)
    with pytest.raises(UserCodeError, match=r"row 0.*'w'.*JSON"):
        rows().map(lambda row: {"w": value}, output_types={"w": Json()}).to_arrays()


def test_integers_of_any_size_at_any_place_are_exact():
    rng = random.Random(0)
    edges = [
        sign * (2**bits + step) for sign in (1, -1) for bits in (63, 64) for step in (-1, 0, 1)
    ]
    values = [["x" * rng.randrange(40), number] for number in edges * 30] + edges
    texts = [json.dumps(value).encode() for value in values]
    assert repr(JsonColumn.join(texts).tolist()) == repr(values)
