"""The order of `shuffle(chunks=N)`. It is the same on every machine and in every release.

The chunks are permuted, laid end to end, and cut into N runs of equal length, called lanes. A piece
is the part of one chunk that lies in one lane. Position `p` reads lane `p % N`, which gives its
pieces in turn, each in a random order of its rows.
"""

import zlib
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from feedline.core._internal.plan.chunk import distinct
from feedline.core._internal.stages.order._lanes import locate
from feedline.samplers import Permutation
from feedline.schema.columns import Indices, Parts, read_parts

_DEFAULT_CHUNK_ROWS, _MOST_ORDERS = 4096, 512


def equal_chunks(count: int, rows: int = _DEFAULT_CHUNK_ROWS) -> Indices:
    """Return the bounds of the chunks that a table without any of its own is cut into."""
    return np.append(np.arange(0, count, rows), count)


def checksum_of(bounds: Indices) -> int:
    """Return what stands for the chunks in a state's fingerprint."""
    return zlib.crc32(distinct(bounds).astype("<i8").data)


class Located(NamedTuple):
    """Position `i` reads `pieces[which[i]]`, after that has given `turns[i]` rows."""

    pieces: Indices
    last_turns: Indices
    """For each of the pieces, the turn of the last position that reads it."""
    which: Indices
    turns: Indices


class Lanes:
    def __init__(self, bounds: Indices, count: int, key: int):
        self.bounds, self.count, self._key = distinct(bounds), count, key
        order = Permutation(len(self.bounds) - 1, key)[:]
        chunk_starts = np.concatenate([[0], np.cumsum(np.diff(self.bounds)[order])])
        each, longer = divmod(int(chunk_starts[-1]), count)
        lanes = np.arange(min(count, int(chunk_starts[-1])) + 1)
        self._lane_starts = lanes * each + np.minimum(lanes, longer)
        self._cuts = distinct(np.concatenate([chunk_starts, self._lane_starts]))

        starts = self._cuts[:-1]
        place = np.searchsorted(chunk_starts, starts, side="right") - 1
        self.chunk_of: Indices = order[place]
        """For each piece, its chunk. The pieces of a lane have consecutive numbers."""
        self.lane_of: Indices = np.searchsorted(self._lane_starts, starts, side="right") - 1
        self.lengths: Indices = np.diff(self._cuts)
        self._offsets = starts - chunk_starts[place]
        # Several tasks in a row read each lane's piece, and a small piece's order is a table.
        self._permutation = lru_cache(2 * count)(Permutation)
        self._small_order = lru_cache(2 * count)(partial(_order_from, key))

    def locate(self, positions: Indices) -> Located:
        positions = np.ascontiguousarray(positions, np.int64)
        return Located(*locate(positions, self.count, self._lane_starts, self._cuts))

    def rows_in_chunk(self, piece: int, turns: Indices | slice) -> Indices:
        """Return the rows that a piece gives at some turns, counted from the start of its chunk."""
        rows = self._permutation(self.lengths[piece], self._key, piece + 1)[turns]
        rows += self._offsets[piece]
        return rows

    def rows(self, positions: Indices) -> Indices:
        """Return the row of the table that each position reads."""

        def rows_of_piece(piece: int, turns: Indices) -> Indices:
            rows: Indices = self.bounds[self.chunk_of[piece]] + self.rows_in_chunk(piece, turns)
            return rows

        found = self.locate(positions)
        lengths = self.lengths[found.pieces]
        if not 0 < lengths.max(initial=0) <= _DEFAULT_CHUNK_ROWS or len(lengths) > _MOST_ORDERS:
            return read_parts(found.pieces[found.which], found.turns, rows_of_piece)
        # The whole orders of a few small pieces cost less than sorting the positions by piece.
        firsts = self.bounds[self.chunk_of[found.pieces]] + self._offsets[found.pieces]
        orders = map(self._small_order, found.pieces.tolist(), firsts.tolist(), lengths.tolist())
        return Parts(list(orders)).take(found.which, found.turns)


def _order_from(key: int, piece: int, first: int, length: int) -> Indices:
    return Permutation(length, key, piece + 1)[:] + first
