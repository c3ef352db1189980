"""The quick ways for usual values and for runs of rows give what the general ways give."""

import pickle
import sys
from datetime import UTC, datetime

import numpy as np
import pytest

from feedline.core import GeneratorDataset, UserCodeError, from_arrays
from feedline.core._internal.workers._generators import RowGenerators
from feedline.samplers import SubsetSampler, WeightedRandomSampler
from feedline.samplers.keys import uniforms
from feedline.schema import TextColumn


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2], [3], [-(2**63), 2**63 - 1]],
        [[0.5], [1.5, float("inf")]],
        [[2**63], [2**64 - 1, 2**63]],
        [[0.5, 2], [1, 2.5]],
        [[True], [False, True]],
    ],
)
def test_lists_that_a_map_returns_keep_their_values(rows):
    mapped = from_arrays({"i": range(len(rows))}).map(lambda i: rows[i], "i")
    results = [row["i"] for row in mapped]
    assert [result.tolist() for result in results] == rows
    assert [result.dtype for result in results] == [np.array(row).dtype for row in rows]


def test_an_integer_past_int64_among_others_keeps_its_value():
    values = [5, 6, 7, 2**63 + 1, 8]
    assert [int(row["v"]) for row in GeneratorDataset(lambda: ({"v": v} for v in values))] == values


def test_a_row_with_as_many_other_keys_is_refused():
    rows = [{"a": 1, "b": 2}] * 3 + [{"a": 1, "c": 2}]
    with pytest.raises(UserCodeError, match=r"row 3: a dict with the keys \['a', 'c'\]"):
        list(GeneratorDataset(lambda: iter(rows)))


def test_datetimes_with_and_without_a_zone_make_one_column():
    times = [datetime(1969, 5, 6, 7, 8, 9, 10), datetime(2024, 2, 29, tzinfo=UTC)] * 4
    column = GeneratorDataset(lambda: ({"t": t} for t in times)).to_arrays()["t"]
    assert column.dtype == "datetime64[us]"
    assert column.tolist() == [t.replace(tzinfo=None) for t in times]


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 2, 1, 3], [1, 1, 3], [2, 3], [3]])
def test_rows_that_nearly_follow_one_another_are_copies_in_their_order(order):
    x, words = np.arange(8).reshape(4, 2), ["a", "bb", "", "dddd"]
    rows = from_arrays({"x": x, "word": TextColumn.from_array(words)})
    (batch,) = rows.sample(SubsetSampler(order)).batch(4)
    assert batch["x"].tolist() == x[order].tolist() and not np.shares_memory(batch["x"], x)
    assert batch["word"].tolist() == [words[i] for i in order]


@pytest.mark.parametrize("count", [1, 2, 3, 64, 1000])
def test_weighted_draws_are_those_of_a_binary_search(count):
    weights = np.random.default_rng(count).integers(0, 3, count) + (np.arange(count) == count // 2)
    totals, positions = np.cumsum(weights / weights.max()), np.arange(5, 305)
    expected = np.searchsorted(totals, uniforms(positions, 7) * totals[-1], side="right")
    assert np.array_equal(WeightedRandomSampler(weights).order(count, 7)(positions), expected)


@pytest.mark.parametrize("position", [0, 1, 2**32, 2**63 - 1])
@pytest.mark.parametrize("key", [0, 7, 2**32 + 5, 2**64 - 1])
def test_a_rows_generator_is_the_one_that_numpy_makes_of_its_seed(key, position):
    ours = RowGenerators(key, np.array([position]))[0]
    theirs = np.random.default_rng(key << 64 | position)
    assert ours.bit_generator.state == theirs.bit_generator.state
    assert ours.spawn(2)[1].random() == theirs.spawn(2)[1].random()
    assert pickle.loads(pickle.dumps(ours)).spawn(1)[0].random() == theirs.spawn(1)[0].random()


def mixed_up(block, rng):
    return {"v": rng.permutation(block["v"]), "size": np.full(len(block["v"]), len(block["v"]))}


@pytest.mark.parametrize("executor", [None, "thread"])
@pytest.mark.parametrize("ranks", [1, 3])
def test_random_blocks_do_not_depend_on_how_many_are_read_at_once(ranks, executor):
    rows = from_arrays({"v": np.arange(9000)}).shard(ranks, ranks - 1)
    mapped = rows.random_map_batches(mixed_up, num_parallel_workers=1, executor=executor)
    some = range(0, len(mapped), 211)
    one_by_one = [mapped[i]["v"] for i in some]
    for size in (100, 256, 700):
        batches = list(mapped.batch(size).iterator(epoch=0))
        values, sizes = (np.concatenate([b[name] for b in batches]) for name in ("v", "size"))
        assert values[some].tolist() == one_by_one
        assert sorted(values) == list(range(ranks - 1, 9000, ranks))
        assert set(sizes) == {256, len(values) % 256}


def test_only_whole_random_blocks_come_before_an_error():
    def checked(v):
        return 1 // int(v != 5000) * v

    rows = from_arrays({"v": np.arange(9000)}).map(checked, "v").random_map_batches(mixed_up)
    seen = []
    with pytest.raises(UserCodeError, match="row 5000"):
        seen.extend(row["v"] for row in rows)
    assert sorted(seen) == list(range(5000 // 256 * 256))


def test_a_null_of_arrow_that_covers_bytes_is_empty_text():
    pa = pytest.importorskip("pyarrow")
    _, offsets, data = pa.array(["a", "hidden", "c"]).buffers()
    texts = pa.Array.from_buffers(pa.string(), 3, [pa.py_buffer(b"\x05"), offsets, data])
    assert from_arrays({"t": texts}).to_arrays()["t"].tolist() == ["a", "", "c"]


def test_a_worker_does_not_import_the_stages():
    def has_stages(_):
        return "feedline.core._internal.stages" in sys.modules

    rows = from_arrays({"v": range(4)}).map(has_stages, "v", num_parallel_workers=2)
    assert rows.to_arrays()["v"].tolist() == [False] * 4


@pytest.mark.parametrize("wrap", [list, tuple, lambda rows: memoryview(rows[0]).tolist()])
def test_uneven_results_over_a_reused_buffer_are_copies(wrap):
    buffer = np.zeros(9, np.int64)

    def filled(n):
        buffer[:] = n
        return {"v": wrap([buffer[:n]])}

    rows = from_arrays({"n": range(1, 10)}).map(lambda row: filled(row["n"]))
    assert [row["v"].ravel().tolist() for row in list(rows)] == [[n] * n for n in range(1, 10)]
