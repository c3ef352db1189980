"""Ranks divide the rows of a generator that shuffles them with no seed, or refuse to."""

import random
import secrets
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError

ROWS = list(range(300))


def by_new_generator():
    return lambda: iter(np.random.default_rng().permutation(ROWS))


def by_held_generator():
    rng = np.random.default_rng()

    def rows():
        yield from rng.permutation(ROWS)

    return rows


def by_held_random_state():
    class Rows:
        def __init__(self):
            self.rng = np.random.RandomState()

        def __iter__(self):
            return iter(self.rng.permutation(ROWS))

    return Rows()


def by_python():
    return lambda: iter(random.Random().sample(ROWS, len(ROWS)))


def after_reseeding_the_global_ones():
    def rows():
        random.seed()
        np.random.seed()  # noqa: NPY002
        yield from np.random.permutation(random.sample(ROWS, len(ROWS)))  # noqa: NPY002

    return rows


def only_near_the_end():
    def rows():
        yield from ROWS[:200]
        yield from np.random.default_rng().permutation(ROWS[200:])

    return rows


SHUFFLES = [
    by_new_generator,
    by_held_generator,
    by_held_random_state,
    by_python,
    after_reseeding_the_global_ones,
    only_near_the_end,
]


def values(rows):
    return [int(v) for (v,) in rows]


@pytest.mark.parametrize("make", SHUFFLES)
def test_each_row_goes_to_one_rank_in_a_new_order_each_epoch(make):
    ranks = [GeneratorDataset(make(), ["v"]).shard(2, rank) for rank in range(2)]
    first, second = (values(ranks[0]) + values(ranks[1]) for _ in range(2))
    assert sorted(first) == sorted(second) == ROWS
    assert first != second


@pytest.mark.parametrize("make", [by_new_generator, by_held_generator, by_python])
def test_also_under_prefetch(make):
    ranks = [GeneratorDataset(make(), ["v"]).shard(2, rank).prefetch() for rank in range(2)]
    assert sorted(values(ranks[0]) + values(ranks[1])) == ROWS


@pytest.mark.parametrize("make", SHUFFLES)
def test_it_resumes(make):
    whole = iter(GeneratorDataset(make(), ["v"]).shard(2, 1))
    next(whole), next(whole)
    resumed = GeneratorDataset(make(), ["v"]).shard(2, 1).iterator(state=whole.state_dict())
    assert values(resumed) == values(whole)


@pytest.mark.parametrize("make", SHUFFLES)
def test_a_cache_of_each_ranks_own_is_refused(make):
    with pytest.raises(PipelineError, match="without a seed"):
        values(GeneratorDataset(make(), ["v"]).cache().shard(2, 0))


@pytest.mark.parametrize("make", [by_held_generator, only_near_the_end])
def test_a_one_shot_iterator_is_divided_unless_it_has_drawn_already(make):
    ranks = [GeneratorDataset(make()(), ["v"]).shard(2, rank) for rank in range(2)]
    assert sorted(values(ranks[0]) + values(ranks[1])) == ROWS
    used = GeneratorDataset(make()(), ["v"])
    values(used)
    with pytest.raises(PipelineError, match="without a seed"):
        values(used.shard(2, 0))


@pytest.mark.parametrize("draw", [random.random, lambda: np.random.default_rng().random()])
def test_one_rank_may_peek_at_a_one_shot_iterator(draw):
    def rows():
        left = list(ROWS)
        while left:
            yield left.pop(int(draw() * len(left)))

    ranks = [GeneratorDataset(rows(), ["v"]).shard(2, rank) for rank in range(2)]
    next(iter(ranks[0]))
    assert sorted(values(ranks[0]) + values(ranks[1])) == ROWS


def test_a_generator_with_a_seed_keeps_its_order():
    rng = np.random.default_rng(5)
    rows = GeneratorDataset(lambda: iter(rng.permutation(ROWS)), ["v"]).shard(2, 0)
    assert values(rows) == np.random.default_rng(5).permutation(ROWS)[::2].tolist()


def test_all_other_chance_is_left_alone():
    rng, functions = np.random.default_rng(), (random.seed, random.Random.seed)
    before = rng.bit_generator.state

    def rows():
        with ThreadPoolExecutor(1) as other_thread:
            elsewhere = other_thread.submit(lambda: np.random.default_rng().random()).result()
        yield rng.random(), secrets.token_hex(), elsewhere

    first, second = (next(iter(GeneratorDataset(rows).shard(2, 0))) for _ in range(2))
    assert [one == other for one, other in zip(first, second, strict=True)] == [True, False, False]
    assert rng.bit_generator.state == before
    assert (random.seed, random.Random.seed) == functions
