"""Polars' nulls, which still cover the values that they replaced."""

import numpy as np
import pytest

from feedline.core import from_arrays

pl = pytest.importorskip("polars")


@pytest.mark.parametrize("rows", [9, 30_000])
def test_no_covered_value_shows(rows):
    numbers = np.arange(rows, dtype=np.float32)
    texts, kept = [f"a text of some length, {n}" for n in range(rows)], numbers % 3 > 0
    frame = pl.DataFrame({"number": numbers, "text": texts})
    frame = frame.select(pl.when(pl.Series(kept)).then(name) for name in frame.columns)
    got = from_arrays(frame[1:]).to_arrays()
    np.testing.assert_array_equal(got["number"], np.where(kept, numbers, np.nan)[1:], strict=True)
    assert got["text"].tolist() == np.where(kept, texts, "")[1:].tolist()
