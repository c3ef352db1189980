"""The kernel that writes columns into a matrix, against NumPy."""

import numpy as np
import pytest

from feedline.schema.stacking import DTYPES, stack_columns


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("rows", "width"), [(0, 3), (1, 1), (5000, 3), (37, 700)])
def test_values_codes_and_gaps(dtype, rows, width):
    rng = np.random.default_rng(rows)
    columns, expected = [], np.empty((rows, width), dtype)
    for j in range(width):
        values, table = rng.integers(0, 9, 2 * rows)[::2], None
        valid, first = rng.random(rows) < (0.7 if j % 2 else 1), int(rng.integers(20))
        if j % 3 == 2:
            table = rng.integers(-99, 99, 9)
            expected[:, j] = np.where(valid, table[values], -j)
            values = np.where(valid, values, -(2**31)).astype(np.int32)
        else:
            expected[:, j] = np.where(valid, values, -j)
            values = values.astype(DTYPES[rng.integers(4)], copy=False)
        bits = np.packbits([0] * first + [*valid, 0], bitorder="little") if j % 2 else None
        columns.append((values, bits, first, -j, table))
    np.testing.assert_array_equal(stack_columns(columns, dtype), expected, strict=True)


@pytest.mark.parametrize("code", [-1, 3, 2**31 - 1])
def test_a_code_outside_its_table_is_refused(code):
    with pytest.raises(IndexError):
        stack_columns([(np.int32([0, code]), None, 0, None, np.arange(3))], np.int64)


def test_columns_that_would_be_read_past_their_end_are_refused():
    plain = np.arange(9), None, 0, None, None
    for other in ((np.arange(8), *plain[1:]), (np.arange(9), np.uint8([1, 1]), 8, 0, None)):
        with pytest.raises(ValueError, match=r"equally long|fewer bits"):
            stack_columns([plain, other], np.int64)
