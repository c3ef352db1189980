"""The arithmetic of `BlockPermutation`. Stored states depend on it, so its results never change."""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc

from feedline.samplers._kernels cimport (
    FEISTEL_TILE, Feistel, Order, __builtin_clzll, apply_order, draw, network_for, order_for,
    permute_tile,
)

import numpy as np

cdef enum:
    BLOCKS_PER_WINDOW = 4
    # A window need not start where a block does, and it may also hold the short block.
    MOST_PIECES = BLOCKS_PER_WINDOW + 2
    WAITING_ROWS = 8192  # in all lanes together

# The blocks in their permuted order, laid end to end, with the short one at `short_start`.
cdef struct Blocks:
    Order order
    int64_t block_rows
    int64_t short_start
    int64_t short_rows

# A lane's current window: its steps from `first_step` on read `size` places from `start` on.
# The positions that lie in it wait in `offsets` and `targets`, to be permuted together.
cdef struct Window:
    int64_t first_step
    int64_t size
    int64_t start
    int64_t* offsets
    int64_t* targets
    int waiting


cdef void finish_window(
    Window* window, const Blocks* blocks, uint64_t key, int64_t* out
) noexcept nogil:
    """Write the rows of the positions that wait in `window`."""
    cdef int64_t[MOST_PIECES] piece_starts, shifts, slots
    cdef int64_t offset = 0, place, within
    cdef int pieces = 0, short_piece = -1, piece, i
    cdef int64_t* offsets = window.offsets
    cdef const int64_t* targets = window.targets
    if not window.waiting:
        return
    for piece in range(MOST_PIECES):
        piece_starts[piece] = window.size
    while offset < window.size:
        place = window.start + offset
        piece_starts[pieces] = offset
        if 0 <= place - blocks.short_start < blocks.short_rows:
            within = place - blocks.short_start
            short_piece, slots[pieces], shifts[pieces] = pieces, 0, within - offset
            offset += blocks.short_rows - within
        else:
            if place >= blocks.short_start:
                place -= blocks.short_rows
            within = place % blocks.block_rows
            slots[pieces], shifts[pieces] = place // blocks.block_rows, within - offset
            offset += blocks.block_rows - within
        pieces += 1
    apply_order(&blocks.order, slots, pieces)
    if short_piece >= 0:
        slots[short_piece] = blocks.order.n
    for piece in range(pieces):
        shifts[piece] += slots[piece] * blocks.block_rows

    cdef Feistel network = network_for(window.size, draw(key, window.start))
    permute_tile(network, window.size, <uint64_t*>offsets, window.waiting)
    for i in range(window.waiting):
        offset, pieces = offsets[i], 0
        for piece in range(1, MOST_PIECES):
            pieces += offset >= piece_starts[piece]
        out[targets[i]] = offset + shifts[pieces]
    window.waiting = 0


def permute_blocks(
    const int64_t[::1] positions, int64_t n, int64_t block_rows, int64_t lanes,
    int64_t short_slot, uint64_t window_key, uint64_t block_key, const int64_t[::1] block_table,
):
    """The row at each position of a `BlockPermutation`. `lanes` is a power of two."""
    if not positions.shape[0]:
        return np.empty(0, np.int64)
    if not (0 < block_rows <= max(n, 1) and 0 < lanes <= WAITING_ROWS and not lanes & (lanes - 1)):
        raise ValueError("the blocks or the lanes do not fit the rows")
    cdef Blocks blocks = Blocks(
        order_for(n // block_rows, block_key, block_table), block_rows, short_slot * block_rows,
        n % block_rows,
    )
    cdef int64_t window_rows = min(BLOCKS_PER_WINDOW * <object>block_rows, n)
    cdef int64_t shortest = n // lanes, longer_lanes = n % lanes, position, lane, step
    cdef int lane_bits = 63 - __builtin_clzll(lanes)
    cdef int tile = min(FEISTEL_TILE, WAITING_ROWS // lanes)
    result = np.empty(positions.shape[0], np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t i
    cdef Window* window
    # A spare cache line keeps the lanes from competing for the same places in the cache.
    cdef size_t room = 2 * tile + 8
    cdef Window* windows = <Window*>malloc(lanes * (sizeof(Window) + room * sizeof(int64_t)))
    if not windows:
        raise MemoryError
    cdef int64_t* waiting = <int64_t*>(windows + lanes)
    for lane in range(lanes):
        windows[lane] = Window(0, 0, 0, waiting, waiting + tile, 0)
        waiting += room
    try:
        with nogil:
            for i in range(positions.shape[0]):
                position = positions[i]
                if not 0 <= position < n:
                    with gil:
                        raise IndexError(f"index {position} is outside a permutation of {n}")
                step, lane = position >> lane_bits, position & (lanes - 1)
                window = windows + lane
                if window.waiting == tile or not 0 <= step - window.first_step < window.size:
                    finish_window(window, &blocks, window_key, &out[0])
                    window.first_step = step - step % window_rows
                    window.start = lane * shortest + min(lane, longer_lanes) + window.first_step
                    window.size = min(
                        window_rows, shortest + (lane < longer_lanes) - window.first_step
                    )
                window.offsets[window.waiting] = step - window.first_step
                window.targets[window.waiting] = i
                window.waiting += 1
            for lane in range(lanes):
                finish_window(windows + lane, &blocks, window_key, &out[0])
    finally:
        free(windows)
    return result
