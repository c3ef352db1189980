"""Ranks divide the rows of a generator function that shuffles them with no seed."""

import asyncio
import multiprocessing
import os
import random
import secrets
import tempfile
import uuid

import numpy as np
import pytest

from feedline.core import GeneratorDataset

ROWS = list(range(300))


def by_new_generator():
    return lambda: iter(np.random.default_rng().permutation(ROWS))


def by_new_random_state():
    return lambda: iter(np.random.RandomState().permutation(ROWS))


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
    by_new_random_state,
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


@pytest.mark.parametrize("make", [by_new_generator, by_python])
def test_also_under_prefetch(make):
    ranks = [GeneratorDataset(make(), ["v"]).shard(2, rank).prefetch() for rank in range(2)]
    assert sorted(values(ranks[0]) + values(ranks[1])) == ROWS


@pytest.mark.parametrize("make", SHUFFLES)
def test_it_resumes(make):
    whole = iter(GeneratorDataset(make(), ["v"]).shard(2, 1))
    next(whole), next(whole)
    resumed = GeneratorDataset(make(), ["v"]).shard(2, 1).iterator(state=whole.state_dict())
    assert values(resumed) == values(whole)


@pytest.mark.parametrize(
    "draw", [lambda: np.random.RandomState(1).rand(), lambda: np.random.default_rng().random()]
)
def test_a_cache_in_memory_may_hold_noise(draw):
    def rows():
        return ((v + draw() / 2,) for v in ROWS)

    assert values(GeneratorDataset(rows, ["v"]).cache().shard(2, 0)) == ROWS[::2]


@pytest.mark.parametrize("draw", [random.random, lambda: np.random.default_rng().random()])
def test_one_rank_may_peek_at_a_one_shot_iterator(draw):
    def rows():
        left = list(ROWS)
        while left:
            yield left.pop(int(draw() * len(left)))

    ranks = [GeneratorDataset(rows(), ["v"]).shard(2, rank) for rank in range(2)]
    next(iter(ranks[0]))
    assert sorted(values(ranks[0]) + values(ranks[1])) == ROWS


@pytest.mark.parametrize("seed", [5, 2**127 + 12345])
def test_a_generator_with_a_seed_keeps_its_order(seed):
    rng, expected = np.random.default_rng(seed), np.random.default_rng(seed).permutation(ROWS)
    for rows in (
        lambda: iter(rng.permutation(ROWS)),
        lambda: iter(np.random.default_rng(seed).permutation(ROWS)),
    ):
        assert values(GeneratorDataset(rows, ["v"]).shard(2, 0)) == expected[::2].tolist()


def unseeded_draws():
    return str(np.random.default_rng().random()), str(random.Random().random())


def on_another_thread():
    return asyncio.run(asyncio.to_thread(unseeded_draws))


def in_a_forked_process():
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: theirs.send(unseeded_draws())
    )
    with ours, theirs:
        child.start()
        child.join()
        return ours.recv()


def names_and_secrets():
    # A process makes its sequence of temporary names when it first needs one.
    name = next(tempfile._RandomNameSequence())
    return name, secrets.token_hex(), uuid.uuid4().hex, os.urandom(8).hex()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("draws", [on_another_thread, in_a_forked_process, names_and_secrets])
def test_all_other_chance_is_left_alone(draws):
    functions = random.seed, random.Random.seed, np.random.bit_generator.randbits
    first, second = (
        next(iter(GeneratorDataset(lambda: [draws()]).shard(2, 0, even=False))) for _ in "12"
    )
    assert set(first).isdisjoint(second)
    assert (random.seed, random.Random.seed, np.random.bit_generator.randbits) == functions
