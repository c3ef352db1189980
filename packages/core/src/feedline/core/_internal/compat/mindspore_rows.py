"""What MindSpore allows in a source's rows. Workers import this, so it imports little."""

from typing import Any

import numpy as np

from feedline.core._internal.workers.values import RefusedValueError, as_result_value
from feedline.schema import Ragged, SparseRow, Timestamp
from feedline.schema.casting import as_array
from feedline.schema.errors import excerpt


def as_row_value(value: Any) -> Any:
    """Return a private copy of a source's value, which must be something that arrays can hold."""
    if hasattr(value, "__array_interface__") and not isinstance(value, np.ndarray):
        value = as_array(value)
    if getattr(value, "nanosecond", 0) and hasattr(value, "to_datetime64"):  # pandas
        return value.to_datetime64()
    if hasattr(value, "isoformat") and hasattr(value, "year"):
        return Timestamp().encode_example(value)
    copy = as_result_value(value)
    if isinstance(copy, np.ndarray):
        if copy.dtype.kind == "V" or (
            copy.dtype.kind == "O" and not all(isinstance(item, bytes) for item in copy.flat)
        ):
            raise RefusedValueError(
                f"Invalid data type: {excerpt(value)} holds no numbers, text or bytes"
            )
    elif not isinstance(copy, str | bytes | dict | Ragged | SparseRow | np.generic):
        raise RefusedValueError(
            "Generator should return a tuple of numpy arrays, numbers, strings or bytes, "
            f"but a value is {excerpt(value)}"
        )
    return copy
