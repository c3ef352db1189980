"""Each row of a random map gets the draws of a new NumPy generator, however that is made."""

import numpy as np
import pytest

from feedline.core import UserCodeError, from_arrays
from feedline.core._internal.workers._generators import RowGenerators

KEY, POSITIONS = 2**64 - 3, np.array([0, 1, 2**40, 7, 7, 2**63 - 1])

DRAWS = {
    "half words": lambda rng: rng.integers(100, dtype=np.uint32),
    "normal": lambda rng: rng.normal(),
    "binomial": lambda rng: rng.binomial(1000, 0.4),
    "spawned": lambda rng: rng.spawn(1)[0].random(),
    "state": lambda rng: rng.bit_generator.state,
    "entropy": lambda rng: rng.bit_generator.seed_seq.entropy,
}


def fresh():
    return [np.random.default_rng(KEY << 64 | position) for position in POSITIONS.tolist()]


@pytest.mark.parametrize("name", DRAWS)
def test_a_generator_that_is_dropped(name):
    generators, draw = RowGenerators(KEY, POSITIONS), DRAWS[name]
    assert [draw(generators[row]) for row in range(6)] == list(map(draw, fresh()))


@pytest.mark.parametrize(
    ("keep", "draw"),
    [
        (lambda rng: rng, lambda rng: rng.random()),
        (lambda rng: rng.random, lambda method: method()),
        (lambda rng: rng.bit_generator, lambda bits: bits.random_raw()),
        (lambda rng: rng.bit_generator.seed_seq, lambda seed: seed.entropy),
    ],
)
def test_a_generator_that_is_kept(keep, draw):
    generators = RowGenerators(KEY, POSITIONS)
    kept = [keep(generators[row]) for row in range(6)]
    assert list(map(draw, kept)) == [draw(keep(rng)) for rng in fresh()]


@pytest.mark.parametrize("bad", [lambda v: v[1:], lambda v: v[0], lambda v: v[300]])
def test_the_blocks_before_a_bad_one_are_delivered(bad):
    numbers = from_arrays({"v": np.arange(9000)})
    rows = numbers.random_map_batches(lambda v, rng: bad(v) if v[0] == 4096 else v, "v")
    seen = []
    with pytest.raises(UserCodeError, match="256 rows that begin with row 4096"):
        seen.extend(row["v"] for row in rows)
    assert seen == list(range(4096))
