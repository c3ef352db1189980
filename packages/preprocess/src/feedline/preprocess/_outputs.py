"""One output of a preprocessor: the steps that fill it from left to right."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._ids import sparse_rows
from feedline.preprocess._inputs import in_columns, naming_columns
from feedline.preprocess._one_hot import OneHotStep
from feedline.preprocess._steps import Part, SparsePart
from feedline.schema import Column, DataError, Ragged, SparseRows
from feedline.schema.errors import excerpt, listing


class Output:
    """A matrix, unless `shape` gives its rows another shape or its one step gives lists."""

    def __init__(self, name: str, parts: list[Part], shape: tuple[int, ...] | None = None):
        self.name, self.parts = name, parts
        if not isinstance(name, str):
            raise DataError(f"output names are strings, not {excerpt(name)}")
        if len({step.dtype for _, step in parts}) != 1:
            raise mixed_output(name)
        for columns, step in parts:
            if len(columns) != step.inputs:
                raise DataError(f"a step of output {name!r} cannot read {listing(columns)}")
            if step.gives_lists and len(parts) > 1:
                raise DataError(f"{columns[0]!r} holds lists, so it needs an output of its own")
        self.width = sum(step.width for _, step in parts)
        self.shape = (self.width,) if shape is None else shape
        self.columns = list(dict.fromkeys(column for part in parts for column in part.columns))
        self.groups = list(dict.fromkeys(column for part in parts for column in part.groups))
        self._is_sparse = any(isinstance(step, OneHotStep) for _, step in parts)
        if self.width >= 2**63 or math.prod(self.shape) != self.width:
            raise DataError(f"output {name!r} cannot have {self.width:,} values in a row")

    @property
    def sizes(self) -> list[int]:
        return [size for _, step in self.parts for size in step.sizes or ()]

    def make(self, columns: Mapping[str, Column], rows: int) -> Column:
        first = self.parts[0]
        out = None
        if not (self._is_sparse or first.step.gives_lists):
            out = np.empty((rows, self.width), first.step.dtype)
        sparse: list[SparsePart] = []
        numbered: dict[Any, Column] = {}
        start = 0
        for names, step in self.parts:
            own = [columns[name] for name in names]
            try:
                if step.groups:
                    if (key := (step.groups, names[1:])) not in numbered:
                        numbered[key] = step.groups.index.find(own[1:])
                    own = [own[0], numbered[key]]
                if step.gives_lists:
                    return step.lists(own)
                if out is None:
                    sparse += step.sparse_parts(own, start)
                else:
                    step.write(own, out[:, start : start + step.width])
            except DataError as error:
                raise in_columns(names, error) from None
            start += step.width
        if out is None:
            return SparseRows.unchecked(*sparse_rows(sparse, rows), self.width)
        return out.reshape(rows, *self.shape)

    def inverse(self, values: Any, groups: Mapping[str, Column], rows: int) -> Any:
        """Turn values back. `groups` has the columns of `self.groups`, with so many `rows`."""
        if isinstance(values, Ragged) and not groups:
            return Ragged(self.inverse(values.values, {}, 1), values.offsets, values.shapes)
        if self._is_sparse:
            raise DataError(f"output {self.name!r} is one-hot, which cannot be turned back")
        array = np.asarray(values)
        sizes_of_rows = {math.prod(array.shape[axis:]) for axis in range(array.ndim + 1)}
        if self.width not in sizes_of_rows:
            raise DataError(
                f"a row of output {self.name!r} has {self.width} values, which do not fit the "
                f"shape {array.shape}"
            )
        if rows != 1 and (array.shape[:1] != (rows,) or array.size % max(rows * self.width, 1)):
            raise DataError(f"there are {rows} rows of groups for values of shape {array.shape}")
        matrices = array.reshape(rows, array.size // max(rows * self.width, 1), self.width)
        results: list[NDArray[Any]] = []
        start = 0
        for part in self.parts:
            own = matrices[..., start : start + part.step.width]
            with naming_columns(*part.columns):
                results.append(part.step.inverse(own, [groups[name] for name in part.groups]))
            start += part.step.width
        if len({result.dtype for result in results}) > 1:
            results = [result.astype(object) for result in results]
        return np.concatenate(results, axis=-1).reshape(array.shape)[()]


def mixed_output(name: str) -> DataError:
    return DataError(
        f"output {name!r} must hold either scaled numbers or ids. To put categories beside "
        "numbers, use OneHot."
    )
