"""Checking by blocks gives what `encode_example` gives for each row."""

import random
import tracemalloc
from datetime import UTC, date, datetime

import numpy as np
import pytest

from feedline.catalog import DatasetBuilder, load
from feedline.catalog.encoding import BlockEncoder
from feedline.schema import (
    ClassLabel,
    DataError,
    Feature,
    Hashed,
    Json,
    Schema,
    Sequence,
    Tensor,
    Text,
    Timestamp,
)

CASES = {
    "bytes": (Tensor((), np.uint8), [0, 255, 1.0, True, np.int8(3)], [256, -1, 0.5, "1", None]),
    "floats": (Tensor((), np.float32), [0.1, 2**70, np.float16(2), 3], [1e300, "a", [1.0]]),
    "pairs": (Tensor(2, int), [[1, 2], (3, 4), np.ones(2), range(2)], [[1], [[1], [1, 2]], 1]),
    "lists": (Tensor((None,), np.int16), [[], [1], [2, 3], np.arange(3)], [[2**20], [[1]], [0.5]]),
    "grids": (Tensor((None, 2), int), [[], [[1, 2]], np.ones((3, 2))], [np.ones((0, 3)), [1, 2]]),
    "text": (Text(), ["", "é", b"a", np.str_("b")], [5, "\ud800", b"\xff", {"a": "b"}]),
    "label": (ClassLabel(["a", "b"]), [0, np.uint8(1), "a", "b", b"b"], [2, -2, "c", 0.5]),
    "day": (
        Timestamp(unit="D"),
        [datetime(2020, 1, 2), date(1, 1, 1), datetime(2020, 1, 2, tzinfo=UTC), "2021-03-04", None],
        [datetime(2020, 1, 2, 3), 7],
    ),
}


def schema_and_rows(name, seed):
    """Odd seeds add a column that is not checked in bulk."""
    (feature, good, _), rng = CASES[name], random.Random(seed)
    values = rng.sample(good, rng.randint(1, 2))
    other = Hashed(9) if seed % 2 else Text()
    rows = [{"x": rng.choice(values), "file_name": f"{number}.txt"} for number in range(9)]
    return Schema({"x": feature, "file_name": other}), rows


@pytest.mark.parametrize("name", CASES)
def test_blocks_equal_rows_that_are_encoded_one_by_one(name):
    for seed in range(30):
        schema, rows = schema_and_rows(name, seed)
        block = BlockEncoder(schema, "rows").encode(rows)
        expected = schema.collate(list(map(schema.encode_example, rows)))
        for column in schema:
            assert block[column].dtype == expected[column].dtype
            assert block[column].shape == expected[column].shape
            assert block[column].tolist() == expected[column].tolist()


@pytest.mark.parametrize("name", CASES)
def test_the_first_bad_row_is_named(name):
    for seed in range(30):
        schema, rows = schema_and_rows(name, seed)
        rng, encoder = random.Random(seed), BlockEncoder(schema, "rows")
        encoder.encode(rows[:2])
        first = rng.randrange(2, 8)
        rows[first]["x"], rows[8] = rng.choice(CASES[name][2]), rng.choice([None, {}, rows[8]])
        with pytest.raises(DataError, match=rf"rows, row {first}( \({first}.txt\))?: column 'x'"):
            encoder.encode(rows[2:])


@pytest.mark.parametrize("row", [None, (1, 2), {"x": 1}, {"x": 1, "z": 2}])
@pytest.mark.parametrize("place", [0, 1])
def test_a_row_with_other_keys_is_refused(row, place):
    rows = [{"x": 1, "y": 2}] * place + [row]
    with pytest.raises(DataError, match=f"row {place}: expected a dict with the keys 'x', 'y'"):
        BlockEncoder(Schema({"x": int, "y": int}), "rows").encode(rows)


def test_a_generator_may_reuse_its_row_and_values():
    def rows():
        row = {"fixed": np.zeros(2), "list": [], "words": np.array(["a"], object)}
        for number in range(3):
            row["fixed"][:], row["words"][0] = number, str(number)
            row["list"].append(number)
            yield row

    schema = Schema({"fixed": Tensor(2), "list": Tensor((None,)), "words": Tensor(1, str)})
    block = BlockEncoder(schema, "rows").encode(rows())
    assert block["fixed"].tolist() == [[0, 0], [1, 1], [2, 2]]
    assert block["list"].tolist() == [[0], [0, 1], [0, 1, 2]]
    assert block["words"].tolist() == [["0"], ["1"], ["2"]]


@pytest.mark.parametrize("outer", [list, tuple])
def test_a_generator_may_reuse_lists_that_a_feature_of_its_own_keeps(outer):
    class Grid(Feature):
        shape, dtype = (1, 1), int

        def encode_example(self, value):
            return value

    def rows():
        grid = outer([[0]])
        for grid[0][0] in range(3):
            yield {"x": grid}

    block = BlockEncoder(Schema({"x": Grid()}), "rows").encode(rows())
    assert block["x"].ravel().tolist() == [0, 1, 2]


def test_a_long_row_that_begins_a_block_takes_only_its_own_room(tmp_path):
    lengths = [1] * 600
    lengths[2 + 32 + 512] = 1 << 20

    class Clips(DatasetBuilder):
        schema = Schema({"samples": Tensor((None,), np.uint8)})

        def generate(self, split, files):
            return ({"samples": np.ones(length, np.uint8)} for length in lengths)

    tracemalloc.start()
    try:
        clips = load(Clips, "train", tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 64 << 20
    assert clips.to_arrays()["samples"].lengths.tolist() == lengths


def test_lists_of_json_values_may_be_empty_in_the_first_block(tmp_path):
    calls = [[], [], [], [{"tool": "search"}, None], []]

    class Chats(DatasetBuilder):
        schema = Schema({"calls": Sequence(Json())})

        def generate(self, split, files):
            return ({"calls": each} for each in calls)

    assert [row["calls"].tolist() for row in load(Chats, "train", tmp_path)] == calls
