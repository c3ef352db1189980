"""Copying the columns that some other code could still change, and no others."""

import sys
from contextlib import suppress
from copy import deepcopy
from typing import Any
from weakref import getweakrefcount

import numpy as np

from feedline.schema.columns import Indices, gather

_HOLDER_AND_ARGUMENT = 2
"""What `sys.getrefcount` gives for a value that has a single holder."""


def holds_numbers(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biufcmM" and value.dtype.isnative


def is_unshared_array(holder: Any, key: Any) -> bool:
    """Whether only `holder[key]` leads to the memory of an array, which then needs no copy.

    Most functions return new arrays, but some fill the same ones again and again.
    """
    if not holds_numbers(holder[key]) or sys.getrefcount(holder[key]) > _HOLDER_AND_ARGUMENT:
        return False
    array = holder[key]
    if array.base is not None and sys.getrefcount(array.base) > _HOLDER_AND_ARGUMENT:
        return False
    owner = array if array.base is None else array.base
    if type(owner) is not np.ndarray or not owner.flags.owndata or owner.nbytes != array.nbytes:
        return False
    return bool(array.flags.carray) and not (getweakrefcount(array) or getweakrefcount(owner))


def with_own_arrays(holder: Any, key: Any) -> Any:
    """Return `holder[key]`, a column or a dict or tuple of them, with its shared arrays copied."""
    if isinstance(holder[key], dict):
        return {name: with_own_arrays(holder[key], name) for name in holder[key]}
    if isinstance(holder[key], tuple):
        return tuple(with_own_arrays(holder[key], place) for place in range(len(holder[key])))
    is_shared = holds_numbers(holder[key]) and not is_unshared_array(holder, key)
    return holder[key].copy() if is_shared else holder[key]


def copied_rows(columns: Any, indices: Indices) -> Any:
    """As `gather`, which would share the rows of a column that is a list. It also takes tuples."""
    if isinstance(columns, tuple):
        return tuple(copied_rows(column, indices) for column in columns)
    if isinstance(columns, dict):
        return {name: copied_rows(column, indices) for name, column in columns.items()}
    rows = gather(columns, indices)
    if not isinstance(rows, list) or set(map(type, rows)) <= {str, bytes}:
        return rows
    return list(map(_copied, rows))


def _copied(row: Any) -> Any:
    if holds_numbers(row):
        return row.copy()
    with suppress(Exception):  # Objects that cannot be copied, such as open files, are shared.
        return deepcopy(row)
    return row
