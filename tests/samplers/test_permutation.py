import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from feedline.samplers import BlockPermutation, Permutation, ShuffleBuffer
from feedline.samplers.keys import draws, integers


@pytest.mark.parametrize("n", sorted({2**k + d for k in range(19) for d in (-1, 0, 1)}))
def test_a_bijection_at_every_size(n):
    assert np.array_equal(np.sort(Permutation(n, seed=n)[:]), np.arange(n))


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_tiny_orders_are_equally_likely(n):
    counts = Counter(tuple(Permutation(n, seed)) for seed in range(6000))
    assert stats.chisquare([counts[p] for p in itertools.permutations(range(n))]).pvalue > 1e-3


@pytest.mark.parametrize("n", [4097, 70_000])
def test_a_position_and_its_neighbour_go_anywhere(n):
    pairs = np.array([Permutation(n, 0, epoch)[:2] for epoch in range(3000)])
    cells = pairs * 8 // n @ [8, 1]
    assert stats.chisquare(np.bincount(cells, minlength=64)).pvalue > 1e-3
    assert stats.chisquare(np.bincount((pairs[:, 0] - pairs[:, 1]) % 16)).pvalue > 1e-3


@pytest.mark.parametrize("n", [2**32 + 1, 10**15, 2**63 - 1])
def test_past_32_bits(n):
    permutation = Permutation(n, seed=1)
    values = np.concatenate([permutation[:20_000], permutation[-20_000:]])
    assert len(set(values)) == 40_000 and values.min() >= 0 and values.max() < n
    assert stats.kstest(values / n, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("n", [10, 10_000])
def test_every_way_of_indexing_agrees(n):
    permutation, whole = Permutation(n, 3), Permutation(n, 3)[:]
    for key in (3, -1, slice(None, None, -3), slice(5, 2), [1, -2], np.uint8([[0, 1], [2, 3]])):
        assert np.array_equal(permutation[key], whole[key])
    assert list(permutation) == whole.tolist()
    for outside in (n, -n - 1, [0, n]):
        with pytest.raises(IndexError):
            permutation[outside]


@pytest.mark.parametrize("n", [0, 1, 7, 100, 1023, 5000])
@pytest.mark.parametrize("block_rows", [1, 3, 64, 10**6])
def test_block_permutations_are_bijections(n, block_rows):
    assert sorted(BlockPermutation(n, block_rows, 1)[np.arange(n)]) == list(range(n))


def test_a_buffer_gives_one_order_however_it_is_fed_and_never_looks_ahead():
    def order(pushes):
        buffer = ShuffleBuffer(10, seed=1)
        return np.concatenate([*map(buffer.push, pushes), buffer.drain()])

    assert order([100]).tolist() == order([3, 0, 30, 67]).tolist()
    assert sorted(order([100])) == list(range(100)) and (order([100]) <= np.arange(100) + 10).all()


@pytest.mark.parametrize(("n", "block_rows"), [(50, 7), (20_011, 3), (20_011, 300)])
def test_a_block_permutation_gives_a_row_however_it_is_asked(n, block_rows):
    permutation = BlockPermutation(n, block_rows, 1)
    whole = permutation[np.arange(n)]
    for positions in (np.arange(n)[1::3], np.random.default_rng(0).integers(n, size=999), []):
        assert np.array_equal(permutation[positions], whole[positions])
    for outside in (-1, n):
        with pytest.raises(IndexError):
            permutation[np.array([0, outside])]


def test_draws_are_the_bits_behind_integers():
    positions = np.arange(100)
    scaled = [bits * 1000 >> 64 for bits in draws(positions, 5).tolist()]
    assert scaled == integers(positions, 1000, 5).tolist()


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: ShuffleBuffer(0), "size"),
        (lambda: ShuffleBuffer(3).push(-1), "count"),
        (lambda: BlockPermutation(10, 0), "block_rows"),
        (lambda: BlockPermutation(-1, 4), "n"),
    ],
)
def test_impossible_sizes_are_refused(make, name):
    with pytest.raises(ValueError, match=f"^{name} must be at least"):
        make()


def test_blocks_take_numpys_integers():
    positions = np.arange(100)
    found = BlockPermutation(np.int64(100), np.int32(10))[positions]
    assert np.array_equal(found, BlockPermutation(100, 10)[positions])
