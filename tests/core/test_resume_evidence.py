"""A state notices rows that have changed, and ranks see the same rows of a random generator."""

import json
import random

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, StateError, from_arrays


def state_after(ds, count):
    elements = iter(ds)
    for _ in range(count):
        next(elements)
    return json.loads(json.dumps(elements.state_dict()))


def generator_of(rows):
    return GeneratorDataset(lambda: iter(rows), ["v"])


def kept(rows):
    return from_arrays({"v": np.arange(200)}).filter(lambda v: v in rows, "v")


PIPELINES = {
    "a generator": generator_of,
    "a filtered generator": lambda rows: generator_of(rows).filter(lambda v: True).batch(2),
    "a generator in a buffer": lambda rows: generator_of(rows).shuffle(buffer_size=10),
    "a cached generator": lambda rows: generator_of(rows).cache().shuffle(),
    "kept rows": lambda rows: kept(rows).shuffle().batch(2),
    "a part of kept rows": lambda rows: kept(rows).split(0.9)[0],
    "cached kept rows": lambda rows: kept(rows).cache(),
}
ROWS = list(range(100))
OTHER_ROWS = {"fewer": ROWS[:3] + ROWS[4:], "as many": [*ROWS[:3], 150, *ROWS[4:]]}


@pytest.mark.parametrize("change", OTHER_ROWS)
@pytest.mark.parametrize("name", PIPELINES)
def test_a_state_resumes_the_same_rows_and_refuses_others(name, change):
    make = PIPELINES[name]
    state = state_after(make(ROWS), 20)
    assert repr(list(make(ROWS).iterator(state=state))) == repr(list(make(ROWS))[20:])
    with pytest.raises(StateError):
        next(make(OTHER_ROWS[change]).iterator(state=state))


def test_a_generator_that_replays_its_rows_in_another_order_is_refused():
    state = state_after(generator_of([0, 1, 2, 3, 4]), 3)
    with pytest.raises(StateError, match="other rows before row 3"):
        next(generator_of([1, 0, 2, 3, 4]).iterator(state=state))


def test_the_state_between_two_epochs_fits_any_rows():
    loader = kept(ROWS).shuffle().loader()
    list(loader)
    other = kept(ROWS[:10]).shuffle().loader()
    other.load_state_dict(loader.state_dict())
    assert (other.epoch, sorted(row["v"] for row in other)) == (1, ROWS[:10])


def shuffles_at_first():
    yield from random.sample(ROWS, len(ROWS))


def shuffles_as_it_goes():
    left = list(ROWS)
    while left:
        yield left.pop(np.random.randint(len(left)))  # noqa: NPY002


def values(elements):
    """The trainer draws between the elements, and each rank draws its own."""
    found = []
    for (v,) in elements:
        random.random(), np.random.rand()  # noqa: NPY002
        found += np.ravel(v).tolist()
    return found


SHARDED = {
    "shard": lambda rows, rank: GeneratorDataset(rows, ["v"]).shard(2, rank),
    "keywords": lambda rows, rank: GeneratorDataset(rows, ["v"], num_shards=2, shard_id=rank),
    "batches": lambda rows, rank: GeneratorDataset(rows, ["v"]).batch(5).shard(2, rank),
    "buffer": lambda rows, rank: (
        GeneratorDataset(rows, ["v"]).shuffle(buffer_size=9).shard(2, rank).batch(5)
    ),
}


@pytest.mark.parametrize("rows", [shuffles_at_first, shuffles_as_it_goes])
@pytest.mark.parametrize("name", SHARDED)
def test_ranks_divide_a_generator_that_shuffles_itself_anew_in_each_epoch(name, rows):
    ranks = [SHARDED[name](rows, rank) for rank in range(2)]
    first, second = (values(ranks[0]) + values(ranks[1]) for _ in range(2))
    assert sorted(first) == sorted(second) == ROWS
    assert first != second


def test_a_sharded_random_generator_resumes():
    whole, resumed = (SHARDED["shard"](shuffles_as_it_goes, 1) for _ in range(2))
    state = state_after(whole, 20)
    assert values(resumed.iterator(state=state)) == values(whole.iterator(epoch=0))[20:]


def test_a_sharded_generator_leaves_the_trainers_generator_alone():
    before = random.getstate()
    list(SHARDED["shard"](shuffles_at_first, 0))
    assert random.getstate() == before


@pytest.mark.parametrize(
    "stages", [lambda ds: ds.cache().shard(2, 0), lambda ds: ds.shard(2, 0).prefetch()]
)
def test_where_ranks_cannot_be_made_to_agree_it_raises(stages):
    with pytest.raises(PipelineError, match="global random generator"):
        list(stages(GeneratorDataset(shuffles_at_first, ["v"])))
