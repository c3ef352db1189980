"""Columns as tensors over the same memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

import torch
from feedline.schema import Ragged, SparseRow, SparseRows

Place = Callable[[torch.Tensor], torch.Tensor] | None
"""Moves a dense tensor to its device."""

_TENSOR_TYPES = frozenset("?bBhHiIlLqQefdFD")


def as_tensors(value: Any, place: Place) -> Any:
    """The same structure with tensors. Text, bytes and timestamps have none, and stay arrays."""
    if isinstance(value, np.ndarray | np.number | np.bool_):
        if value.dtype.char not in _TENSOR_TYPES:
            return value
        tensor = torch.from_numpy(np.asarray(value))
        return place(tensor) if place else tensor
    if isinstance(value, dict):
        return {name: as_tensors(part, place) for name, part in value.items()}
    if isinstance(value, tuple):
        return tuple(as_tensors(part, place) for part in value)
    if isinstance(value, Ragged) and value.dtype.char in _TENSOR_TYPES:
        if value.shapes is not None or not isinstance(value.values, np.ndarray):
            return [as_tensors(row, place) for row in value]
        values, offsets = as_tensors((value.values, value.offsets), place)
        longest = int(value.lengths.max(initial=0))
        return torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=longest)
    if isinstance(value, SparseRows):
        starts, columns, data = as_tensors((value.indptr, value.indices, value.data), place)
        return torch.sparse_csr_tensor(starts, columns, data, value.shape, check_invariants=False)
    if isinstance(value, SparseRow):
        columns, data = as_tensors((value.indices, value.data), place)
        return torch.sparse_coo_tensor(columns[None], data, (value.size,), check_invariants=False)
    return value
