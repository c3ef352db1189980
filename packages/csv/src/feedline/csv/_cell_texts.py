"""A column in the form from which CSV lines are put together: numbers, or text as bytes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.extend import MaskedText
from feedline.csv._formulas import Formulas, guarded
from feedline.parse.formatting import can_format
from feedline.parse.time_writer import format_times
from feedline.schema import ClassLabel, DataError, Feature, Json, JsonColumn, TextColumn, Timestamp
from feedline.schema.trees import Leaf

Cells = tuple[NDArray[Any], NDArray[Any] | None, NDArray[Any] | None]
"""Numbers or bytes, the offsets of the bytes, and which cells are null."""


def cells_of(
    column: Any, leaf: Leaf, formulas: Formulas, first_row: int, is_utc: bool
) -> Iterator[Cells]:
    """Yield all the numbers of a column at once, or each of its CSV columns of text."""
    feature, where = leaf.feature, f"column {'/'.join(leaf.path)!r}"
    is_null = None
    if isinstance(column, MaskedText):
        column, is_null = column.text, column.mask
    elif hasattr(column, "mask"):
        column, is_null = np.asarray(column), np.ma.getmaskarray(column)
    if isinstance(column, JsonColumn):
        column = TextColumn(column.data, column.offsets)
    if isinstance(column, TextColumn):
        parts = [(column, is_null)]
    elif can_format(column) and not (isinstance(feature, ClassLabel) and feature.names):
        yield column, None, is_null
        return
    else:
        matrix = column.reshape(len(column), -1)
        masks = None if is_null is None else is_null.reshape(matrix.shape)
        parts = [
            (_texts(values, feature, where, is_utc), None if masks is None else masks[:, place])
            for place, values in enumerate(matrix.T)
        ]
    for text, mask in parts:
        text = guarded(text, formulas, where, first_row, mask)
        yield text.data, text.offsets, mask


def _texts(column: NDArray[Any], feature: Feature, where: str, is_utc: bool) -> TextColumn:
    kind = column.dtype.kind
    if isinstance(feature, ClassLabel) and feature.names:
        names = TextColumn.from_array([*feature.names, ""])
        return names.take(np.where(column < 0, len(feature.names), column).astype(np.int64))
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
