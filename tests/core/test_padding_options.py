"""Truncation, left padding and masks, against plain lists."""

import random

import numpy as np
import pytest

from feedline.core import PipelineError, from_arrays
from feedline.schema import DataError, Tensor


def padded(rows, size, fill, truncate, side):
    kept = [row[max(len(row) - size, 0) :] if truncate == "left" else row[:size] for row in rows]
    gaps = [[fill] * (size - len(row)) for row in kept]
    return [gap + row if side == "left" else row + gap for row, gap in zip(kept, gaps, strict=True)]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("truncate", [False, True, "left"])
@pytest.mark.parametrize(("kind", "fill"), [(int, 0), (int, -1), (float, 0.5), (str, "pad")])
def test_rows_and_mask(side, truncate, kind, fill):
    rng = random.Random(0)
    rows = [[kind(rng.randint(1, 9)) for _ in range(rng.randint(0, 7))] for _ in range(23)]
    ds = from_arrays({"label": range(23), "ids": rows}).padded_batch(
        4,
        {"ids": 3} if truncate else None,
        {"ids": fill},
        truncate=truncate,
        padding_side=side,
        mask="attention_mask",
    )
    assert ds.schema["attention_mask"] == Tensor((3 if truncate else None,), np.bool_)
    for start, batch in zip(range(0, 23, 4), ds, strict=True):
        own = rows[start : start + 4]
        size = 3 if truncate else max(map(len, own))
        assert batch["ids"].tolist() == padded(own, size, fill, truncate, side)
        items = [[True] * len(row) for row in own]
        assert batch["attention_mask"].tolist() == padded(items, size, False, truncate, side)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("truncate", ["left", "right"])
@pytest.mark.parametrize(
    "rows",
    [[[[1, 2, 3, 4]], [[5], [6], [7]]], [[[1, 2, 3, 4], [5]], [[6], [], [7, 8]]]],
    ids=["matrices", "nested lists"],
)
def test_the_sides_hold_for_every_dimension(side, truncate, rows):
    ds = from_arrays({"x": rows}).padded_batch(
        2, {"x": (2, 3)}, truncate=truncate, padding_side=side
    )
    inner = [padded(row, 3, 0, truncate, side) for row in rows]
    assert ds[0]["x"].tolist() == padded(inner, 2, [0] * 3, truncate, side)


def test_rows_are_cut_only_when_asked():
    rows = from_arrays({"ids": [[1, 2, 3], [4]]})
    with pytest.raises(DataError, match="do not fit"):
        rows.padded_batch(2, {"ids": 2}, padding_side="left")[0]
    with pytest.raises(ValueError, match="padded_shapes"):
        rows.padded_batch(2, truncate=True)


def test_columns_that_are_padded_differently_need_a_mask_each():
    rows = from_arrays({"source": [[1, 2], [3]], "target": [[4], [5, 6]]})
    with pytest.raises(PipelineError, match=r"mask=\{'source': 'mask'\}"):
        rows.padded_batch(2, mask=True)[0]
    ds = rows.padded_batch(2, mask={"source": "a", "target": "b"}).select("a", "b")
    assert ds[0]["a"].tolist() == ds[0]["b"].tolist()[::-1] == [[True, True], [True, False]]


@pytest.mark.parametrize("ids", [[[1, 2], [3]], [[1, 2], [3, 4]]], ids=["ragged", "array"])
def test_rows_that_fill_a_batch_up_are_masked(ids):
    rows = from_arrays({"ids": ids})
    (batch,) = rows.padded_batch(3, {"ids": 4}, pad_remainder=True, mask="is_token")
    assert (batch["is_token"] == (batch["ids"] > 0)).all()
    with pytest.raises(PipelineError, match="'mask' already"):
        rows.padded_batch(3, pad_remainder=True, mask=True)
