"""Planning packs from the sizes of rows, and copying the rows into them.

A piece is a part of a row within a pack, given as three numbers: the row, the item at which the
piece starts, and its size. Pack `i` holds `pieces[offsets[i]:offsets[i + 1]]`.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

cdef extern from *:
    int __builtin_ctzll(unsigned long long value) noexcept nogil

cdef enum:
    ROW, START, SIZE


def lay_end_to_end(const int64_t[::1] edges, int64_t length, packs):
    """Return the pieces and offsets of some packs. Row `r` is the items from `edges[r]` on."""
    cdef const int64_t[::1] lows = packs * length
    cdef const int64_t[::1] firsts = np.searchsorted(edges, lows, "right") - 1
    stops = np.searchsorted(edges, np.minimum((packs + 1) * length, edges[len(edges) - 1]))
    all_pieces = np.empty(((stops - firsts).sum(), 3), np.int64)
    all_offsets = np.zeros(len(packs) + 1, np.int64)
    cdef int64_t[:, ::1] pieces = all_pieces
    cdef int64_t[::1] offsets = all_offsets
    cdef int64_t pack, row, item, stop, size, count = 0
    with nogil:
        for pack in range(len(lows)):
            item, row = lows[pack], firsts[pack]
            stop = min(item + length, edges[len(edges) - 1])
            while item < stop:
                size = min(edges[row + 1], stop) - item
                if size:
                    pieces[count, ROW] = row
                    pieces[count, START] = item - edges[row]
                    pieces[count, SIZE] = size
                    count += 1
                item += size
                row += 1
            offsets[pack + 1] = count
    return all_pieces[:count], all_offsets


def best_fit(const int64_t[::1] sizes, const int64_t[::1] order, int64_t length):
    """Put each piece, in `order` of falling size, into the fullest pack that has room for it.

    Sizes are from 1 to `length`. For each piece, return the one that opened its pack.
    """
    result = np.empty(len(sizes), np.int64)
    cdef int64_t[::1] openers = result
    # The packs with equally much room form a stack, and a bit says that a stack is not empty.
    cdef int64_t[::1] tops = np.full(length + 1, -1, np.int64)
    cdef int64_t[::1] below = np.empty(len(sizes), np.int64)
    cdef uint64_t[::1] bits = np.zeros(length // 64 + 1, np.uint64)
    cdef int64_t place = 0, size, room, pack
    with nogil:
        while place < len(order):
            size = sizes[order[place]]
            room = next_bit(bits, size)
            if room < 0:
                pack, room = order[place], length
            else:
                pack = tops[room]
                tops[room] = below[pack]
                if tops[room] < 0:
                    bits[room >> 6] &= ~(<uint64_t>1 << (room & 63))
            # While it has room, it is also the best for the next pieces of this size.
            while place < len(order) and sizes[order[place]] == size and room >= size:
                openers[order[place]] = pack
                room -= size
                place += 1
            below[pack] = tops[room]
            tops[room] = pack
            bits[room >> 6] |= <uint64_t>1 << (room & 63)
    return result


cdef inline int64_t next_bit(const uint64_t[::1] bits, int64_t first) noexcept nogil:
    """Return the lowest bit from `first` on that is set, or -1."""
    cdef int64_t index = first >> 6
    cdef uint64_t word = bits[index] >> (first & 63) << (first & 63)
    while not word:
        index += 1
        if index == len(bits):
            return -1
        word = bits[index]
    return index * 64 + __builtin_ctzll(word)


def copy_pieces(
    const int64_t[:, ::1] pieces,
    const int64_t[::1] offsets,
    const uint8_t[::1] values,
    const int64_t[::1] row_starts,
    const int64_t[::1] sizes,
    bytes eos,
    bytes padding,
    uint8_t[:, ::1] packs,
):
    """Fill `packs` with the bytes of one column's items. `padding` is one item.

    `eos` is one item or empty. If it is given, it is the last of the `sizes[r]` items of row `r`.
    """
    cdef const char* eos_item = eos
    cdef const char* padding_item = padding
    cdef int64_t width = len(padding), has_eos = bool(eos), pack, piece, row, start, size, used
    cdef bint pads_with_zeros = not any(padding), is_ended
    cdef uint8_t* target
    with nogil:
        for pack in range(packs.shape[0]):
            target, used = &packs[pack, 0], 0
            for piece in range(offsets[pack], offsets[pack + 1]):
                row, start, size = pieces[piece, ROW], pieces[piece, START], pieces[piece, SIZE]
                is_ended = has_eos and start + size == sizes[row]
                size = (size - is_ended) * width
                if size:
                    memcpy(target + used, &values[(row_starts[row] + start) * width], size)
                if is_ended:
                    memcpy(target + used + size, eos_item, width)
                used += size + is_ended * width
            if pads_with_zeros:
                memset(target + used, 0, packs.shape[1] - used)
                continue
            while used < packs.shape[1]:
                memcpy(target + used, padding_item, width)
                used += width


def number_pieces(const int64_t[:, ::1] pieces, const int64_t[::1] offsets, int64_t length):
    """Return the position ids and the segment ids of the packs."""
    results = [np.empty((len(offsets) - 1, length), np.int32) for _ in range(2)]
    cdef int32_t[:, ::1] all_positions = results[0], all_segments = results[1]
    cdef int32_t* positions
    cdef int32_t* segments
    cdef int32_t item, size, segment
    cdef int64_t pack, piece, room
    with nogil:
        for pack in range(len(offsets) - 1):
            positions, segments = &all_positions[pack, 0], &all_segments[pack, 0]
            room, segment = length, 0
            for piece in range(offsets[pack], offsets[pack + 1]):
                size = pieces[piece, SIZE]
                segment += 1
                for item in range(size):
                    positions[item] = item
                    segments[item] = segment
                positions += size
                segments += size
                room -= size
            memset(positions, 0, room * sizeof(int32_t))
            memset(segments, 0, room * sizeof(int32_t))
    return tuple(results)
