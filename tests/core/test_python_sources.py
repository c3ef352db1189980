import functools
import queue
import sqlite3

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, UserCodeError, from_arrays
from feedline.core._internal.sources import recording
from feedline.samplers import DistributedSampler, PKSampler, SequentialSampler
from feedline.schema import ClassLabel, Hashed, Tensor


def firsts(ds):
    return [row[0].tolist() for row in ds]


def test_a_generator_that_refills_one_array():
    def refill():
        buffer, items = np.zeros(3), [0]
        for i in range(500):
            buffer[:], items[0] = i, i
            yield buffer, {"inner": buffer[: 1 + i % 3]}, items

    rows = list(GeneratorDataset(refill, ["a", "b", "c"]).shuffle(50))
    assert sorted(a[0] for a, _, _ in rows) == list(range(500))
    assert all(a[0] == b["inner"][0] == c[0] for a, b, c in rows)


def test_an_indexable_source_shuffles_by_default():
    rows = [(i,) for i in range(40)]
    ds = GeneratorDataset(rows, ["v"])
    first, second = firsts(ds), firsts(ds)
    assert first != second and sorted(first) == sorted(second) == list(range(40))
    assert firsts(GeneratorDataset(rows, ["v"], shuffle=False)) == list(range(40))


def test_num_samples_never_repeats_a_row():
    rows = [(i,) for i in range(5)]
    assert sorted(firsts(GeneratorDataset(rows, ["v"], num_samples=9))) == list(range(5))
    assert len(set(firsts(GeneratorDataset(rows, ["v"], num_samples=3)))) == 3


def test_samplers_and_shards():
    rows = [(i, i % 3) for i in range(12)]

    def make(**options):
        return GeneratorDataset(rows, ["v", "label"], **options)

    assert firsts(make(sampler=[3, 3, 1])) == [3, 3, 1]
    assert firsts(make(sampler=SequentialSampler(10))) == [10, 11]
    assert [len(set(label)) for _, label in make(sampler=PKSampler(2)).batch(2)] == [1, 1, 1]
    for ranks in (
        [make(num_shards=5, shard_id=rank) for rank in range(5)],
        [make(sampler=DistributedSampler(5, rank)) for rank in range(5)],
    ):
        assert sorted(v for ds in ranks for v in firsts(ds)) == list(range(12))


def test_a_generator_runs_once_whatever_the_workers():
    starts = []

    def rows():
        starts.append(1)
        yield from ((i,) for i in range(10))

    assert firsts(GeneratorDataset(rows, ["v"], num_parallel_workers=3)) == list(range(10))
    assert starts == [1]


def test_a_generator_cannot_be_shuffled_fully_and_the_error_names_the_fixes():
    ds = GeneratorDataset(lambda: ((i,) for i in range(10)), ["v"])
    with pytest.raises(PipelineError, match=r"cache\(\).*buffer_size"):
        ds.shuffle()
    assert sorted(firsts(ds.cache().shuffle())) == list(range(10))


def test_a_one_shot_iterator_is_replayed():
    ds = GeneratorDataset(((i,) for i in range(100)), ["v"])
    next(iter(ds))
    assert firsts(ds) == firsts(ds) == list(range(100))


def test_a_one_shot_iterator_past_the_limit_raises_on_its_second_pass(monkeypatch):
    monkeypatch.setattr(recording, "RECORDING_LIMIT", 1000)
    ds = GeneratorDataset(((i,) for i in range(1000)), ["v"])
    assert len(firsts(ds)) == 1000
    with pytest.raises(PipelineError, match="cannot be read twice"):
        firsts(ds)


def test_column_types_convert_only_what_fits():
    ds = GeneratorDataset([(1, 2.5), (300, 1.0)], ["a", "b"], [np.uint8, None], shuffle=False)
    iterator = iter(ds)
    assert [value.dtype for value in next(iterator)] == [np.uint8, np.float64]
    with pytest.raises(ValueError, match=r"row 1, column 'a'.*300"):
        next(iterator)


def test_a_batch_never_rounds_rows_of_mixed_types():
    assert firsts(GeneratorDataset(lambda: iter([(1,), (2.5,)]), ["v"]).batch(2)) == [[1.0, 2.5]]
    with pytest.raises(ValueError, match=str(2**53 + 1)):
        firsts(GeneratorDataset(lambda: iter([(2**53 + 1,), (2.5,)]), ["v"]).batch(2))


def test_an_error_arrives_after_the_good_rows_and_never_looks_like_the_end():
    def rows():
        yield from ((i,) for i in range(7))
        raise KeyError("broken")

    iterator = iter(GeneratorDataset(rows, ["v"]))
    assert [next(iterator)[0] for _ in range(7)] == list(range(7))
    for _ in range(2):
        with pytest.raises(UserCodeError, match=r"row 7: KeyError"):
            next(iterator)


def test_map_arguments_follow_the_form():
    pairs = GeneratorDataset([(1, 10)], ["a", "b"])
    assert pairs.map(lambda a: a + 1)[0] == (2, 10)
    assert pairs.map(
        [lambda b: b + 1, lambda b: b * 2], "b", "c"
    ).create_dict_iterator().__next__() == {
        "a": 1,
        "c": 22,
    }
    assert pairs.map(lambda a, b: a + b, ["a", "b"], "sum", ["sum"])[0] == (11,)
    assert from_arrays({"a": [1]}).map(lambda row: {"b": row["a"] + 1})[0] == {"b": 2}


def test_map_batches_must_keep_the_rows():
    with pytest.raises(UserCodeError, match="filter_batches"):
        list(from_arrays({"a": np.arange(9)}).map_batches(lambda a: a[1:], "a"))


@pytest.mark.parametrize("method", ["random_map", "random_map_batches"])
def test_random_draws_depend_on_epoch_and_position_alone(method):
    def make(**workers):
        stage = getattr(from_arrays({"v": np.zeros(600)}), method)
        return stage(lambda v, rng: rng.random(np.shape(v)), "v", **workers)

    ds = make()
    first, second = ds.to_arrays()["v"], ds.to_arrays()["v"]
    assert len(set(first) | set(second)) == 1200
    assert make(num_parallel_workers=3, executor="thread").to_arrays()["v"].tolist() == list(first)


def test_a_row_draws_the_same_on_any_number_of_ranks():
    def draws(ranks, rank):
        ds = from_arrays({"v": np.zeros(30)}).shard(ranks, rank)
        return ds.random_map(lambda v, rng: rng.random(), "v").to_arrays()["v"].tolist()

    assert draws(3, 1) == draws(1, 0)[1::3]


class Restarts:
    def __iter__(self):
        self.count = 0
        return self

    def __next__(self):
        if self.count == 5000:
            raise StopIteration
        self.count += 1
        return (self.count,)


@pytest.mark.parametrize("source", [Restarts(), Restarts], ids=["object", "factory"])
def test_an_iterator_that_iter_restarts(source):
    ds = GeneratorDataset(source if isinstance(source, Restarts) else lambda: source(), ["v"])
    assert firsts(ds.take(9000)) == firsts(ds.take(9000)) == list(range(1, 5001))


def test_a_function_over_a_used_up_iterator_is_not_an_empty_epoch():
    shared = iter([(1,), (2,)])
    ds = GeneratorDataset(lambda: (row for row in shared), ["v"])
    assert firsts(ds) == [1, 2]
    with pytest.raises(PipelineError, match="none now"):
        firsts(ds)


@pytest.mark.parametrize("value", [np.ma.masked_equal([1, -999], -999), np.ma.masked])
def test_a_mask_is_never_dropped(value):
    with pytest.raises(UserCodeError, match="mask"):
        firsts(GeneratorDataset([(value,)], ["v"]))


def test_nanoseconds_are_kept():
    moment = pytest.importorskip("pandas").Timestamp("2024-01-01 00:00:00.000000001")
    assert GeneratorDataset([(moment,)], ["t"])[0][0] == moment.to_datetime64()


def test_columns_that_a_function_passes_through_keep_their_features():
    schema = {"site": Hashed(99), "kind": ClassLabel(["a", "b"])}
    ds = GeneratorDataset([{"site": "x", "kind": "a"}], schema=schema)
    mapped = ds.map_batches(lambda block: block | {"kind": block["kind"] + 5})
    assert dict(mapped.schema) == {"site": Hashed(99), "kind": Tensor((), np.int64)}


def test_no_rows_still_give_the_columns():
    assert from_arrays({"v": [1]}).take(0).map(abs, "v").to_arrays()["v"].tolist() == []


def over_an_iterator(values):
    shared = iter(values)
    return lambda: ((value,) for value in shared)


def over_a_queue(values):
    waiting = queue.SimpleQueue()
    for value in [*values, None]:
        waiting.put(value)

    def rows(source):
        while (value := source.get(timeout=5)) is not None:
            yield (value,)

    return functools.partial(rows, waiting)


def over_a_cursor(values):
    class Query:
        def __init__(self):
            self.state = {"cursor": sqlite3.connect(":memory:").cursor()}
            self.state["cursor"].execute("select value from json_each(?)", [str(list(values))])

        def __iter__(self):
            return (row for row in self.state["cursor"])

    return Query()


@pytest.mark.parametrize("source", [over_an_iterator, over_a_queue, over_a_cursor])
def test_looking_at_the_schema_takes_no_rows_from_what_a_function_uses_up(source):
    plain = GeneratorDataset(source(range(500)), ["v"])
    ds = plain.map(lambda v: v * 2)
    assert plain.schema == ds.schema and ds.element_spec
    assert firsts(ds) == list(range(0, 1000, 2))


def test_a_function_that_can_start_over_does_so_after_a_look_at_the_schema():
    values = [1, 2]
    ds = GeneratorDataset(lambda: ((value,) for value in values), ["v"])
    assert list(ds.schema) == ["v"]
    values[:] = [3, 4, 5]
    assert firsts(ds) == [3, 4, 5]


@pytest.mark.parametrize("index", [[2, 0, 1], [10, 20, 30], list("abc")])
def test_a_series_is_read_by_position(index):
    series = pytest.importorskip("pandas").Series([7, 8, 9], index)
    assert firsts(GeneratorDataset(series, ["v"], shuffle=False)) == [7, 8, 9]
    assert firsts(GeneratorDataset(series, ["v"], batch_sampler=[[2, 0], [1]])) == [[9, 7], [8]]
