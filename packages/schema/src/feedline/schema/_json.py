"""The feature of values that keep the form that JSON gave them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._base_feature import Feature
from feedline.schema._json_column import plain_value


class Json(Feature):
    """Plain Python values: dicts, lists, text, numbers, truth values and `None`, nested at will.

    A row is the value itself, and a column is a flat object array. Nothing is filled in, rounded
    or reordered, so rows may differ in their keys.

    Example:
        >>> from feedline.schema import Json
        >>> Json().collate([[{"role": "user"}], {"id": 2**70}]).tolist()
        [[{'role': 'user'}], {'id': 1180591620717411303424}]
    """

    _read_in_bulk = True

    def encode_example(self, value: Any) -> Any:
        """Return a copy of a value. Tuples and NumPy's arrays and numbers become Python's own.

        Args:
            value: The value in one row.

        Raises:
            DataError: If JSON has no form for a part of it, such as bytes or a key that is no text.
        """
        return plain_value(value)

    def collate(self, values: list[Any]) -> NDArray[np.object_]:
        return np.fromiter(values, object, len(values))
