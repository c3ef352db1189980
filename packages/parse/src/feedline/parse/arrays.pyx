"""CSV or JSON text that is nothing but a rectangle of numbers, as a float64 array.

Anything else gives None, and is left to a general reader: text, quotes, gaps, uneven rows, bad
syntax, and integers that a double may not hold.
"""

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset

from feedline.parse._cells cimport Cells, strip
from feedline.parse._decimal cimport (
    INTEGER, NOT_A_NUMBER, Decimal, is_digit, is_past_doubles, read_decimal,
    read_plain_decimals, spells, to_double,
)
from feedline.parse.simd cimport (
    BATCH_CELLS, PADDING, SHAPE_EMPTY, SHAPE_MARK, SHAPE_OTHER, Masks, kernels,
)

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    void* PyUnicode_DATA(object text)

cnp.import_array()

cdef enum:
    TILE_BLOCKS = 128
    TILE_BYTES = TILE_BLOCKS * 64
    MAX_AXES = 32

cdef struct Progress:
    bint is_json
    bint any_real  # a number that is not written as an integer
    bint any_blank_line
    bint after_return  # the last separator was a CR
    int axes
    int closed  # the brackets after the last number
    size_t count, room
    double* values
    cnp.npy_intp[MAX_AXES] shape  # innermost first; 0 until the first list of that depth ends
    cnp.npy_intp[MAX_AXES] place


def read_csv_numbers(text):
    """The matrix in `str` or bytes, and whether all its numbers are written as integers."""
    return read_numbers(text, False)


def read_json_numbers(text):
    """The nested lists in `str` or bytes, and whether all their numbers are written as integers."""
    return read_numbers(text, True)


def json_depth(const uint8_t[::1] text):
    """How deeply the lists and objects of a UTF-8 text nest."""
    cdef Py_ssize_t at = 0, depth = 0, deepest = 0
    with nogil:
        while at < text.shape[0]:
            if text[at] == c'"':
                at += 1
                while at < text.shape[0] and text[at] != c'"':
                    at += 1 + (text[at] == c"\\")
            else:
                depth += (text[at] | 0x20 == c"{") - (text[at] | 0x20 == c"}")
                deepest = max(deepest, depth)
            at += 1
    return deepest


cdef read_numbers(text, bint is_json):
    cdef const uint8_t[::1] view
    cdef const uint8_t* data
    cdef size_t size
    if isinstance(text, str):
        if not PyUnicode_IS_ASCII(text):
            return None
        data, size = <const uint8_t*>PyUnicode_DATA(text), len(text)
    elif isinstance(text, bytes):
        data, size = <bytes>text, len(text)
    else:
        view = text
        data, size = &view[0] if view.shape[0] else NULL, view.shape[0]
    if not size:
        return None
    cdef Progress state
    memset(&state, 0, sizeof(state))
    state.is_json = is_json
    cdef cnp.npy_intp room = count_separators(data, size, is_json) + 1
    cdef cnp.ndarray values = cnp.PyArray_EMPTY(1, &room, cnp.NPY_DOUBLE, False)
    state.values, state.room = <double*>values.data, room
    cdef bint plain
    with nogil:
        plain = read_tiles(data, size, &state)
    if not plain or not state.count:
        return None
    if is_json:
        if state.closed != state.axes:
            return None
    elif state.any_blank_line and state.shape[0] == 1:
        return None
    else:
        state.axes, state.shape[1] = 2, state.count // state.shape[0]
    cdef cnp.npy_intp[MAX_AXES] shape
    cdef int axis
    for axis in range(state.axes):
        shape[axis] = state.shape[state.axes - 1 - axis]
    cdef cnp.PyArray_Dims dims = cnp.PyArray_Dims(&shape[0], state.axes)
    cnp.PyArray_Resize(values, &dims, False, cnp.NPY_CORDER)
    return values, not state.any_real


cdef size_t count_separators(const uint8_t* text, size_t size, bint is_json) noexcept nogil:
    """An upper bound on the number of separators between cells."""
    cdef uint8_t below = 0 if is_json else c"\r" + 1, count
    cdef size_t total = 0, start = 0, i
    while start < size:
        count = 0  # one byte wide, so that the loop uses whole vectors
        for i in range(start, min(start + 240, size)):
            count += (text[i] == c",") | (text[i] < below)
        total += count
        start += 240
    return total


cdef bint read_tiles(const uint8_t* data, size_t size, Progress* state) noexcept nogil:
    """Copy the text a tile at a time, since the kernels read past both ends of a cell."""
    cdef uint8_t[TILE_BYTES + 3 * PADDING] buffer
    cdef uint64_t[TILE_BLOCKS + 1] separators, line_ends, quotes
    cdef uint32_t[TILE_BYTES + 2 * PADDING] bounds
    cdef uint8_t* text = &buffer[PADDING]
    cdef Masks masks = Masks(&separators[0], &line_ends[0], &quotes[0])
    cdef size_t done = 0, length, blocks, count, first, i
    cdef bint is_last = False
    memset(buffer, c"0", PADDING)
    bounds[0] = <uint32_t>-1
    while not is_last:
        length = min(size - done, <size_t>TILE_BYTES)
        memcpy(text, data + done, length)
        memset(text + length, c"0", 2 * PADDING)
        is_last = done + length == size
        if is_last and (state.is_json or data[size - 1] not in b"\r\n"):
            text[length] = c"," if state.is_json else c"\n"
            length += 1
        blocks = (length + 63) // 64
        kernels.classify(text, blocks, c",", masks)
        if state.is_json:
            for i in range(blocks):
                separators[i] &= ~line_ends[i]
        count, first = kernels.many_positions(separators, blocks, &bounds[1]), 0
        if not count:
            return False
        while first < count:
            if not read_batch(text, &bounds[first], min(count - first, <size_t>BATCH_CELLS), state):
                return False
            first += BATCH_CELLS
        done += bounds[count] + 1
    return True


cdef bint read_batch(
    const uint8_t* text, const uint32_t* bounds, size_t count, Progress* state
) noexcept nogil:
    cdef uint32_t[BATCH_CELLS + PADDING] starts, ends
    cdef double[BATCH_CELLS + PADDING] values
    cdef uint8_t[BATCH_CELLS + PADDING] shapes
    cdef uint8_t seen = 0
    cdef size_t i
    cdef Py_ssize_t found = (
        cut_json(text, bounds, count, starts, ends, state) if state.is_json
        else cut_csv(text, bounds, count, starts, ends, state)
    )
    if found <= 0 or state.count + found > state.room:
        return found == 0
    count = found
    for i in range(count, count + 8):
        starts[i], ends[i] = starts[0], ends[0]
    cdef Cells cells = Cells(text, &starts[0], &ends[0], count, True)
    read_plain_decimals(cells, c".", 0, True, values, shapes)
    for i in range(count):
        seen |= shapes[i]
    state.any_real |= seen & SHAPE_MARK
    if seen & (SHAPE_OTHER | SHAPE_EMPTY):
        for i in range(count):
            if shapes[i] & (SHAPE_OTHER | SHAPE_EMPTY):
                if not read_cell(text + starts[i], text + ends[i], &values[i], state):
                    return False
    memcpy(state.values + state.count, values, 8 * count)
    state.count += count
    return True


cdef inline bint close_list(Progress* state, int depth) noexcept nogil:
    """Whether the list that ends here is as long as the first of its depth."""
    if not state.shape[depth]:
        state.shape[depth] = state.place[depth]
    cdef bint even = state.place[depth] == state.shape[depth]
    state.place[depth] = 0
    return even


cdef inline Py_ssize_t cut_csv(
    const uint8_t* text, const uint32_t* bounds, size_t count, uint32_t* starts, uint32_t* ends,
    Progress* state,
) noexcept nogil:
    """The number of cells, or -1."""
    cdef uint32_t start, end
    cdef size_t found = 0, i
    for i in range(count):
        start, end = bounds[i] + 1, bounds[i + 1]
        if text[end] != c"," and start == end and not state.place[0]:
            state.any_blank_line |= not (state.after_return and text[end] == c"\n")
            state.after_return = text[end] == c"\r"
            continue
        starts[found], ends[found] = start + (text[start] == c" "), end
        found += 1
        state.place[0] += 1
        if text[end] != c",":
            state.after_return = text[end] == c"\r"
            if not close_list(state, 0):
                return -1
    return found


cdef inline Py_ssize_t cut_json(
    const uint8_t* text, const uint32_t* bounds, size_t count, uint32_t* starts, uint32_t* ends,
    Progress* state,
) noexcept nogil:
    """The number of cells, or -1. Between two commas lie brackets, a number, and brackets."""
    cdef uint32_t start, end
    cdef const uint8_t* digits
    cdef int opened, closed
    cdef size_t i
    for i in range(count):
        start, end, opened, closed = bounds[i] + 1, bounds[i + 1], 0, 0
        while text[start] in b" [\n\r\t":
            opened += text[start] == c"["
            start += 1
        while end > start and text[end - 1] in b"] \n\r\t":
            closed += text[end - 1] == c"]"
            end -= 1
        if not state.axes:
            if not 0 < opened < MAX_AXES:
                return -1
            state.axes = opened
        elif opened != state.closed or opened == state.axes:
            return -1
        if closed > state.axes:
            return -1
        state.closed = closed
        state.place[0] += 1
        for opened in range(closed):
            if not close_list(state, opened):
                return -1
            state.place[opened + 1] += 1
        digits = text + start + (text[start] == c"-")
        if not (
            is_digit(digits[0]) & is_digit(text[end - 1])
            & ((digits[0] != c"0") | (not is_digit(digits[1])))
        ) and not is_json_word(text + start, end - start):
            return -1
        # The integer -0 is 0.
        starts[i], ends[i] = start + ((end - start == 2) & (digits[0] == c"0")), end
    return count


cdef bint is_json_word(const uint8_t* text, size_t size) noexcept nogil:
    if size == 3:
        return not memcmp(text, b"NaN", 3)
    return size == 8 + (text[0] == c"-") and not memcmp(text + size - 8, b"Infinity", 8)


cdef bint read_cell(
    const uint8_t* text, const uint8_t* end, double* value, Progress* state
) noexcept nogil:
    cdef Decimal number
    strip(&text, &end)
    cdef const uint8_t* mark = <const uint8_t*>memchr(text, c".", end - text)
    if state.is_json and mark and not is_digit(mark[1]):
        return False
    read_decimal(text, end, c".", &number)
    state.any_real |= number.form != INTEGER
    if number.form == NOT_A_NUMBER:
        value[0] = NAN
        return spells(text, end, b"nan")
    value[0] = to_double(&number)
    return not is_past_doubles(&number)
