"""Adding a column to the lines of a CSV file, as numbers or as text."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.extend import MaskedText
from feedline.csv._formulas import Formulas, guarded, suspects
from feedline.parse.formatting import can_format
from feedline.parse.line_writer import Lines
from feedline.parse.time_writer import format_times
from feedline.schema import ClassLabel, DataError, Feature, Json, JsonColumn, TextColumn, Timestamp
from feedline.schema.trees import Leaf


def add_cells(
    lines: Lines,
    delimiter: bytes,
    column: Any,
    leaf: Leaf,
    formulas: Formulas,
    first_row: int,
    is_utc: bool,
) -> None:
    """Add all the numbers of a column at once, or each of its CSV columns of text."""
    feature, where = leaf.feature, f"column {'/'.join(leaf.path)!r}"
    is_null = codes = None
    if isinstance(column, MaskedText):
        column, is_null, codes = column.text, column.mask, column.codes
    elif hasattr(column, "mask"):
        column, is_null = np.asarray(column), np.ma.getmaskarray(column)

    def add_text(text: TextColumn, mask: Any, codes: Any = None) -> None:
        if codes is not None and suspects(text, formulas):  # Only those that rows use count.
            text, codes = text.take(codes.astype(np.int64)), None
        lines.add_text(delimiter, guarded(text, formulas, where, first_row, mask), mask, codes)

    if isinstance(column, TextColumn | JsonColumn):
        add_text(TextColumn(column.data, column.offsets), is_null, codes)
    elif isinstance(feature, ClassLabel) and feature.names:
        names = TextColumn.from_array([*feature.names, ""])
        for ids, mask in _side_by_side(column, is_null):
            is_gap = ids < 0 if mask is None else (ids < 0) | mask
            if len(unknown := ids[(ids >= len(feature.names)) & ~is_gap]):
                raise DataError(f"{where} has the class id {unknown[0]}, which has no name")
            add_text(names, mask, np.where(is_gap, len(feature.names), ids.astype(np.int32)))
    elif can_format(column):
        lines.add_numbers(delimiter, column, is_null)
    else:
        for values, mask in _side_by_side(column, is_null):
            add_text(_texts(values, feature, where, is_utc), mask)


def _side_by_side(column: NDArray[Any], is_null: Any) -> Iterator[tuple[NDArray[Any], Any]]:
    matrix = column.reshape(len(column), -1).T
    masks = repeat(None) if is_null is None else is_null.reshape(len(column), -1).T
    return zip(matrix, masks, strict=False)


def _texts(column: NDArray[Any], feature: Feature, where: str, is_utc: bool) -> TextColumn:
    kind = column.dtype.kind
    if isinstance(feature, Json) and kind == "O":
        encoded = JsonColumn.from_array(column)
        return TextColumn(encoded.data, encoded.offsets)
    if isinstance(feature, Timestamp) and feature.format and not is_utc:
        times = column.astype("M8[us]").tolist()
        return TextColumn.from_array([t.strftime(feature.format) if t else "" for t in times])
    if kind == "O":
        try:
            return TextColumn.from_array([value.decode() for value in column.tolist()])
        except (AttributeError, UnicodeDecodeError):
            raise DataError(
                f"{where} is not all text. Leave it out, or write Parquet or a cache."
            ) from None
    if kind == "T":
        return TextColumn.from_array(np.ascontiguousarray(column))
    if kind == "M" and (spelled := format_times(column, is_utc)) is not None:
        return TextColumn(*spelled)
    if kind == "M":
        words = np.datetime_as_string(column, timezone="UTC" if is_utc else "naive")
    else:  # Durations are plain counts, since NumPy cuts their spelling short.
        words = (column.view(np.int64) if kind == "m" else column).astype(str)
    if kind in "fmM":
        words[np.isnan(column)] = ""
    return TextColumn.from_array(words.tolist())
