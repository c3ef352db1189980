"""Judging single blocks: against their schema, and against the rows that they should hold."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core.extend import collated, conform, digest_of_rows
from feedline.schema import Block, ClassLabel, Column, DataError, Ragged, Schema, SparseRows
from feedline.schema.columns import concatenate, gather, row_count, rows_of
from feedline.schema.errors import excerpt, listing


class Breach(Exception):
    """One way in which a source is wrong."""


def checked_copy(block: Any, schema: Schema, names: Sequence[str], more_allowed: bool) -> Block:
    """The block as a pipeline would see it."""
    if not isinstance(block, Mapping):
        raise Breach(f"it gave {excerpt(block)} in place of a dict of columns")
    if set(names) - set(block) or (set(block) - set(names) and not more_allowed):
        raise Breach(f"it gave the columns {listing(block)} when asked for {listing(names)}")
    columns = {}
    for name in names:
        feature, given = schema[name], getattr(block[name], "dtype", None)
        has_numbers = isinstance(given, np.dtype) and given.kind not in "OSTU" and len(block[name])
        if has_numbers and given != feature.dtype:
            raise Breach(f"column {name!r} has the dtype {given}, but is declared {feature!r}")
        try:
            columns[name] = column = conform(block[name], feature)
            # TFDS and others mark rows without a label by -1.
            if isinstance(feature, ClassLabel) and len(labels := column[column != -1]):
                feature.encode_example(labels.min())
                feature.encode_example(labels.max())
        except DataError as error:
            raise Breach(f"column {name!r} is declared {feature!r}, but {error}") from None
    copy: Block = gather(columns, np.arange(row_count(columns)))
    return copy


def joined(blocks: Sequence[Block]) -> Block:
    whole: Block = collated(concatenate([b for b in blocks if row_count(b)] or [{}]))
    return whole


def require_same(got: Block, wanted: Block) -> None:
    """Compares the columns of `got`."""
    if row_count(got) != row_count(wanted):
        raise Breach(f"it gave {row_count(got)} rows in place of {row_count(wanted)}")
    for name in got:
        if digest_of_rows(got[name]) == digest_of_rows(wanted[name]):
            continue
        for row, pair in enumerate(zip(rows_of(got[name]), rows_of(wanted[name]), strict=True)):
            if digest_of_rows(pair[0]) != digest_of_rows(pair[1]):
                found, right = (excerpt(v.tolist() if hasattr(v, "tolist") else v) for v in pair)
                raise Breach(f"row {row} of column {name!r} is {found} in place of {right}")


def overwrite(block: Block) -> None:
    """Change every number in place, as a consumer may."""
    for array in _arrays(block):
        if not array.flags.writeable:
            raise Breach("its arrays are read-only")
        if array.dtype.kind in "biufcT":
            array[...] = array == np.zeros((), array.dtype)


def _arrays(column: Column) -> Iterator[Any]:
    if isinstance(column, dict):
        for part in column.values():
            yield from _arrays(part)
    elif isinstance(column, Ragged | SparseRows):
        yield from _arrays(column.values if isinstance(column, Ragged) else column.data)
    elif isinstance(column, np.ndarray):
        yield column
