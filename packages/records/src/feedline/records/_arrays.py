"""Columns whose records each hold a whole array, with its own dtype and shape."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from feedline.schema import Column, DataError, Feature, Tensor
from feedline.schema.casting import cast, common_dtype


def common_tensor(arrays: Sequence[NDArray[Any]]) -> Tensor:
    """Return the feature that holds all the arrays. A size in which they differ is `None`."""
    if len({array.ndim for array in arrays}) > 1 or any(a.dtype.kind == "V" for a in arrays):
        raise DataError("its arrays have fields, or differ in their number of dimensions")
    sizes = zip(*(array.shape for array in arrays), strict=True)
    shape = [own[0] if len(set(own)) == 1 else None for own in sizes]
    return Tensor(shape, common_dtype(array.dtype for array in arrays))


def column_of_arrays(arrays: list[NDArray[Any]], feature: Feature, is_declared: bool) -> Column:
    if not is_declared and feature.dtype.kind in "biufc":
        # A type that was sampled must not round later arrays.
        arrays = [cast(array, feature.dtype, rounding=False) for array in arrays]
    return feature.collate(list(map(feature.encode_example, arrays)))
