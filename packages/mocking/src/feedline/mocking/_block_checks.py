"""Judging single blocks: against their schema, and against the rows that they should hold."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from feedline.core.extend import collated, conform, digest_of_rows
from feedline.mocking._checks import CheckFailure
from feedline.schema import Block, ClassLabel, Column, DataError, Ragged, Schema, SparseRows
from feedline.schema.columns import Indices, concatenate, gather, row_count, rows_of
from feedline.schema.errors import excerpt, listing


def checked_copy(block: Any, schema: Schema, names: Sequence[str], more_allowed: bool) -> Block:
    """Return a source's block as a pipeline would see it."""
    if not isinstance(block, Mapping):
        raise CheckFailure(f"it gave {excerpt(block)} in place of a dict of columns")
    if set(names) - set(block) or (set(block) - set(names) and not more_allowed):
        raise CheckFailure(f"it gave the columns {listing(block)} when asked for {listing(names)}")
    columns = {}
    for name in names:
        feature, given = schema[name], getattr(block[name], "dtype", None)
        has_numbers = isinstance(given, np.dtype) and given.kind not in "OSTU" and len(block[name])
        if has_numbers and given != feature.dtype:
            raise CheckFailure(
                f"column {name!r} has the dtype {given}, but is declared {feature!r}"
            )
        try:
            columns[name] = column = conform(block[name], feature)
            # TFDS and others mark rows without a label by -1.
            if isinstance(feature, ClassLabel):
                for label in np.setdiff1d(np.asarray(column), -1):
                    feature.encode_example(label)
        except DataError as error:
            raise CheckFailure(f"column {name!r} is declared {feature!r}, but {error}") from None
    return copied(columns)


def copied(block: Block) -> Block:
    """Return a copy of the block, in the kinds of column that a consumer gets."""
    return _as_arrays(gather(block, np.arange(row_count(block))))


def joined(blocks: Iterable[Block]) -> Block:
    with_rows = [block for block in blocks if row_count(block)]
    return _as_arrays(concatenate(with_rows)) if with_rows else {}


def _as_arrays(block: Block) -> Block:
    return {name: collated(column, name) for name, column in block.items()}


def resumed(first: Any, second: Any) -> list[Block]:
    """Return two batches of the iterator `first`, and the rest from `second` given its state."""
    with first:
        received = list(islice(first, 2))
        state = json.loads(json.dumps(first.state_dict()))
    second.load_state_dict(state)
    return [*received, *second]


def require_same(
    got: Block, wanted: Block, tolerance: float = 0.0, numbers: Indices | None = None
) -> None:
    """Compare the columns that `got` has. Messages call the rows by `numbers`, if given."""
    if row_count(got) != row_count(wanted):
        raise CheckFailure(f"it gave {row_count(got)} rows in place of {row_count(wanted)}")
    for name in got:
        if _are_same(got[name], wanted[name], tolerance):
            continue
        pairs = zip(rows_of(got[name]), rows_of(wanted[name]), strict=True)
        for row, (found, right) in enumerate(pairs):
            if not _are_same(found, right, tolerance):
                raise CheckFailure(
                    f"row {row if numbers is None else numbers[row]} of column {name!r} is "
                    f"{_shown(found)} in place of {_shown(right)}"
                )


def _are_same(one: Any, other: Any, tolerance: float) -> bool:
    if digest_of_rows(one) == digest_of_rows(other):
        return True
    if not tolerance:
        return False
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return all(_are_same(one[name], other[name], tolerance) for name in one)
    are_floats = all(
        isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc"
        for value in (one, other)
    )
    if not are_floats or one.shape != other.shape:
        return False
    return np.allclose(one, other, tolerance, tolerance, equal_nan=True)


def _shown(value: Any) -> str:
    return excerpt(value.tolist() if hasattr(value, "tolist") else value)


def overwrite(block: Block) -> None:
    """Change every number in place, as a consumer may."""
    for array in arrays_in(block):
        if not array.flags.writeable:
            raise CheckFailure("its arrays are read-only")
        if array.dtype.kind in "biufcT":
            array[...] = array == np.zeros((), array.dtype)


def arrays_in(column: Column) -> Iterator[Any]:
    if isinstance(column, dict):
        for part in column.values():
            yield from arrays_in(part)
    elif isinstance(column, Ragged | SparseRows):
        yield from arrays_in(column.values if isinstance(column, Ragged) else column.data)
    elif isinstance(column, np.ndarray):
        yield column
