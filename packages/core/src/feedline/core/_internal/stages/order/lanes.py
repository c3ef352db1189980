"""The order of `shuffle(chunks=N)`. It is the same on every machine and in every release.

The chunks are permuted, laid end to end, and cut into N runs of equal length, called lanes. A piece
is the part of one chunk that lies in one lane. Position `p` reads lane `p % N`, which gives its
pieces in turn, each in a random order of its rows.
"""

import zlib

import numpy as np

from feedline.samplers import Permutation
from feedline.schema.columns import Indices, group_rows

_DEFAULT_CHUNK_ROWS = 4096


def equal_chunks(count: int, rows: int = _DEFAULT_CHUNK_ROWS) -> Indices:
    """Return the bounds of the chunks that a table without any of its own is cut into."""
    return np.append(np.arange(0, count, rows), count)


def checksum_of(bounds: Indices) -> int:
    """Return what stands for the chunks in a state's fingerprint."""
    return zlib.crc32(np.unique(bounds).astype("<i8").data)


class Lanes:
    def __init__(self, bounds: Indices, count: int, key: int):
        self.bounds, self.count, self._key = np.unique(bounds), count, key
        order = Permutation(len(self.bounds) - 1, key)[:]
        chunk_starts = np.concatenate([[0], np.cumsum(np.diff(self.bounds)[order])])
        each, longer = divmod(int(chunk_starts[-1]), count)
        lanes = np.arange(min(count, int(chunk_starts[-1])) + 1)
        self._lane_starts = lanes * each + np.minimum(lanes, longer)
        self._cuts = np.union1d(chunk_starts, self._lane_starts)

        starts = self._cuts[:-1]
        place = np.searchsorted(chunk_starts, starts, side="right") - 1
        self.chunk_of: Indices = order[place]
        """For each piece, its chunk. The pieces of a lane have consecutive numbers."""
        self.lane_of: Indices = np.searchsorted(self._lane_starts, starts, side="right") - 1
        self.first_step: Indices = starts - self._lane_starts[self.lane_of]
        """For each piece, how many rows its lane gives before it."""
        self.lengths: Indices = np.diff(self._cuts)
        self._offsets = starts - chunk_starts[place]

    def pieces_at(self, positions: Indices) -> tuple[Indices, Indices]:
        """Return the piece that each position reads, and its turn: the rows given before it."""
        steps, lanes = np.divmod(positions, self.count)
        places = self._lane_starts[lanes] + steps
        pieces = np.searchsorted(self._cuts, places, side="right") - 1
        return pieces, places - self._cuts[pieces]

    def rows_in_chunks(self, pieces: Indices, turns: Indices) -> Indices:
        """Return the row that each piece gives at a turn, counted from the start of its chunk."""
        lowest = int(pieces.min())
        order, offsets = group_rows(pieces - lowest, int(pieces.max()) - lowest + 1)
        rows = self._offsets[pieces]
        for number in np.flatnonzero(np.diff(offsets)).tolist():
            own, piece = order[offsets[number] : offsets[number + 1]], lowest + number
            rows[own] += Permutation(self.lengths[piece], self._key, piece + 1)[turns[own]]
        return rows

    def rows(self, positions: Indices) -> Indices:
        """Return the row of the table that each position reads."""
        pieces, turns = self.pieces_at(positions)
        return self.bounds[self.chunk_of[pieces]] + self.rows_in_chunks(pieces, turns)
