"""Restoring the types that `read_csv` gives up, since NumPy has no nulls and no time zones.

It reads integers with gaps as floats or text, truth values with gaps as floats, and all dates and
times as plain timestamps. Another file format can hold them as they were written.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core import Dataset
from feedline.core.extend import stored_blocks
from feedline.schema import Schema, Timestamp, as_feature
from feedline.schema.casting import TEXT
from feedline.schema.gaps import MISSING_WORDS

_DATE = np.dtype("M8[D]")
_NARROWER: dict[str, list[np.dtype[Any]]] = {
    "f": [np.dtype(np.int64)],
    "T": [np.dtype(np.int64), np.dtype(np.uint64)],
    "M": [_DATE],
}
"""By the kind of an inferred column, the dtypes that its cells may have been written as."""
_GAP_WORDS = ["", *MISSING_WORDS]
_SAMPLE_ROWS = 256
_has_offset = re.compile(r"\d[T ]\d.*[Zz+-]").search
_looks_like_float = re.compile(r"[.,]0*$|\d[eE]").search


class CsvExport:
    """The rows of CSV files, with a masked array for each column that has a narrower type.

    `as_text` has the same rows, in which the `inferred` columns are the cells as they are written.
    """

    def __init__(self, dataset: Dataset, as_text: Dataset, inferred: list[str], thousands: str):
        self._dataset = dataset
        with warnings.catch_warnings(action="ignore"):  # The conversion itself gives them.
            self._dtypes = _narrower_dtypes(dataset, inferred)
            # Only the spelling tells 1.0 from 1 and true, midnight from a date, and a zoned time.
            unclear = [name for name in inferred if dataset.schema[name].dtype.kind == "M"]
            unclear += [name for name in self._dtypes if dataset.schema[name].dtype.kind == "f"]
            samples = _first_cells(as_text.select(unclear)) if unclear else {}
        for name, cells in samples.items():
            if self._dtypes.get(name) == _DATE:
                fits = all(len(cell) <= len("2000-01-01") for cell in cells)
            elif name in self._dtypes and cells and cells[0].lower() in ("true", "false"):
                self._dtypes[name], fits = np.dtype(bool), True
            else:
                digits = (cell.replace(thousands or " ", "") for cell in cells)
                fits = not any(map(_looks_like_float, digits))
            if not fits:
                self._dtypes.pop(name, None)
        narrowed = {name: as_feature(dtype) for name, dtype in self._dtypes.items()}
        self.schema = Schema(dict(dataset.schema) | narrowed)
        self.utc = tuple(
            name
            for name, feature in dataset.schema.items()
            if isinstance(feature, Timestamp)
            and ("%z" in (feature.format or "") or any(map(_has_offset, samples.get(name, ()))))
        )
        """The columns of times that were written with an offset."""

    def blocks(self) -> Iterator[dict[str, Any]]:
        return map(self._with_masks, self._dataset.blocks())

    def stored_blocks(self) -> Iterator[dict[str, Any]]:
        return map(self._with_masks, stored_blocks(self._dataset))

    def _with_masks(self, block: dict[str, Any]) -> dict[str, Any]:
        narrowed = {name: _narrowed(block[name], dtype) for name, dtype in self._dtypes.items()}
        return block | {name: np.ma.MaskedArray(*parts) for name, parts in narrowed.items()}


def _narrower_dtypes(dataset: Dataset, names: list[str]) -> dict[str, np.dtype[Any]]:
    """Find the columns all of whose values fit a narrower dtype, and are not all gaps."""
    possible = {name: _NARROWER.get(dataset.schema[name].dtype.kind, []) for name in names}
    has_values = set()
    # The first rows rule out most columns, so that the whole pass reads only a few.
    for rows in (dataset.take(_SAMPLE_ROWS), dataset):
        if not (columns := [name for name in names if possible[name]]):
            break
        for block in rows.blocks(columns):
            for name in filter(possible.get, columns):
                fitting = []
                for dtype in possible[name]:
                    with suppress(ValueError, OverflowError):
                        if not _narrowed(block[name], dtype)[1].all():
                            has_values.add(name)
                        fitting.append(dtype)
                possible[name] = fitting
    return {name: possible[name][0] for name in names if possible[name] and name in has_values}


def _narrowed(column: Any, dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the column as `dtype` and its gaps, or raise if a value would change."""
    if column.dtype.kind == "T":
        words = np.strings.lower(np.strings.strip(np.asarray(column)))
        gaps = np.isin(words, _GAP_WORDS)
        values = np.where(gaps, "0", words).astype(dtype)
        same = values.astype(TEXT) == words  # A code such as 007 is no number.
    else:
        gaps = np.isnan(column)
        with np.errstate(invalid="ignore"):
            values = column.astype(dtype)
        same = values == column
        if column.dtype.kind == "f":
            same &= np.abs(column) <= 2**53
    if not (same | gaps).all():
        raise ValueError(f"not every value is a {dtype}")
    return values, gaps


def _first_cells(texts: Dataset) -> dict[str, list[str]]:
    """Return some of the first cells of each column that are not gaps."""
    samples: dict[str, list[str]] = {name: [] for name in texts.schema}
    for rows in (texts.take(_SAMPLE_ROWS), texts):
        for block in rows.blocks():
            for name in [name for name, found in samples.items() if not found]:
                cells = (cell.strip() for cell in np.asarray(block[name]).tolist())
                samples[name] = [cell for cell in cells if cell.lower() not in _GAP_WORDS]
            if all(samples.values()):
                return samples
    return samples
