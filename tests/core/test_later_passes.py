"""A pass starts with the chunk size that earlier ones have learnt."""

import numpy as np

from feedline.core import GeneratorDataset


def test_large_first_rows_are_not_read_far_ahead_after_small_last_ones():
    made = [0]

    def rows():
        for made[0] in range(3000):
            yield (np.zeros(4 << 20 if made[0] < 40 else 1, np.uint8),)

    ds = GeneratorDataset(rows, ["v"])
    assert sum(1 for _ in ds) == 3000
    next(iter(ds))
    assert made[0] < 20
