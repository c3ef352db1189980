"""The columns of a lookup's table, in the few types that it can gather from and save."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.preprocess._frames import LISTS, typed
from feedline.preprocess._inputs import blocks_of, column_names, find_name
from feedline.preprocess._saved_columns import PLAIN_KINDS
from feedline.schema import Column, DataError, Ragged, TextColumn, as_feature, feature_of
from feedline.schema.casting import TEXT, cast
from feedline.schema.coercion import coerce
from feedline.schema.columns import (
    Indices,
    as_column,
    concatenate,
    gather,
    materialize,
    missing_rows,
)
from feedline.schema.errors import listing
from feedline.schema.gaps import is_gap


def read_side_columns(
    table: Any, on: list[str], wanted: list[str] | None
) -> tuple[dict[str, Any], dict[str, Any], Indices]:
    """Return copies of the keys and the values, and the numbers of their rows in `table`.

    Rows with a gap in their key are left out, since nothing can find them.
    """
    blocks = list(blocks_of(table, wanted and [*on, *wanted], "Lookup"))
    if not blocks:
        raise DataError("Lookup: the table has no rows")
    whole = concatenate(blocks) if len(blocks) > 1 else blocks[0]
    on = [find_name(name, whole, "Lookup's table") for name in on]
    wanted = wanted or [name for name in whole if name not in on]
    if not wanted:
        raise DataError(f"Lookup: the table has no column but its key, {listing(on)}")
    rows = np.flatnonzero(~missing_rows({name: whole[name] for name in on}))
    if not len(rows):
        raise DataError(f"Lookup: every row of the table has a gap in its key, {listing(on)}")
    kept = {}
    for name in column_names([*on, *wanted], "Lookup's table"):
        try:
            kept[name] = plain(gather(as_column(whole[name]), rows))
        except DataError as error:
            fix = "Convert it" if name in on else "Convert it, or leave it out with columns="
            raise DataError(f"a lookup cannot hold column {name!r}: {error}. {fix}.") from None
    return {name: kept[name] for name in on}, {name: kept[name] for name in wanted}, rows


def plain(column: Column) -> Any:
    """Return a column of numbers, times, text or bytes, or of lists of those."""
    if isinstance(column, Ragged) and column.shapes is None:
        return Ragged.unchecked(plain(column.values), column.offsets)
    if isinstance(column, TextColumn):
        return column
    if isinstance(column, np.ndarray) and 0 not in column.shape[1:]:
        if column.dtype.kind == "O":
            column = typed(column.reshape(-1)).reshape(column.shape)
        if column.dtype.kind in PLAIN_KINDS + "O":
            return column
        if column.dtype.kind == "T":
            return TextColumn.from_array(column) if column.ndim == 1 else column.astype(TEXT)
    raise DataError(f"{feature_of(column)!r} is not numbers, times, text, bytes or lists of those")


def with_defaults(values: dict[str, Any], defaults: Any) -> dict[str, Any]:
    """Return the columns with their defaults as a new first row."""
    if isinstance(defaults, Mapping):
        by_name = {find_name(n, values, "Lookup's defaults="): v for n, v in defaults.items()}
    else:
        by_name = dict.fromkeys(values, defaults)
    longer = {}
    for name, column in values.items():
        try:
            longer[name] = _after_default(column, by_name.get(name))
        except DataError as error:
            raise DataError(
                f"Lookup: the default of column {name!r} does not suit it: {error}. Give it one "
                f"of its own type, as in defaults={{{name!r}: ...}}."
            ) from None
    return longer


def _after_default(column: Any, default: Any) -> Any:
    """Return the column with a new first row: `default`, or a gap for `None` and NaN."""
    wants_gap = not isinstance(default, LISTS) and is_gap(default)
    if isinstance(column, Ragged):
        items = [] if wants_gap else default
        return plain(concatenate([coerce([items], feature_of(column)), materialize(column)]))
    if wants_gap and column.dtype.kind in "biu":
        try:
            column = cast(column, np.float64, rounding=False)
        except DataError as error:
            raise DataError(f"only floats can hold a gap, and {error}") from None
    shape, kind = (1, *column.shape[1:]), column.dtype.kind
    if wants_gap:
        gap = {"T": "", "O": b"", "M": "NaT", "m": "NaT"}.get(kind, np.nan)
        row = np.full(shape, gap, column.dtype)
    elif kind == "M" and isinstance(default, str):
        row = np.full(shape, as_feature(column.dtype).encode_example(default))
    else:
        item = feature_of(column[:1] if np.ndim(default) else np.asarray(column[:1]).reshape(-1))
        row = np.broadcast_to(np.asarray(coerce([default], item, strict=True)), shape)
    return concatenate([plain(row), column])
