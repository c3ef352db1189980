"""to_arrow takes masked arrays, and all that the PyTorch loader gives."""

import numpy as np
import pytest

from feedline.schema import DataError, Ragged, SparseRows
from feedline.schema.casting import TEXT

pytest.importorskip("pyarrow")
from feedline.arrow import to_arrow


def test_a_mask_alone_marks_the_nulls():
    values = {
        "id": np.array([2**60 + 1, 0]),
        "real": np.array([np.nan, 0]),
        "text": np.array(["", "hidden"], TEXT),
    }
    table = to_arrow({name: np.ma.MaskedArray(v, [False, True]) for name, v in values.items()})
    assert repr(table.to_pydict()) == repr(
        {"id": [2**60 + 1, None], "real": [np.nan, None], "text": ["", None]}
    )


@pytest.mark.filterwarnings("ignore:Sparse:UserWarning")
def test_tensors_give_what_their_arrays_do():
    torch = pytest.importorskip("torch")
    values, offsets = np.arange(3), np.array([0, 1, 3])
    dense = np.array([[0, 1.5], [2, 0]], np.float32)
    arrays = {
        "id": np.array([2**60 + 1, 0]),
        "matrix": dense,
        "score": dense[:, 0],
        "short": dense[:, 1],
        "inner": {"flag": np.array([True, False])},
        "jagged": Ragged(values, offsets),
        "listed": Ragged(values, offsets),
        "sparse": SparseRows(np.float32([1.5, 2]), np.array([1, 0]), np.array([0, 1, 2]), 2),
    }
    tensors = {
        "id": torch.tensor([2**60 + 1, 0]),
        "matrix": torch.tensor(dense.T.copy()).T,
        "score": torch.tensor(dense, requires_grad=True)[:, 0],
        "short": torch.tensor(dense[:, 1], dtype=torch.bfloat16),
        "inner": {"flag": torch.tensor([True, False])},
        "jagged": torch.nested.nested_tensor_from_jagged(*map(torch.tensor, (values, offsets))),
        "listed": [torch.tensor([0]), torch.tensor([1, 2])],
        "sparse": torch.tensor(dense).to_sparse(),
    }
    assert to_arrow(tensors).equals(to_arrow(arrays), check_metadata=True)
    with pytest.raises(DataError, match=r"column 'x'.*cpu\(\)"):
        to_arrow({"x": torch.ones(2, device="meta")})
