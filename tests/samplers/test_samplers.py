import numpy as np
import pytest
from scipy import stats

from feedline.core import from_arrays
from feedline.samplers import (
    DistributedSampler,
    PKSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

LABELS = np.arange(24) % 4
SAMPLERS = [
    SequentialSampler(3, 12),
    RandomSampler(),
    RandomSampler(replacement=True, num_samples=40),
    SubsetRandomSampler(range(4, 20)),
    WeightedRandomSampler(np.arange(24), 30),
    WeightedRandomSampler(np.arange(24), 12, replacement=False),
    PKSampler(3, labels=LABELS),
    DistributedSampler(2, 1),
]


@pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda sampler: type(sampler).__name__)
def test_each_composes_with_shard_and_resume(sampler):
    ds = from_arrays({"v": np.arange(24)}).sample(sampler)
    for rank in range(3):
        expected = sampler.indices(24, epoch=2)[rank::3].tolist()
        iterator = ds.shard(3, rank).iterator(epoch=2)
        head = [next(iterator)["v"], next(iterator)["v"]]
        tail = ds.shard(3, rank).iterator(state=iterator.state_dict())
        assert head + [row["v"] for row in tail] == expected
    assert (sampler.indices(24, 0).tolist() != sampler.indices(24, 1).tolist()) == sampler.random


def test_draws_follow_the_weights():
    counts = np.bincount(WeightedRandomSampler([1, 0, 3, 6, 0], 50_000).indices(5), minlength=5)
    assert counts[[1, 4]].tolist() == [0, 0]
    assert stats.chisquare(counts[[0, 2, 3]], [5000, 15_000, 30_000]).pvalue > 1e-3


def test_draws_without_replacement_follow_the_weights():
    sampler = WeightedRandomSampler([1, 0, 3, 6], replacement=False)
    orders = np.array([sampler.indices(4, epoch) for epoch in range(2000)])
    assert (np.sort(orders) == [0, 2, 3]).all()
    assert stats.chisquare(np.bincount(orders[:, 0])[[0, 2, 3]], [200, 600, 1200]).pvalue > 1e-3


def test_more_than_2_to_the_24_weights():
    weights = np.ones(2**24 + 5, np.float32)
    weights[-1] = 2**24
    rows = WeightedRandomSampler(weights, 4000).indices(len(weights))
    assert np.mean(rows == len(weights) - 1) == pytest.approx(0.5, abs=0.03)


def test_pk_groups_hold_one_class_each():
    groups = PKSampler(3, labels=LABELS).indices(24).reshape(4, 3)
    assert sorted(map(set, LABELS[groups]), key=min) == [{0}, {1}, {2}, {3}]
    assert len(set(groups.flat)) == 12


@pytest.mark.parametrize(
    "draw",
    [
        lambda: WeightedRandomSampler([1, -1]),
        lambda: WeightedRandomSampler([0, 0]),
        lambda: WeightedRandomSampler([1, 0], 2, replacement=False),
        lambda: WeightedRandomSampler([1, 1]).indices(3),
        lambda: SubsetRandomSampler([3]).indices(3),
        lambda: SubsetRandomSampler([True, False]),
        lambda: DistributedSampler(2, 2),
    ],
)
def test_impossible_requests_raise(draw):
    with pytest.raises((ValueError, IndexError, TypeError), match=r"\w+ \w+"):
        draw()


@pytest.mark.parametrize("labels", [[2.0, np.nan, 1.0] * 9, ["b", None, "a"] * 9])
def test_rows_without_a_label_are_one_class(labels):
    sampler = PKSampler(2, shuffle=False, labels=np.array(labels, object))
    assert sampler.indices(27).tolist() == [2, 5, 0, 3, 1, 4]
