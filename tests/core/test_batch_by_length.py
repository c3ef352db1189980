"""`batch_by_length` on tables and streams, and the `axis` of the stages that go by length."""

import json
import random
from itertools import chain

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, StateError, from_arrays
from feedline.schema import DataError, Ragged, Tensor

BUDGET = 60


def table(lengths):
    numbers = np.arange(len(lengths))
    ids = Ragged.from_lengths(np.repeat(numbers + 1, lengths), lengths)
    return from_arrays({"n": numbers, "ids": ids})


def generated(lengths):
    rows = [{"n": n, "ids": [n + 1] * length} for n, length in enumerate(lengths)]
    types = {"n": np.int64, "ids": Tensor((None,), np.int64)}
    return GeneratorDataset(lambda: iter(rows), schema=types)


SOURCES = {
    "table": table,
    "shuffled": lambda lengths: table(lengths).shuffle(seed=2),
    "map": lambda lengths: table(lengths).map(lambda ids: ids.tolist(), "ids"),
    "filter": lambda lengths: table([*lengths, 99]).filter(lambda n: n < len(lengths), "n"),
    "generator": generated,
    "buffer": lambda lengths: table(lengths).shuffle(buffer_size=9),
}
TABLES = ["table", "shuffled", "map", "filter"]


def some_lengths(seed, count=None):
    rng = random.Random(seed)
    return [rng.randint(0, rng.choice([9, BUDGET])) for _ in range(count or rng.randint(30, 90))]


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


def states_of(iterator):
    states = [iterator.state_dict(), *(iterator.state_dict() for _ in iterator)]
    return json.loads(json.dumps(states))


def parts_of(source, lengths, ranks, even=True):
    shards = [SOURCES[source](lengths).shard(ranks, rank, even) for rank in range(ranks)]
    return [shard.batch_by_length("ids", BUDGET) for shard in shards]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
@pytest.mark.parametrize("count", [None, 900])
def test_each_row_once_within_the_budget_in_equal_steps(source, ranks, count):
    lengths = some_lengths(ranks, count)
    parts = parts_of(source, lengths, ranks)
    batches = [list(part.iterator(epoch=1)) for part in parts]
    assert len({len(own) for own in batches}) == 1
    assert source not in TABLES or len(parts[0]) == len(batches[0])
    assert sorted(chain(*numbers(chain(*batches)))) == list(range(len(lengths)))
    for batch in chain(*batches):
        rows = batch["n"].tolist()
        longest = max(lengths[n] for n in rows)
        assert len(rows) * longest <= BUDGET
        expected = [[n + 1] * lengths[n] + [0] * (longest - lengths[n]) for n in rows]
        assert batch["ids"].tolist() == expected


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("ranks", "count"), [(1, 40), (4, 40), (3, 900)])
def test_one_state_resumes_every_rank(source, ranks, count):
    parts = parts_of(source, some_lengths(5, count), ranks)
    states = states_of(parts[0].iterator(epoch=1))
    for part in parts:
        assert states_of(part.iterator(epoch=1)) == states
        expected = numbers(part.iterator(epoch=1))
        for step in range(0, len(states), len(states) // 8 + 1):
            assert numbers(part.iterator(state=states[step])) == expected[step:]


@pytest.mark.parametrize("source", TABLES)
@pytest.mark.parametrize("ranks", [(1, 3), (4, 1), (2, 3, 2), (5, 2, 4)], ids=str)
@pytest.mark.parametrize("even", [True, False])
def test_a_table_resumes_on_other_numbers_of_ranks(source, ranks, even):
    lengths, seen, state = some_lengths(0, 200), [], None
    for count in ranks:
        parts = parts_of(source, lengths, count, even)
        iterators = [part.iterator(state=state) if state else iter(part) for part in parts]
        for _ in range(4):
            seen += numbers(map(next, iterators))
        state = iterators[0].state_dict()
    rest = [numbers(iterator) for iterator in iterators]
    assert len({len(own) for own in rest}) == 1 or not even
    assert sorted(chain(*seen, *chain(*rest))) == list(range(200))


def test_a_stream_refuses_a_state_of_other_ranks():
    lengths = some_lengths(0)
    state = states_of(iter(parts_of("generator", lengths, 2)[0]))[2]
    with pytest.raises(StateError):
        parts_of("generator", lengths, 3)[0].iterator(state=state)


@pytest.mark.parametrize("other", [{"max_tokens": 61}, {"max_tokens": 60, "seed": 1}], ids=str)
def test_a_state_of_other_batches_is_refused(other):
    rows = table(some_lengths(0))
    state = states_of(iter(rows.batch_by_length("ids", 60)))[2]
    with pytest.raises(StateError):
        rows.batch_by_length("ids", **other).iterator(state=state)


@pytest.mark.parametrize("source", ["table", "generator"])
def test_uneven_ranks_get_each_row_once(source):
    lengths = [BUDGET] * 7
    parts = parts_of(source, lengths, 3, even=False)
    assert sorted(chain(*numbers(chain(*parts)))) == list(range(7))
    for part in parts_of(source, lengths, 3):
        with pytest.raises(PipelineError, match="7 rows, which need 7 batches"):
            list(part)


@pytest.mark.parametrize("source", ["table", "generator"])
def test_shard_may_also_follow(source):
    lengths = some_lengths(1)
    batches = SOURCES[source](lengths).batch_by_length("ids", BUDGET)
    for rank, part in enumerate(parts_of(source, lengths, 5)):
        assert numbers(batches.shard(5, rank).iterator(epoch=0)) == numbers(part)


def test_each_epoch_has_other_batches_with_little_padding():
    lengths = np.random.default_rng(0).permutation(3000)[:1500] + 500
    ds = table(lengths).batch_by_length("ids", 20_000)
    first, second = list(ds), list(ds)
    assert len(first) == len(second) == len(ds)
    common = set(map(frozenset, numbers(first))) & set(map(frozenset, numbers(second)))
    assert len(common) < len(first) / 10
    widths = [batch["ids"].shape[1] for batch in first]
    assert abs(np.corrcoef(widths, range(len(widths)))[0, 1]) < 0.3
    assert lengths.sum() > 0.98 * sum(batch["ids"].size for batch in first)
    assert lengths.sum() > 0.88 * 20_000 * len(first)


@pytest.mark.parametrize("source", ["table", "generator"])
def test_a_row_beyond_the_budget_raises(source):
    with pytest.raises(DataError, match=r"row 1 has a length of 61.*max_tokens=60"):
        list(SOURCES[source]([3, 61]).batch_by_length("ids", 60))


def test_no_rows_give_no_batches():
    assert list(table([1]).take(0).shard(2, 0).batch_by_length("ids", 9)) == []


def test_lengths_that_change_after_the_plan_raise():
    length = [3]
    ds = from_arrays({"n": range(9)}).map(lambda n: [n] * length[0], "n").batch_by_length("n", 9)
    assert len(ds) == 3
    length[0] = 4
    with pytest.raises(PipelineError, match="has planned for a length of 3"):
        list(ds)


def test_stages_that_leave_ranks_uneven_are_refused():
    rows = table(some_lengths(0))
    with pytest.raises(PipelineError, match="different numbers of steps"):
        rows.shard(2, 0).filter(bool, "n").batch_by_length("ids", BUDGET)
    with pytest.raises(PipelineError, match="before batch"):
        rows.batch(2).batch_by_length("ids", BUDGET)


FRAMES = [3, 20, 4, 19, 3, 20]
SPECTROGRAMS = {
    "stored": lambda: from_arrays({"mel": [np.ones((8, n), np.float32) for n in FRAMES]}),
    "computed": lambda: from_arrays({"n": FRAMES}).map(lambda n: np.ones((8, n)), "n", "mel"),
}


@pytest.mark.parametrize("source", SPECTROGRAMS)
@pytest.mark.parametrize("axis", [1, -1])
def test_axis_names_the_dimension_that_is_the_length(source, axis):
    rows = SPECTROGRAMS[source]()
    for ds in (
        rows.batch_by_length("mel", 60, axis=axis, mask=True),
        rows.bucket_by_length("mel", [10], 3, axis=axis, mask=True),
    ):
        assert sorted(batch["mel"].shape for batch in ds) == [(3, 8, 4), (3, 8, 20)]
        assert all((batch["mask"] == batch["mel"][:, 0]).all() for batch in ds)


def test_an_axis_that_rows_lack_is_refused():
    with pytest.raises(DataError, match="no axis 1"):
        list(table([1, 2]).batch_by_length("ids", 9, axis=1))
    with pytest.raises(DataError, match="single values of int64"):
        list(table([1, 2]).batch_by_length("n", 9))


@pytest.mark.parametrize(
    ("source", "expected", "marks"),
    [
        ("table", [[8, 5, 2, 1, 4], [3, 9]], [1, 6, 2, 0]),
        ("generator", [[9, 0], [4]], [0, 0, [], None]),
    ],
    ids=["table", "generator"],
)
def test_batches_and_states_stay_as_they_were_released(source, expected, marks):
    ds = SOURCES[source]([5, 1, 2, 5, 1, 2, 5, 1, 2, 5]).shard(2, 1).batch_by_length("ids", 10)
    assert numbers(ds.iterator(epoch=0)) == expected
    assert states_of(ds.iterator(epoch=0))[1]["marks"] == marks
