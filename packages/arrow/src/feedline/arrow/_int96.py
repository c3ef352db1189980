"""Spark's and Impala's INT96 times, which reach further than nanoseconds in an int64 do.

pyarrow reads them in one unit, and wraps silently: 9999-12-31 becomes a day in 1816. So they are
read in microseconds as well, and those are kept where nanoseconds cannot hold them.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from feedline.arrow._casts import map_leaf_types
from feedline.schema import DataError

_MOST_MICROSECONDS = np.iinfo(np.int64).max // 1000 - 1


def exceeds_nanoseconds(microseconds: Any) -> bool:
    """Whether a column that was read in microseconds has a time outside 1677 to 2262."""
    own = (times for times, unit in _times(microseconds) if unit == "us")
    return any((abs(times) > _MOST_MICROSECONDS).any() for times in own)


def in_microseconds(field: Any) -> Any:
    """Return the field of an INT96 column as pyarrow gives it when it is asked for microseconds."""
    fine, coarse = pa.timestamp("ns"), pa.timestamp("us")
    return field.with_type(
        map_leaf_types(field.type, lambda leaf: coarse if leaf == fine else leaf)
    )


def with_far_times(batches: Iterable[Any], coarse: Iterable[Any], schema: Any) -> Iterator[Any]:
    """Yield the batches, with microseconds where `schema` has them or nanoseconds have wrapped.

    `coarse` gives the INT96 columns of the same batches, in microseconds.
    """
    for batch, own in zip(batches, coarse, strict=True):
        for field, times in zip(own.schema, own.columns, strict=True):
            is_fine = schema.field(field.name).type == batch.column(field.name).type
            if exceeds_nanoseconds(times) or not is_fine:
                _require_whole_microseconds(field.name, times, batch.column(field.name))
                batch = batch.set_column(batch.schema.get_field_index(field.name), field, times)
        yield batch


def _require_whole_microseconds(name: str, microseconds: Any, nanoseconds: Any) -> None:
    pairs = zip(_times(microseconds), _times(nanoseconds), strict=True)
    for (coarse, coarse_unit), (fine, fine_unit) in pairs:
        # Both sides wrap around alike.
        if coarse_unit != fine_unit and (coarse * 1000 != fine).any():
            raise DataError(
                f"column {name!r} has times with nanoseconds, and times outside the years 1677 to "
                "2262. No NumPy type holds both; name the other columns with columns=."
            )


def _times(array: Any) -> Iterator[tuple[NDArray[np.int64], str]]:
    """Yield the times at any depth of an array, without nulls, and their unit."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind = array.type
    if pa.types.is_timestamp(kind):
        yield array.drop_null().cast(pa.int64()).to_numpy(), kind.unit
    elif pa.types.is_struct(kind):
        for child in array.flatten():
            yield from _times(child)
    elif pa.types.is_map(kind):
        yield from _times(array.view(pa.list_(kind.field(0))))
    elif kind.num_fields:
        yield from _times(array.flatten())
