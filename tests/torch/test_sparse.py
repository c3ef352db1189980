"""PyTorch's sparse tensors need rising indices, which the rows of a dataset need not have."""

import numpy as np
import pytest

from feedline.core import from_arrays
from feedline.schema import SparseRows

torch = pytest.importorskip("torch")
loader = pytest.importorskip("feedline.torch").loader

ROWS, WIDTH = 60, 9


def unsorted(dtype):
    """Return rows with falling and repeated indices, some of them empty, and their dense form."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 6, ROWS) * (np.arange(ROWS) % 20 < 12)
    indices = rng.integers(0, WIDTH, lengths.sum())
    data = rng.integers(1, 9, lengths.sum()).astype(dtype)
    dense = np.zeros((ROWS, WIDTH), dtype)
    np.add.at(dense, (np.repeat(np.arange(ROWS), lengths), indices), data)
    return SparseRows(data, indices, np.cumsum([0, *lengths]), WIDTH), dense


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize("size", [1, 4, ROWS])
def test_batches_keep_the_invariants_and_the_values(dtype, size):
    rows, dense = unsorted(dtype)
    batches = list(loader(from_arrays({"x": rows, "id": np.arange(ROWS)}).batch(size)))
    assert len(batches) == ROWS // size
    for batch in batches:
        x, expected = batch["x"], torch.from_numpy(dense)[batch["id"]]
        parts = x.crow_indices(), x.col_indices(), x.values()
        checked = torch.sparse_csr_tensor(*parts, x.shape, check_invariants=True)
        assert checked.dtype == expected.dtype
        assert torch.equal(checked.to_dense(), expected)


def test_a_product_with_a_shuffled_batch_is_right():
    rows, dense = unsorted(np.float32)
    (batch,) = loader(from_arrays({"x": rows, "id": np.arange(ROWS)}).shuffle().batch(ROWS))
    weights = torch.arange(2.0 * WIDTH).reshape(WIDTH, 2)
    assert torch.equal(batch["x"] @ weights, torch.from_numpy(dense)[batch["id"]] @ weights)


def test_single_rows_have_their_values_and_the_source_is_unchanged():
    rows, dense = unsorted(np.float32)
    ds, before = from_arrays({"x": rows}), rows.indices.copy()
    assert [row["x"].to_dense().tolist() for row in loader(ds)] == dense.tolist()
    list(loader(ds.batch(ROWS)))
    assert np.array_equal(ds.to_arrays()["x"].indices, before)
