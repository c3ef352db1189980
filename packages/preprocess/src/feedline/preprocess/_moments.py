"""Learning the means and deviations of several columns, over all rows and within groups."""

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._inputs import naming_columns
from feedline.preprocess._key_index import Groups, KeyIndex
from feedline.preprocess._scale_step import ScaleStep, out_of_range
from feedline.preprocess._scaling import COLUMNS_AT_ONCE, add_moments
from feedline.preprocess._side_columns import plain
from feedline.preprocess._steps import Part
from feedline.preprocess._transform import ColumnTransform, Use
from feedline.preprocess._values import as_numbers
from feedline.schema import Block, Column, DataError
from feedline.schema.columns import as_column, concatenate, gather

_ROUNDING = 4 * np.finfo(np.float64).eps


class MomentsFitter:
    """The first row of `_moments` is of all rows, and row `i` of the group with the number `i`."""

    def __init__(self, transform: ColumnTransform, use: Use, log: bool, standardize: bool):
        self._log, self._standardize, self._is_target = log, standardize, use.is_target
        self._reads, self._group = transform.reads, transform.group
        self._widths = []
        for names in self._reads:
            with naming_columns(*names):
                self._widths.append(transform._width_of(use.features[names[0]], "biuf", "numbers"))
        bands = -(-sum(self._widths) // COLUMNS_AT_ONCE)
        self._moments = np.zeros((1, bands, 4, COLUMNS_AT_ONCE))
        with naming_columns(*self._reads[0]):
            self._index = KeyIndex([use.features[name] for name in self._group])
        self._keys: list[list[Column]] = []
        """The columns of the groups that were new in each block."""

    def add(self, block: Block) -> None:
        matrices = []
        for names, width in zip(self._reads, self._widths, strict=True):
            with naming_columns(*names):
                matrices.append(as_numbers(block[names[0]], width))
        with naming_columns(*self._reads[0]):
            groups = (
                self._add_groups([block[name] for name in self._group]) if self._group else None
            )
        add_moments(matrices, self._log, self._moments, groups)
        if not np.isfinite(self._moments[0]).all():
            for names, values in zip(self._reads, matrices, strict=True):
                if len(infinite := values[np.isinf(values)]):
                    with naming_columns(*names):
                        raise out_of_range(infinite[0])

    def _add_groups(self, keys: list[Column]) -> NDArray[np.int64]:
        known = len(self._index)
        groups = self._index.add(keys)
        if (count := len(self._index)) > known:
            # New groups are numbered as they come, so each raises the largest number so far.
            firsts = np.maximum.accumulate(groups).searchsorted(np.arange(known, count) + 1)
            self._keys.append([plain(gather(key, firsts)) for key in keys])
        if count >= len(self._moments):
            more = np.zeros((count, *self._moments.shape[1:]))
            self._moments = np.concatenate([self._moments, more])
        return groups

    def finish(self) -> list[Part]:
        with naming_columns(*self._reads[0]):
            groups = self._groups() if self._group else None
        terms, parts, start = self._terms(), [], 0
        for names, width in zip(self._reads, self._widths, strict=True):
            own = terms[:, start : start + width].copy()
            with naming_columns(*names):
                parts.append(Part(names, ScaleStep(self._log, own, groups, self._is_target)))
            start += width
        return parts

    def _groups(self) -> Groups:
        if not self._keys:
            raise DataError("every row has a gap in its group")
        return Groups([as_column(concatenate(list(own))) for own in zip(*self._keys, strict=True)])

    def _terms(self) -> NDArray[np.float64]:
        """Return the mean and the deviation for each group and each place in a row."""
        rows = 1 + len(self._index)
        moments = self._moments[:rows].transpose(2, 0, 1, 3).reshape(4, rows, -1)
        # A group without values gets the moments of all rows.
        moments = np.where(moments[0] > 0, moments, moments[:, :1])
        if not self._standardize:
            moments[:] = 0
        counts, firsts, offsets, squares = moments
        means, deviations = firsts + offsets, np.sqrt(squares / np.maximum(counts, 1))
        # Values that differ only by rounding, as 0.3 and 0.1 + 0.2 do, are constant too.
        constant = deviations <= _ROUNDING * np.abs(means)
        # A group with one value says nothing of its spread, and 1 may be far from the column's.
        overall = np.where(constant[0], 1, deviations[0])
        return np.stack([means, np.where(constant, overall, deviations)], axis=-1)
