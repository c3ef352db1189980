"""Splits in which a row's own values decide its part: by a key's hash, or at given times."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.engine.driver import read_all
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.lineage import VERDICT, Lineage
from feedline.core._internal.plan.node import Node, RowStage, walk
from feedline.core._internal.stages.durations import in_unit_of, require_same_kind, ticks
from feedline.core._internal.stages.large_chunks import in_large_chunks
from feedline.core._internal.stages.splitting import key_hash
from feedline.core._internal.stages.splitting.division import Division, Piece
from feedline.core._internal.stages.splitting.part import Divided, FileOrderPart, Layout, Members
from feedline.core._internal.stages.splitting.row_set import RowSetBuilder
from feedline.core._internal.stages.splitting.values import single_values, times_in

_Line = tuple[NDArray[Any], Any, Any]
"""Each row's value, the value at each cut, and where the gap before each cut begins."""


class Sorter:
    """Tells which rows of a chunk belong to a part. `before` is the node that is being split."""

    def __init__(self, division: Division, before: Node):
        self.division = division
        # With the same hash, a second split would see only the buckets that the first has kept.
        self.level = _earlier_splits_by_key(before)

    def masks(self, chunk: Chunk, pieces: Sequence[Piece]) -> list[NDArray[np.bool_]]:
        division = self.division
        values, cuts, gaps = self._times(chunk) if division.at else self._buckets(chunk)
        if values.dtype.kind in "mM":  # NumPy compares integers five times as fast.
            values, cuts, gaps = ticks(values), ticks(np.array(cuts)), ticks(np.array(gaps))
        masks = []
        for piece in pieces:
            mask = values >= cuts[piece.first - 1] if piece.first else np.ones(len(values), bool)
            if piece.stop < division.sections:
                mask &= values < (gaps if piece.ends_in_gap else cuts)[piece.stop - 1]
            masks.append(~mask if piece.is_rest else mask)
        return masks

    def _times(self, chunk: Chunk) -> _Line:
        name, gap = self.division.columns[0], self.division.gap
        times = times_in(chunk, name, "split(by=)")
        at: tuple[Any, ...] = self.division.at
        cuts = [in_unit_of(cut, "at=", times.dtype, name) for cut in at]
        if not gap:
            return times, cuts, cuts
        require_same_kind(gap, "gap=", times.dtype, name)
        return times, cuts, [in_unit_of(cut - gap, "at=", times.dtype, name) for cut in at]

    def _buckets(self, chunk: Chunk) -> _Line:
        division = self.division
        keys = {name: single_values(chunk, name, "split(key=)") for name in division.columns}
        cuts = [round(total * key_hash.BUCKETS) for total in division.totals[1:].tolist()]
        return key_hash.hash_keys(keys, division.seed, self.level), cuts, cuts

    def settings(self, piece: Piece) -> list[Any]:
        version = [] if self.division.at else [key_hash.VERSION]
        return [*self.division.settings(piece), *version]


def _earlier_splits_by_key(root: Node) -> int:
    """Of several inputs the least counts, so that new rows go where their keys have gone before."""
    counts: dict[Node, int] = {}
    for node in walk(root):
        own = node.divisions if isinstance(node, Divided) else ()
        before = min((counts[parent] for parent in node.parents), default=0)
        counts[node] = before + sum(division.how == "key" for division in own)
    return counts[root]


class ValueLayout(Layout):
    """One pass over the columns of the split notes each part's members in a bitmap."""

    def __init__(self, table: Node, division: Division, pieces: Sequence[Piece]):
        super().__init__(table, division, pieces)
        self.sorter = Sorter(division, table)

    def find_members(self, pieces: Sequence[Piece]) -> Sequence[Members]:
        builders = [RowSetBuilder() for _ in pieces]
        for masks in read_all(
            # Hashing is enough work to share among threads.
            in_large_chunks(self.table, 16 if self.division.at else 8),
            frozenset(self.division.columns),
            lambda chunk: self.sorter.masks(chunk, pieces),
            skips_unused=True,
        ):
            for builder, mask in zip(builders, masks, strict=True):
                builder.add(mask)
        return [builder.finish() for builder in builders]

    def part(self, table: Node, piece: Piece) -> "ValuePart":
        return ValuePart(table, self, piece)

    def why_empty(self) -> str:
        if self.division.at:
            return f"no value of {self.division.columns[0]!r} falls within it. Choose other times"
        return (
            "no key falls into it. Either there are few keys, for which group= suits better, or "
            "these rows are one part of an earlier split by this key, and need another seed"
        )


class ValuePart(FileOrderPart):
    def __init__(self, parent: Node, layout: ValueLayout, piece: Piece):
        self.sorter = layout.sorter
        super().__init__(parent, layout, piece)

    def settings(self) -> list[Any]:
        return self.sorter.settings(self.piece)


class StreamPart(RowStage, Divided):
    """The judge of a `Filter` that keeps one part of a stream."""

    name = "stream_split"

    def __init__(self, parent: Node, sorter: Sorter, piece: Piece):
        self.sorter, self.division, self.piece = sorter, sorter.division, piece
        self.divisions = [sorter.division]
        self.lineage = Lineage(sorter.division.columns, [VERDICT])
        super().__init__(parent)

    def apply(self, chunk: Chunk) -> Chunk:
        return chunk.with_block(chunk.block | {VERDICT: self.sorter.masks(chunk, [self.piece])[0]})

    def settings(self) -> list[Any]:
        return self.sorter.settings(self.piece)

    def __repr__(self) -> str:
        return self.division.label(self.piece)
