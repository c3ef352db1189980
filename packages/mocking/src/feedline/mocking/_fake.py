"""fake."""

import operator
from collections.abc import Mapping

from feedline.catalog.tables import DecodedTable, RowRange
from feedline.core import Dataset, from_source
from feedline.mocking._rows import FakeRows
from feedline.schema import FeatureLike, Schema


def fake(
    schema: Mapping[str, FeatureLike], num_examples: int, seed: int = 0, missing: float = 0.0
) -> Dataset:
    """Make a table of random rows. The same arguments give the same rows, in every release.

    Args:
        schema: Features or dtypes by column.
        num_examples: The number of rows.
        seed: Chooses the values. It lies between 0 and 2**32 - 1.
        missing: The share of gaps among the values that can be one: NaN, NaT, and empty text or
            bytes. The other values stay as they are without it.

    Example:
        >>> from feedline.mocking import fake
        >>> fake({"age": int}, 3).to_arrays()["age"].tolist()
        [172, 47, 117]
    """
    features, count = Schema(schema), checked_count(num_examples)
    if not features:
        raise ValueError("the schema has no columns")
    if not 0 <= missing <= 1:
        raise ValueError(f"missing is a share between 0 and 1, got {missing}")
    if not 0 <= operator.index(seed) < 2**32:
        raise ValueError(f"seed must be between 0 and 2**32 - 1, got {seed}")
    rows = FakeRows(features, count, operator.index(seed), float(missing))
    return from_source(DecodedTable([RowRange(rows, 0, count)], features, f"fake({count:,} rows)"))


def checked_count(value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"num_examples must be an integer, got {value!r}")
    if not 0 <= value < 2**63:
        raise ValueError(f"num_examples must be between 0 and 2**63 - 1, got {value}")
    return operator.index(value)
