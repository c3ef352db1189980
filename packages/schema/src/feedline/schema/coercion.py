"""`coerce`: what the values of a file, a frame or a request mean under a feature.

Readers and decoders take their formats apart, and leave the meaning of each value to this module,
so that a row gives the same arrays in training and in serving.
"""

import math
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._base_feature import Feature, Shape
from feedline.schema._categories import ClassLabel
from feedline.schema._cells import (
    CellOptions,
    Cells,
    GapError,
    Mask,
    as_text,
    convert_cells,
    gap_value,
    takes_text,
)
from feedline.schema._features import Tensor
from feedline.schema._json import Json
from feedline.schema._schema import Schema, as_feature
from feedline.schema._sequence import Sequence
from feedline.schema._sparse import Sparse
from feedline.schema._text import TextColumn
from feedline.schema._usual_cells import usual_column
from feedline.schema.columns import Column, row_count, rows_of
from feedline.schema.errors import DataError, excerpt, listing
from feedline.schema.gaps import GapRule, is_null_type
from feedline.schema.halving import first_refused_row

__all__ = [
    "GapError",
    "as_text",
    "coerce",
    "first_fault",
    "gap_value",
    "group_items",
    "item_feature",
    "takes_text",
]

MOST_IMPLIED = 1 << 22
"""A null can stand for a whole tensor, so a small request could otherwise fill the memory."""
_NO_RULE = GapRule(nulls_only=True)


class _TooManyNulls(DataError):
    """It is about a column as a whole, and not about any one row."""


def coerce(
    values: Cells,
    feature: Feature,
    missing: Mask = None,
    *,
    parser: Any = None,
    rules: tuple[GapRule, ...] | None = None,
    rounding: bool = True,
    holds_ids: bool = False,
    strict: bool = False,
) -> Column:
    """Return values as a column of a feature. Each row's result depends on that row alone.

    Args:
        values: One for each row: an array, a `TextColumn`, or a list of Python values, in which
            `None` is a null. An array may be handed back as it is.
        feature: What the values are to become.
        missing: Which rows of a flat column are null. The array may be overwritten there.
        parser: The module `feedline.parse`, whose kernels then read text as they read a CSV cell.
            Without it, text that is not empty is refused where a number, a class or a time
            is wanted.
        rules: What else is a gap, and what a gap becomes. By default the feature's own rules.
        rounding: Whether a number may become the nearest float.
        holds_ids: Whether the numbers for a `ClassLabel` are ids, even where they spell a name.
        strict: Whether to refuse what may be a mistake in a request: a dict that lacks a key, and
            a number in the place of text.

    Raises:
        DataError: A value does not fit.

    Example:
        >>> from feedline import parse
        >>> from feedline.schema import Tensor
        >>> from feedline.schema.coercion import coerce
        >>> coerce([1, "2.5", "N/A", None], Tensor((), float), parser=parse).tolist()
        [1.0, 2.5, nan, nan]
    """
    rules = feature.gaps if rules is None else rules
    is_plain = missing is None and not rules and not feature.shape
    if is_plain and isinstance(values, (list, tuple)):
        column = usual_column(values, feature, rounding, fills_gaps=False)
        if column is not None:
            return column
    options = CellOptions(parser, rules[0] if rules else _NO_RULE, rounding, holds_ids, strict)
    if feature.shape or isinstance(feature, Schema):
        return _column(values, feature, rules, options)
    return _flat(values, feature, missing, options)


def first_fault(
    convert: Callable[[Any], object], values: Any, error: DataError
) -> tuple[int | None, DataError]:
    """Return the first row that `convert` refuses, given its `error` for all the values."""
    if isinstance(error, _TooManyNulls):
        return None, error
    row = first_refused_row(len(values), lambda _, stop: convert(values[:stop]))
    try:
        convert(values[: row + 1])
    except DataError as own:
        return row, own
    return row, error


def item_feature(feature: Feature) -> Feature | None:
    """Return the feature of the items, if each row is a list of items that are alike."""
    if isinstance(feature, Sequence):
        return feature.feature
    if not isinstance(feature, Tensor) or not feature.shape or None in feature.shape[1:]:
        return None
    return _tensor(feature.shape[1:], feature.dtype)


def group_items(items: Column, feature: Feature, lengths: Any) -> Column:
    """Make the rows of a feature that has an `item_feature`, from all their items."""
    if isinstance(items, dict):
        return {name: group_items(part, feature, lengths) for name, part in items.items()}
    return Sequence(feature.dtype, feature.shape[0]).group(items, lengths)


def _tensor(shape: Shape, dtype: np.dtype[Any]) -> Feature:
    is_time = dtype.kind == "M" and not shape
    return as_feature(dtype) if is_time else Tensor(shape, dtype)


def _column(
    values: Any, feature: Feature, rules: tuple[GapRule, ...], options: CellOptions
) -> Column:
    if isinstance(feature, Schema):
        return {
            name: _column(part, feature[name], rules, options)
            for name, part in _fields(values, feature, options.strict).items()
        }
    if (item := item_feature(feature)) is not None:
        items, lengths = _items(values, feature)
        return group_items(_column(items, item, rules, options), feature, lengths)
    if feature.shape:
        rows = [_encoded(value, feature, options) for value in values]
        return feature.collate(rows)
    if len(rules) <= 1:
        return _flat(values, feature, None, options)
    places = [
        _flat(values[place :: len(rules)], feature, None, options._replace(rule=rule))
        for place, rule in enumerate(rules)
    ]
    return np.stack(places, axis=1).reshape(-1)


def _flat(values: Cells, feature: Feature, missing: Mask, options: CellOptions) -> NDArray[Any]:
    if isinstance(values, np.ndarray) and values.ndim != 1:
        raise DataError(f"a value of shape {values.shape[1:]} does not fit the shape ()")
    rule = options.rule
    if isinstance(feature, Json):  # Only a null is a gap, and one within a value stays.
        given = list(values)
        if missing is not None:
            given = [None if gap else value for value, gap in zip(given, missing, strict=True)]
        return feature.collate(
            [feature.encode_example(rule.default if value is None else value) for value in given]
        )
    if rule.nulls_only and not (rule.truths and takes_text(feature)):
        return convert_cells(values, feature, missing, options)
    if isinstance(values, np.ndarray) and type(feature) is Tensor:
        values = rule.read_array(values, takes_text(feature))
    elif takes_text(feature) or not isinstance(values, TextColumn):  # The kernels know the rule.
        is_text = takes_text(feature) or feature.dtype.kind in "TO"
        names = set(feature.names or ()) if isinstance(feature, ClassLabel) else ()
        # A class may be called "NA".
        values = [v if names and str(v) in names else rule.read(v, is_text) for v in values]
    return convert_cells(values, feature, missing, options)


def _fields(rows: Any, schema: Schema, strict: bool) -> dict[str, list[Any]]:
    """Take dicts apart. A null is a dict of nulls, and keys that are not wanted are left out."""
    nulls = dict.fromkeys(schema)
    dicts = [nulls if is_null_type(type(row)) else row for row in rows]
    for row in dicts:
        if not isinstance(row, Mapping) or (strict and not nulls.keys() <= row.keys()):
            found = listing(row) if isinstance(row, Mapping) else excerpt(row)
            raise DataError(f"expected a dict with the keys {listing(schema)}, got {found}")
    return {name: [row.get(name) for row in dicts] for name in schema}


def _items(rows: Any, feature: Feature) -> tuple[Any, Any]:
    """Return the items of all rows end to end, and how many each row has."""
    length = feature.shape[0]
    items: Cells
    if isinstance(rows, np.ndarray) and rows.ndim > 1:
        items = rows.reshape(len(rows) * rows.shape[1], *rows.shape[2:])
        lengths = [rows.shape[1]] * len(rows)
    else:
        if not set(map(type, rows)) <= {list, tuple}:
            _limit_nulls(sum(row is None for row in rows), feature.shape)
            rows = [_as_list(row, feature) for row in rows]
        items, lengths = list(chain.from_iterable(rows)), list(map(len, rows))
    if length is not None and (wrong := set(lengths) - {length}):
        raise DataError(f"a list of {min(wrong)} items does not fit the shape {feature.shape}")
    return items, np.array(lengths, np.int64)


def _as_list(row: Any, feature: Feature) -> Any:
    if is_null_type(type(row)):
        return [None] * (feature.shape[0] or 0)
    if isinstance(row, Mapping) and isinstance(feature, Sequence):  # A dict of lists.
        row_count(dict(row))
        return rows_of(dict(row))
    if isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim):
        return row
    raise DataError(f"{excerpt(row)} is not a list, as the shape {feature.shape} needs")


def _limit_nulls(count: int, shape: Shape) -> None:
    fixed = shape[: shape.index(None)] if None in shape else shape
    if count * math.prod(size or 0 for size in fixed) > MOST_IMPLIED:
        raise _TooManyNulls(f"its nulls stand for over {MOST_IMPLIED:,} values, the limit")


def _encoded(value: Any, feature: Feature, options: CellOptions) -> Any:
    """Encode one row of a feature that is no plain list, such as an image or a sparse vector."""
    cell = _tensor((), feature.dtype)
    if isinstance(feature, Sparse) and isinstance(value, Mapping | None):
        given = value or {}
        keys = _flat(list(given), Tensor((), np.int64), None, options._replace(rule=_NO_RULE))
        value = dict(zip(keys, _flat(list(given.values()), cell, None, options), strict=True))
    elif isinstance(value, list | tuple | None):
        cells = np.array(_without_null_lists(value, feature.shape), object)
        if isinstance(feature, Tensor | Sparse) or any(item is None for item in cells.flat):
            value = _flat(cells.reshape(-1), cell, None, options).reshape(cells.shape)
        elif value is None:
            value = []
    return feature.encode_example(value)


def _without_null_lists(value: Any, shape: Shape) -> Any:
    """Replace each null list by one full of nulls, or by an empty one if its length varies."""
    if shape and value is None:
        _limit_nulls(1, shape)
        value = [None] * (shape[0] or 0)
    if len(shape) > 1 and isinstance(value, list | tuple):
        return [_without_null_lists(part, shape[1:]) for part in value]
    return value
