"""Columns as tensors over the same memory."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import torch
from feedline.schema import Ragged, SparseRow, SparseRows

Place = Callable[[torch.Tensor], torch.Tensor] | None
"""Moves a dense tensor to its device."""

_TENSOR_TYPES = frozenset("?bBhHiIlLqQefdFD")


def as_tensors(value: Any, place: Place) -> Any:
    """Return the same structure with tensors. Text, bytes and timestamps stay arrays."""
    return _convert(value, place, {})


def _convert(value: Any, place: Place, lists: dict[bytes, torch.Tensor]) -> Any:
    """`lists` has the offsets so far. Nested tensors combine only if they share that one object."""
    if isinstance(value, np.ndarray | np.number | np.bool_):
        if value.dtype.char not in _TENSOR_TYPES:
            return value
        tensor = torch.from_numpy(np.asarray(value))
        return place(tensor) if place else tensor
    if isinstance(value, dict):
        return {name: _convert(part, place, lists) for name, part in value.items()}
    if place and isinstance(value, torch.Tensor):  # A collate_fn has made it.
        return place(value)
    if place and isinstance(value, Mapping):
        return {name: _convert(part, place, lists) for name, part in value.items()}
    if place and type(value) is list:
        return [_convert(part, place, lists) for part in value]
    if type(value) is tuple:
        return tuple(_convert(part, place, lists) for part in value)
    if isinstance(value, Ragged) and value.dtype.char in _TENSOR_TYPES:
        if value.shapes is not None or not isinstance(value.values, np.ndarray):
            return [_convert(row, place, lists) for row in value]
        if (key := value.offsets.tobytes()) not in lists:
            lists[key] = as_tensors(value.offsets, place)
        values, offsets = as_tensors(value.values, place), lists[key]
        longest = int(value.lengths.max(initial=0))
        return torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=longest)
    if isinstance(value, SparseRows):
        value = _in_order(value)
        starts, columns, data = as_tensors((value.indptr, value.indices, value.data), place)
        return torch.sparse_csr_tensor(starts, columns, data, value.shape, check_invariants=False)
    if isinstance(value, SparseRow):
        columns, data = as_tensors((value.indices, value.data), place)
        return torch.sparse_coo_tensor(columns[None], data, (value.size,), check_invariants=False)
    return value


def _in_order(rows: SparseRows) -> SparseRows:
    """PyTorch needs each row's indices to rise. Repeated ones add up, as they do in SciPy."""
    indices, owners = rows.indices, np.repeat(np.arange(len(rows)), np.diff(rows.indptr))
    if ((indices[1:] > indices[:-1]) | (owners[1:] != owners[:-1])).all():
        return rows
    order = np.lexsort((indices, owners))
    indices = indices[order]
    is_new = np.append(True, (indices[1:] != indices[:-1]) | (owners[1:] != owners[:-1]))
    data = np.add.reduceat(rows.data[order], np.flatnonzero(is_new), dtype=rows.dtype)
    starts = np.searchsorted(owners[is_new], np.arange(len(rows) + 1))
    return SparseRows(data, indices[is_new], starts, rows.size)
