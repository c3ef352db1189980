import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, UserCodeError, from_arrays


def numbers(count):
    return from_arrays({"v": np.arange(count)})


def values(ds):
    return [row["v"].tolist() for row in ds]


@pytest.mark.parametrize(
    "options",
    [{}, {"num_parallel_workers": 2}, {"num_parallel_workers": 3, "executor": "thread"}],
)
def test_results_come_in_order_with_the_other_columns_repeated(options):
    counts = np.random.default_rng(0).integers(0, 4, 3000)
    ds = from_arrays({"count": counts, "name": [f"row {n}" for n in range(3000)]})
    found = ds.flat_map(range, "count", "step", **options).batch(64).to_arrays()
    expected = [(step, f"row {n}") for n, count in enumerate(counts) for step in range(count)]
    assert list(found) == ["step", "name"]
    assert list(zip(found["step"].tolist(), found["name"].tolist(), strict=True)) == expected


def test_whole_rows_become_any_rows():
    ds = numbers(3).flat_map(lambda row: ({"a": row["v"], "b": str(n)} for n in range(row["v"])))
    assert list(ds) == [{"a": 1, "b": "0"}, {"a": 2, "b": "0"}, {"a": 2, "b": "1"}]
    assert list(ds.schema) == ["a", "b"]


def test_tuples_stay_tuples():
    ds = GeneratorDataset(lambda: iter([(1, 2), (3, 4)]), ["a", "b"])
    both_ways = ds.flat_map(lambda a, b: [(a, b), (b, a)], ["a", "b"])
    assert list(both_ways) == [(1, 2), (2, 1), (3, 4), (4, 3)]


def test_an_array_that_is_refilled_is_copied_each_time():
    def windows(v):
        window = np.zeros(2, np.int64)
        for step in range(2):
            window[:] = v, step
            yield window

    assert values(numbers(2).flat_map(windows, "v")) == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_repeated_values_share_no_memory():
    ds = numbers(2).map(lambda row: {"n": 3, "v": np.zeros(1 + row["v"])}).flat_map(range, "n")
    assert values(ds.map(lambda v: np.add(v, 1, out=v), "v")) == [[1]] * 3 + [[1, 1]] * 3


def test_a_column_that_is_not_selected_still_decides_the_rows():
    ds = from_arrays({"n": [2, 0, 1], "v": [7, 8, 9]}).flat_map(range, "n").select("v")
    assert values(ds) == [7, 7, 9]


def test_a_long_run_without_results_is_not_the_end():
    ds = numbers(9000).flat_map(lambda v: [v] if v == 8999 else [], "v", output_types=np.int16)
    assert (values(ds), ds.schema["v"].dtype) == ([8999], np.int16)


@pytest.mark.parametrize("result", ["abc", b"abc", {"v": [1, 2]}, None, 5])
def test_a_single_value_is_not_taken_apart(result):
    with pytest.raises(UserCodeError, match="must return or yield rows"):
        list(numbers(1).flat_map(lambda v: result, "v"))


def test_no_result_comes_of_a_row_that_fails_half_way():
    def twice(v):
        yield v
        yield v + 0 // (int(v) - 2)

    found = []
    with pytest.raises(UserCodeError, match="at row 2"):
        found.extend(row["v"] for row in numbers(5).flat_map(twice, "v"))
    assert found == [0, 0, 1, 1]


def test_ranks_take_equal_steps_or_it_raises():
    ds = numbers(9).flat_map(lambda v: [v] * v, "v")
    ranks = [values(ds.shard(3, rank).batch(4).unbatch()) for rank in range(3)]
    assert ranks == [np.repeat(range(9), range(9))[rank::3].tolist() for rank in range(3)]
    with pytest.raises(PipelineError, match="flat_map between shard and batch"):
        numbers(9).shard(3, 0).flat_map(range, "v").batch(4)
