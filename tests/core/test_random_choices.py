"""Rows that user code chooses at random are neither shared by ranks nor frozen for all epochs."""

import random

import numpy as np
import pytest

from feedline.core import PipelineError, from_arrays


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)


def numbers():
    return from_arrays({"v": np.arange(1000)})


def values(ds):
    return ds.to_arrays()["v"].tolist()


def with_noise(row):
    return row | {"noise": random.random()}


CHOICES = {
    "filter": lambda ds: ds.filter(lambda v: random.random() < 0.5, "v"),
    "of later rows only": lambda ds: ds.filter(lambda v: v < 100 or random.random() < 0.5, "v"),
    "by a drawn column": lambda ds: ds.map(with_noise).filter(lambda p: p < 0.5, "noise"),
    "rarely": lambda ds: ds.filter(lambda v: random.random() > 0.001, "v"),
    "flat_map": lambda ds: ds.flat_map(lambda v: [v] * random.randrange(2), "v"),
    "unbatch": lambda ds: ds.map(lambda v: [v] * random.randrange(2), "v").unbatch(),
    "buckets of random crops": lambda ds: ds.map(
        lambda v: [v] * random.randrange(1, 9), "v"
    ).bucket_by_length("v", [3, 6], 8),
}


@pytest.mark.parametrize("name", CHOICES)
def test_ranks_do_not_divide_a_random_choice(name):
    with pytest.raises(PipelineError, match="ranks would disagree"):
        values(CHOICES[name](numbers()).shard(2, 0, even=False))


@pytest.mark.parametrize("name", list(CHOICES)[:3])
def test_shuffle_does_not_freeze_a_random_choice(name):
    with pytest.raises(PipelineError, match="random"):
        values(CHOICES[name](numbers()).shuffle())


@pytest.mark.parametrize(
    "stages",
    [
        lambda ds: ds.map(with_noise).filter(lambda v: v % 3, "v"),
        lambda ds: ds.random_map(lambda row, rng: row | {"p": rng.random()}).filter(round, "p"),
    ],
)
def test_a_choice_that_is_the_same_on_all_ranks_is_divided(stages):
    whole = values(stages(numbers()))
    assert [values(stages(numbers()).shard(2, n)) for n in range(2)] == [whole[::2], whole[1::2]]
