"""Writing columns side by side into a matrix, with their nulls and codes resolved on the way."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from feedline.schema._rows cimport prefetch_bytes

import numpy as np

cnp.import_array()

cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t word) noexcept nogil

ctypedef fused value_t:
    int32_t
    int64_t
    float
    double

ctypedef fused cell_t:
    int32_t
    int64_t
    float
    double

cdef enum Kind:
    INT32, INT64, FLOAT32, FLOAT64, CODES

cdef struct Column:
    Kind kind
    const char* values
    Py_ssize_t value_bytes
    const uint8_t* valid  # a bit for each row, or NULL if all are valid
    Py_ssize_t first_bit
    const void* gap
    const void* table  # the value of each code
    uint64_t table_size

cdef enum:
    TILE_BYTES = 16384  # The rows that are being written stay in the L1 cache.
    FEWEST_TILE_ROWS = 16

DTYPES = tuple(map(np.dtype, (np.int32, np.int64, np.float32, np.float64)))


def stack_columns(columns, dtype):
    """Return a matrix with one column for each of `columns`.

    Args:
        columns: Each is `(values, valid, first_bit, gap, table)`. `values` is a flat array of one
            of `DTYPES`, which is cast with no check. `valid` is `None`, or uint8 with a bit
            for each row from `first_bit` on, as in Arrow; a row whose bit is 0 becomes `gap`.
            With a `table`, the values are int32 positions in it.
        dtype: One of `DTYPES`.

    Raises:
        IndexError: A position lies outside its table.
    """
    cdef vector[Column] parts
    cdef list keep_alive = []
    cdef Py_ssize_t rows = len(columns[0][0])
    cdef int which = DTYPES.index(np.dtype(dtype))
    cdef bint fits
    for column in columns:
        parts.push_back(checked(column, rows, dtype, keep_alive))
    cdef cnp.ndarray matrix = np.empty((rows, len(columns)), dtype)
    with nogil:
        if which == INT32:
            fits = fill(<int32_t*>matrix.data, rows, parts)
        elif which == INT64:
            fits = fill(<int64_t*>matrix.data, rows, parts)
        elif which == FLOAT32:
            fits = fill(<float*>matrix.data, rows, parts)
        else:
            fits = fill(<double*>matrix.data, rows, parts)
    if not fits:
        raise IndexError("a code lies outside its dictionary")
    return matrix


cdef Column checked(column, Py_ssize_t rows, dtype, list keep_alive) except *:
    values, valid, first_bit, gap, table = column
    cdef Column part = Column(CODES, NULL, values.itemsize, NULL, 0, NULL, NULL, 0)
    if values.shape != (rows,) or (table is not None and values.dtype != np.int32):
        raise ValueError("the columns must be flat and equally long, and codes must be int32")
    part.kind = DTYPES.index(values.dtype) if table is None else CODES
    part.values = <const char*>address(values, values.dtype, keep_alive)
    if valid is not None:
        if first_bit < 0 or 8 * valid.size < first_bit + rows:
            raise ValueError("there are fewer bits than rows")
        part.valid, part.first_bit = <const uint8_t*>address(valid, np.uint8, keep_alive), first_bit
        part.gap = address([gap], dtype, keep_alive)
    if table is not None:
        part.table, part.table_size = address(table, dtype, keep_alive), len(table)
    return part


cdef const void* address(values, dtype, list keep_alive) except? NULL:
    cdef cnp.ndarray array = np.asarray(values, dtype)
    if not cnp.PyArray_ISCARRAY_RO(array):
        array = array.copy()
    keep_alive.append(array)
    return array.data


cdef bint fill(cell_t* matrix, Py_ssize_t rows, vector[Column]& parts) noexcept nogil:
    cdef Py_ssize_t width = parts.size(), start = 0, stop, count, j
    cdef Py_ssize_t tile = max(TILE_BYTES // (width * <int>sizeof(cell_t)), FEWEST_TILE_ROWS)
    cdef const Column* part
    cdef cell_t* cells
    while start < rows:
        count = min(tile, rows - start)
        stop = start + count
        for j in range(width):
            part, cells = &parts[j], matrix + start * width + j
            # Each column fetches its next values, and its share of the next tile.
            prefetch_bytes(part.values + stop * part.value_bytes, count * part.value_bytes)
            prefetch_bytes(<char*>(matrix + stop * width + j * count), count * sizeof(cell_t))
            if part.kind == INT32:
                copy(<const int32_t*>part.values + start, count, cells, width)
            elif part.kind == INT64:
                copy(<const int64_t*>part.values + start, count, cells, width)
            elif part.kind == FLOAT32:
                copy(<const float*>part.values + start, count, cells, width)
            elif part.kind == FLOAT64:
                copy(<const double*>part.values + start, count, cells, width)
            elif not look_up(part, start, count, cells, width):
                return False
            if part.valid:
                fill_gaps(part, start, count, cells, width)
        start = stop
    return True


cdef inline void copy(
    const value_t* values, Py_ssize_t count, cell_t* cells, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        cells[i * width] = <cell_t>values[i]


cdef inline bint look_up(
    const Column* part, Py_ssize_t start, Py_ssize_t count, cell_t* cells, Py_ssize_t width,
) noexcept nogil:
    """Return whether all codes are in the table, but for those of nulls, which may be anything."""
    cdef const uint32_t* codes = <const uint32_t*>part.values + start
    cdef const cell_t* table = <const cell_t*>part.table
    cdef uint64_t size = part.table_size
    cdef Py_ssize_t i, bit
    for i in range(count):
        if codes[i] < size:
            cells[i * width] = table[codes[i]]
            continue
        bit = part.first_bit + start + i
        if not part.valid or part.valid[bit >> 3] >> (bit & 7) & 1:
            return False
    return True


cdef inline void fill_gaps(
    const Column* part, Py_ssize_t start, Py_ssize_t count, cell_t* cells, Py_ssize_t width,
) noexcept nogil:
    """Only the nulls are visited, for which their bits are taken up to 56 at a time."""
    cdef cell_t gap = (<const cell_t*>part.gap)[0]
    cdef Py_ssize_t row = 0, bit, taken, byte
    cdef uint64_t nulls
    while row < count:
        bit, taken, nulls = part.first_bit + start + row, min(count - row, 56), 0
        for byte in range(((bit & 7) + taken + 7) >> 3):
            nulls |= <uint64_t>part.valid[(bit >> 3) + byte] << 8 * byte
        nulls = ~nulls >> (bit & 7) & (<uint64_t>1 << taken) - 1
        while nulls:
            cells[(row + lowest_bit(nulls)) * width] = gap
            nulls &= nulls - 1
        row += taken
