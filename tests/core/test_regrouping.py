"""Stages that change the number of rows resume from their parent's position."""

import json

import numpy as np
import pytest

from feedline.core import from_source
from feedline.schema import Ragged, Schema, Tensor


class Rows:
    """It notes the rows that are read, and is read in chunks of a given size."""

    schema = Schema({"v": np.int64, "gappy": np.float64, "ids": Tensor((None,), np.int64)})

    def __init__(self, count, chunk):
        self.count, self.chunk, self.read = count, chunk, []

    def __len__(self):
        return self.count

    def rows_per_gather(self, columns):
        return self.chunk

    def gather(self, indices, columns):
        self.read += indices.tolist()
        ids = Ragged.from_lengths(np.repeat(indices, indices % 5), indices % 5)
        return {"v": indices, "gappy": np.where(indices % 3, 1, np.nan), "ids": ids}


def bucketed(rows):
    waiting, batches = {False: [], True: []}, []
    for v in rows:
        bucket = waiting[v % 5 >= 2]
        bucket.append(v)
        if len(bucket) == 3:
            batches.append(list(bucket))
            bucket.clear()
    return batches + [bucket for bucket in waiting.values() if bucket]


def thirds_dropped(rows):
    return [v for v in rows if v % 3]


STAGES = {
    "filter": (lambda ds: ds.filter(lambda v: v % 3, "v"), thirds_dropped),
    "filter_batches": (lambda ds: ds.filter_batches(lambda v: v % 3 > 0, "v"), thirds_dropped),
    "drop_missing": (lambda ds: ds.drop_missing("gappy"), thirds_dropped),
    "skipping map": (
        lambda ds: ds.map(lambda gappy: int(gappy), "gappy", on_error="skip"),
        thirds_dropped,
    ),
    "unbatch": (lambda ds: ds.batch(4).unbatch(), list),
    "flat_map": (
        lambda ds: ds.flat_map(list, "ids"),
        lambda rows: [v for v in rows for _ in range(v % 5)],
    ),
    "buckets": (lambda ds: ds.bucket_by_length("ids", [2], 3), bucketed),
    "one on another": (
        lambda ds: (
            ds.flat_map(lambda v: [v, v], "v").drop_missing("gappy").bucket_by_length("ids", [2], 3)
        ),
        lambda rows: bucketed(v for v in thirds_dropped(rows) for _ in range(2)),
    ),
}


def values(elements):
    return [element["v"].tolist() for element in elements]


def states_of(ds):
    elements = ds.iterator(epoch=1)
    states = [elements.state_dict(), *(elements.state_dict() for _ in elements)]
    return json.loads(json.dumps(states))


@pytest.mark.parametrize("name", STAGES)
def test_states_do_not_depend_on_chunks_and_each_gives_the_rest(name):
    stage, model = STAGES[name]
    made = [stage(from_source(Rows(31, chunk)).shuffle(seed=1)) for chunk in (1, 7, 100)]
    expected = model(values(from_source(Rows(31, 1)).shuffle(seed=1).iterator(epoch=1)))
    states = states_of(made[0])
    assert states == states_of(made[1]) == states_of(made[2])
    assert len(states) == len(expected) + 1
    for count, state in enumerate(states):
        assert values(made[count % 3].iterator(state=state)) == expected[count:]


@pytest.mark.parametrize("name", STAGES)
def test_a_resumed_pass_saves_the_states_of_the_uninterrupted_one(name):
    ds = STAGES[name][0](from_source(Rows(31, 7)))
    states = states_of(ds)
    for count in range(0, len(states), 3):
        rest = ds.iterator(state=states[count])
        assert json.loads(json.dumps([rest.state_dict() for _ in rest])) == states[count + 1 :]


@pytest.mark.parametrize("name", STAGES)
def test_rows_long_before_the_state_are_not_read_again(name):
    (stage, model), source = STAGES[name], Rows(3000, 50)
    ds, expected = stage(from_source(source)), model(range(3000))
    elements = iter(ds)
    for _ in expected[:-10]:
        next(elements)
    state = elements.state_dict()
    source.read.clear()
    assert values(ds.iterator(state=state)) == expected[-10:]
    assert len(source.read) < 300
    assert len(json.dumps(state)) < 400


def test_the_predicate_is_called_for_the_remaining_rows_alone():
    calls = []
    ds = from_source(Rows(2000, 64)).filter(lambda v: calls.append(v) or v % 2, "v").batch(100)
    batches = iter(ds)
    for _ in range(9):
        next(batches)
    calls.clear()
    assert values(ds.iterator(state=batches.state_dict())) == [list(range(1801, 2000, 2))]
    assert calls == list(range(1800, 2000))


@pytest.mark.parametrize("name", STAGES)
def test_after_shard_the_state_of_one_rank_serves_the_other(name):
    stage, model = STAGES[name]
    first, second = (stage(from_source(Rows(40, 7)).shard(2, n, even=False)) for n in range(2))
    assert values(second.iterator(state=states_of(first)[4])) == model(range(1, 40, 2))[4:]
