"""One pass over the groups and times of a table, to find its unbroken runs of rows.

A place is a row's number once each series lies in one piece. Unless the groups are interleaved,
that is its position in the table.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine.driver import Driver, own_pass, results, unless_empty
from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.stages.order.reorder import count_of
from feedline.core._internal.stages.series._kernels import mark_new_text
from feedline.core._internal.stages.series.roles import (
    SLICE_ROWS,
    UNUSABLE,
    Part,
    require_time_order,
    roles_in,
)
from feedline.core._internal.stages.series.spec import WindowSpec
from feedline.core._internal.stages.series.steps import StepChecker
from feedline.core._internal.stages.splitting.ranks import TableRanks, rank_rows
from feedline.core._internal.stages.splitting.values import (
    Values,
    leaves_alone,
    single_values,
    times_in,
)
from feedline.schema import TextColumn
from feedline.schema.casting import TEXT
from feedline.schema.columns import Indices, concatenate, gather, slice_rows


class Stretches(NamedTuple):
    """The rows, cut wherever a run ends or their role changes."""

    bounds: Indices
    """The place at which each stretch begins, and then the number of rows."""
    begins_run: NDArray[np.bool_]
    roles: NDArray[Any]
    positions: Indices | None = None
    """If the groups are interleaved, the position in the table of each place."""


class _Slice(NamedTuple):
    """The rows at some consecutive places."""

    positions: Indices
    rows: Indices
    begins_series: NDArray[np.bool_]
    times: NDArray[Any] | None


class _InterleavedError(Exception):
    """A group has come up again after another."""


def find_stretches(table: Node, spec: WindowSpec, parts: Sequence[Part]) -> Stretches:
    while isinstance(table, RowStage) and leaves_alone(table, spec.keys):
        table = table.parent
    try:
        return _cut(lambda: _in_table_order(table, spec), spec, parts)
    except _InterleavedError:
        rows, firsts = TableRanks(table, spec.group, "window").sorted_rows()
    order = rows.astype(np.int64)
    del rows
    stretches = _cut(lambda: _in_group_order(table, spec, order, firsts), spec, parts)
    return stretches._replace(positions=order)


def _cut(
    slices: Callable[[], Iterable[_Slice]], spec: WindowSpec, parts: Sequence[Part]
) -> Stretches:
    checker = StepChecker(spec.time or "", spec.every, bool(spec.group))
    found: list[Any] = [(np.empty(0, np.int64), np.empty(0, bool), np.empty(0, np.uint8))]
    place, last_role = 0, UNUSABLE
    for positions, rows, is_break, times in slices():
        if times is not None:
            checker.mark_gaps(times, rows, is_break)
        role = roles_in(parts, positions)
        role_before = np.concatenate([np.array([last_role], role.dtype), role[:-1]])
        cuts = np.flatnonzero(is_break | (role != role_before))
        if times is None:
            changes = cuts[~is_break[cuts]]
            require_time_order(parts, role_before[changes], role[changes], rows[changes])
        found.append((place + cuts, is_break[cuts] | (role_before[cuts] == UNUSABLE), role[cuts]))
        place, last_role = place + len(positions), role[-1]
    if (step := checker.implied_step()) is not None:
        return _cut(slices, replace(spec, every=step), parts)
    starts, begins_run, own_roles = map(np.concatenate, zip(*found, strict=True))
    return Stretches(np.append(starts, place), begins_run, own_roles)


def _read(table: Node, names: Iterable[str], finish: Callable[[Chunk], Any]) -> Iterator[Any]:
    with own_pass(skips_unused=True) as context:
        reader = open_typed(context, table, frozenset(names), None, any_lengths=True)
        yield from results(Driver(context, reader, unless_empty(finish)))


def _in_table_order(table: Node, spec: WindowSpec) -> Iterator[_Slice]:
    """Hold nothing but each series' group, and raise if one of those comes twice."""
    if not spec.keys:
        for start in range(0, count_of(table), SLICE_ROWS):
            positions = np.arange(start, min(start + SLICE_ROWS, count_of(table)))
            yield _Slice(positions, positions, positions == 0, None)
        return
    seen: list[dict[str, Values]] = []
    latest: dict[str, Values] = {}
    start = 0
    for rows, begins, groups, times in _read(table, spec.keys, lambda c: _series_in(c, spec)):
        count = int(np.count_nonzero(begins))
        # The chunk's first series may be the last of the chunk before.
        begins[0] = not start or _are_distinct([latest, slice_rows(groups, 0, 1)])
        seen.append(slice_rows(groups, 0 if begins[0] else 1, count))
        latest = slice_rows(groups, count - 1, count)
        yield _Slice(np.arange(start, start + len(rows)), rows, begins, times)
        start += len(rows)
    if spec.group and seen and not _are_distinct(seen):
        raise _InterleavedError


def _series_in(chunk: Chunk, spec: WindowSpec) -> tuple[Indices, Any, dict[str, Values], Any]:
    """Return the row numbers, where a series begins, the group of each series, and the times."""
    groups = {name: single_values(chunk, name, "window") for name in spec.group}
    begins = np.zeros(len(chunk), bool)
    begins[0] = True
    if groups:
        for values in groups.values():
            _mark_possible_changes(values, begins)
        firsts = np.flatnonzero(begins)
        codes, count, _ = rank_rows(gather(groups, firsts), "window", in_order=False)
        begins[firsts[1:]] = codes[1:] != codes[:-1]
        if np.count_nonzero(begins) > count:
            raise _InterleavedError
    times = None if spec.time is None else times_in(chunk, spec.time, "window")
    return chunk.rows, begins, gather(groups, np.flatnonzero(begins)), times


def _mark_possible_changes(values: Values, marks: NDArray[np.bool_]) -> None:
    """Mark the rows that may differ from the one before. Only those have to be hashed."""
    if isinstance(values, TextColumn) or values.dtype == TEXT:
        text = TextColumn.from_array(values)
        mark_new_text(text.data, text.offsets, marks.view(np.uint8))
    else:
        marks[1:] |= values[1:] != values[:-1] if values.dtype.kind in "biumMSU" else True


def _are_distinct(blocks: list[dict[str, Values]]) -> bool:
    if not (columns := concatenate(blocks)):
        return False
    codes, count, _ = rank_rows(columns, "window", in_order=False)
    return count == len(codes)


def _in_group_order(
    table: Node, spec: WindowSpec, order: Indices, firsts: Indices
) -> Iterator[_Slice]:
    times, rows = None, None
    if (name := spec.time) is not None:
        blocks = _read(table, [name], lambda c: {"t": times_in(c, name, "window"), "row": c.rows})
        times, rows = concatenate(list(blocks)).values()
    begins = np.zeros(len(order), bool)
    begins[firsts[:-1]] = True
    for start in range(0, len(order), SLICE_ROWS):
        own, own_begins = order[start : start + SLICE_ROWS], begins[start : start + SLICE_ROWS]
        if times is None or rows is None:
            yield _Slice(own, own, own_begins, None)
        else:
            yield _Slice(own, rows[own], own_begins, times[own])
