"""Generated pipelines against plain lists: order, length, shards and resume at every step."""

import json
import random
import warnings
from itertools import pairwise

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, Stream, from_arrays, from_source
from feedline.core import Table as BaseTable
from feedline.samplers import RandomSampler
from feedline.schema import Schema


class Table(BaseTable):
    """Hands out tiny chunks, on threads, so that every stage meets many seams."""

    schema = Schema({"v": np.int64})

    def __init__(self, values, grain, threads):
        self.values, self.grain, self.threads = np.array(values, np.int64), grain, threads

    def __len__(self):
        return len(self.values)

    def gather(self, indices, columns):
        return {"v": self.values[indices]}

    def rows_per_gather(self, columns):
        return self.grain


class Blocks(Stream):
    schema = Table.schema

    def __init__(self, values, grain):
        self.values, self.grain = np.array(values, np.int64), grain

    def blocks(self, columns):
        for start in range(0, len(self.values), self.grain):
            yield {"v": self.values[start : start + self.grain].copy()}


def source(rng, seams, first=0):
    values = list(range(first, first + rng.choice([0, 1, 2, 5, 9, 16, 23, 40])))
    grain, threads = seams.choice([1, 2, 3, 7, 100]), seams.choice([1, 2])
    make = rng.choice(
        [
            lambda: from_arrays({"v": np.array(values, np.int64)}),
            lambda: from_source(Table(values, grain, threads)),
            lambda: from_source(Table(values, grain, threads)),
            lambda: from_source(Blocks(values, grain)),
            lambda: GeneratorDataset(lambda: ({"v": v} for v in values), ["v"], [np.int64]),
            lambda: GeneratorDataset([{"v": v} for v in values], ["v"], [np.int64], shuffle=False),
        ]
    )
    return make(), values


def same_rows(before):
    return lambda after: sorted(after) == sorted(before)


def add_stage(rng, seams, ds, rows):
    """The longer pipeline, and its rows or a check of them."""
    n, seed = rng.randint(0, 12), rng.randint(0, 3)
    other, others = source(rng, seams, 1000)
    picks = [rng.randrange(len(rows)) for _ in range(n * bool(rows))]
    stages = [
        lambda: (ds.take(n * 2), rows[: n * 2]),
        lambda: (ds.skip(n), rows[n:]),
        lambda: (ds.map(lambda v: v + 1, "v"), [v + 1 for v in rows]),
        lambda: (ds.map_batches(lambda v: v * 2, "v"), [v * 2 for v in rows]),
        lambda: (ds.map(lambda v: v + 3, "v", executor="thread"), [v + 3 for v in rows]),
        lambda: (ds.filter(lambda v: v % 3, "v"), [v for v in rows if v % 3]),
        lambda: (ds.filter_batches(lambda v: v % 4 > 0, "v"), [v for v in rows if v % 4]),
        lambda: (ds.batch(n + 1).unbatch(), rows),
        lambda: (ds.batch(n + 1, True).unbatch(), rows[: len(rows) // (n + 1) * (n + 1)]),
        lambda: (ds.cache(), rows),
        lambda: (ds.prefetch(2), rows),
        lambda: (ds.concat(other), rows + others),
        lambda: (other.concat(ds), others + rows),
        lambda: (ds.zip(other.rename(v="w")).select("v"), rows[: len(others)]),
        lambda: (ds.sample(picks), [rows[i] for i in picks]),
        lambda: (ds.sample(RandomSampler(seed=seed)), same_rows(rows)),
        lambda: (ds.shuffle(seed=seed), same_rows(rows)),
        lambda: (ds.shuffle(seed=seed, block_rows=n + 1), same_rows(rows)),
        lambda: (ds.shuffle(n + 1, seed=seed), same_rows(rows)),
        lambda: (ds.mix([other], [1, 2], seed=seed), same_rows(rows + others)),
        lambda: (ds.repeat(2), lambda after: after[: len(rows)] == rows),
        lambda: (ds.repeat(0), []),
        lambda: (
            ds.random_map(lambda v, g: v * 10 + g.integers(10), "v"),
            lambda after: len(after) == len(rows),
        ),
        lambda: (
            ds.random_map_batches(lambda v, g: v * 10 + g.integers(10, size=len(v)), "v"),
            lambda after: [v // 10 for v in after] == rows,
        ),
    ]
    number = rng.randrange(len(stages))
    longer, expected = stages[number]()
    # An order stage moves ahead of user code, which then draws for other positions.
    if 14 <= number <= 18 and "random_map" in repr(ds):
        return longer, lambda after: len(after) == (len(picks) if number == 14 else len(rows))
    return longer, expected


def values(elements):
    return [np.asarray(element["v"]).tolist() for element in elements]


def pipeline(seed, seams_seed=0):
    rng, seams = random.Random(seed), random.Random(seams_seed * 7919 + seed)
    ds, rows = source(rng, seams)
    for _ in range(rng.randint(0, 4)):
        try:
            longer, expected = add_stage(rng, seams, ds, rows)
        except PipelineError:  # an order of stages that is refused, such as skip after shuffle
            continue
        ds, rows = longer, values(longer.iterator(epoch=1))
        assert expected(rows) if callable(expected) else rows == expected, ds
    return ds, rows, rng


def steps(rows, ranks, size, drop_remainder):
    """The batches of each rank, or None where equal steps are impossible."""
    edges = [*range(0, len(rows), ranks * size), len(rows)]
    tail = len(rows) % (ranks * size)
    if tail and drop_remainder:
        edges.pop()
    elif 0 < tail < ranks:
        if size == 1 or len(edges) == 2:
            return None
        edges[-2] = len(rows) - ranks
    spans = [range(a, b) for a, b in pairwise(edges)]
    return [[[rows[i] for i in span if i % ranks == r] for span in spans] for r in range(ranks)]


def states_of(iterator):
    states = [iterator.state_dict()]
    states += [iterator.state_dict() for _ in iterator]
    return json.loads(json.dumps(states))


SEEDS = range(80)


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_and_length_do_not_depend_on_seams(seed):
    ds, rows, _ = pipeline(seed)
    assert pipeline(seed, seams_seed=1)[1] == rows
    try:
        assert len(ds) == len(rows)
    except TypeError as error:
        assert "stream" in str(error)


@pytest.mark.parametrize("seed", SEEDS)
def test_resume_at_every_row(seed):
    ds, rows, _ = pipeline(seed)
    rebuilt = pipeline(seed, seams_seed=1)[0]
    for count, state in enumerate(states_of(ds.iterator(epoch=1))):
        assert values(rebuilt.iterator(state=state)) == rows[count:], (ds, count)


@pytest.mark.parametrize("seed", SEEDS)
def test_shards_take_equal_steps_and_resume(seed):
    ds, rows, rng = pipeline(seed)
    ranks, size, drop = rng.randint(1, 4), rng.randint(1, 5), rng.random() < 0.3
    expected = steps(rows, ranks, size, drop)
    all_states = []
    for rank in range(ranks):
        assert values(ds.shard(ranks, rank).iterator(epoch=1)) == rows[rank::ranks]
        batches = ds.shard(ranks, rank).batch(size, drop)
        if expected is None:
            with pytest.raises(PipelineError, match="same number of batches"):
                list(batches.iterator(epoch=1))
            continue
        assert values(batches.iterator(epoch=1)) == expected[rank], batches
        all_states.append(states_of(batches.iterator(epoch=1)))
        for count, state in enumerate(all_states[0]):
            assert values(batches.iterator(state=state)) == expected[rank][count:], (batches, count)
    assert all(states == all_states[0] for states in all_states)


@pytest.mark.parametrize("seed", SEEDS)
def test_resume_with_other_ranks_and_batch_size(seed):
    ds, rows, rng = pipeline(seed)
    ranks, size = rng.randint(1, 3), rng.randint(2, 4)
    later_ranks, later_size = rng.randint(1, 3), rng.randint(2, 4)
    before = steps(rows, ranks, size, False)
    if before is None:
        ranks, before = 1, steps(rows, 1, size, False)
    for count, state in enumerate(states_of(ds.shard(ranks, 0).batch(size).iterator(epoch=1))):
        seen = [v for batches in before for batch in batches[:count] for v in batch]
        if not seen and len(rows) < later_ranks:
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            after = [
                values(ds.shard(later_ranks, rank).batch(later_size).iterator(state=state))
                for rank in range(later_ranks)
            ]
        assert len({len(batches) for batches in after}) == 1
        if 0 < len(rows) - len(seen) < later_ranks:
            assert "too few" in str(caught[0].message)
        else:
            rest = [v for batches in after for batch in batches for v in batch]
            assert sorted(seen + rest) == sorted(rows), (ds, count)
