"""Writing columns side by side into a matrix, with their nulls and codes resolved on the way."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

import numpy as np

cnp.import_array()

ctypedef fused value_t:
    int32_t
    int64_t
    float
    double

ctypedef fused cell_t:
    int64_t
    float
    double

cdef enum Kind:
    INT32, INT64, FLOAT32, FLOAT64, CODES

cdef struct Column:
    Kind kind
    const void* values
    const uint8_t* valid  # a bit for each row, or NULL if all are valid
    Py_ssize_t first_bit
    const void* gap
    const void* table  # the gap, and then the value of each code
    uint64_t table_size

cdef enum:
    TILE_BYTES = 16384  # The rows that are being written stay in the L1 cache.
    FEWEST_TILE_ROWS = 16

VALUE_DTYPES = tuple(map(np.dtype, (np.int32, np.int64, np.float32, np.float64)))
MATRIX_DTYPES = tuple(map(np.dtype, (np.int64, np.float32, np.float64)))


def stack_columns(columns, dtype):
    """Return a matrix with one column for each of `columns`.

    Args:
        columns: Each is `(values, valid, first_bit, gap, table)`. `values` is a flat array of one
            of `VALUE_DTYPES`, which is cast with no check. `valid` is `None`, or uint8 with a bit
            for each row from `first_bit` on, as in Arrow; a row whose bit is 0 becomes `gap`.
            With a `table`, the values are int32 positions in it.
        dtype: One of `MATRIX_DTYPES`.

    Raises:
        IndexError: A position lies outside its table.
    """
    cdef vector[Column] parts
    cdef list keep_alive = []
    cdef Py_ssize_t rows = len(columns[0][0])
    cdef int which = MATRIX_DTYPES.index(np.dtype(dtype))
    cdef bint fits
    for column in columns:
        parts.push_back(checked(column, rows, dtype, keep_alive))
    cdef cnp.ndarray matrix = np.empty((rows, len(columns)), dtype)
    with nogil:
        if which == 0:
            fits = fill(<int64_t*>matrix.data, rows, parts)
        elif which == 1:
            fits = fill(<float*>matrix.data, rows, parts)
        else:
            fits = fill(<double*>matrix.data, rows, parts)
    if not fits:
        raise IndexError("a code lies outside its dictionary")
    return matrix


cdef Column checked(column, Py_ssize_t rows, dtype, list keep_alive) except *:
    values, valid, first_bit, gap, table = column
    cdef Column part = Column(CODES, NULL, NULL, 0, NULL, NULL, 0)
    if values.shape != (rows,) or (table is not None and values.dtype != np.int32):
        raise ValueError("the columns must be flat and equally long, and codes must be int32")
    part.kind = VALUE_DTYPES.index(values.dtype) if table is None else CODES
    part.values = address(values, values.dtype, keep_alive)
    if valid is not None:
        if first_bit < 0 or 8 * valid.size < first_bit + rows:
            raise ValueError("there are fewer bits than rows")
        part.valid, part.first_bit = <const uint8_t*>address(valid, np.uint8, keep_alive), first_bit
        part.gap = address([gap], dtype, keep_alive)
    if table is not None:
        entries = np.concatenate([np.full(1, 0 if valid is None else gap, dtype), table])
        part.table, part.table_size = address(entries, dtype, keep_alive), len(table)
    return part


cdef const void* address(values, dtype, list keep_alive) except? NULL:
    cdef cnp.ndarray array = np.asarray(values, dtype)
    if not cnp.PyArray_ISCARRAY_RO(array):
        array = array.copy()
    keep_alive.append(array)
    return array.data


cdef bint fill(cell_t* matrix, Py_ssize_t rows, vector[Column]& parts) noexcept nogil:
    cdef Py_ssize_t width = parts.size(), start = 0, count, j
    cdef Py_ssize_t tile = max(TILE_BYTES // (width * sizeof(cell_t)), FEWEST_TILE_ROWS)
    cdef const Column* part
    cdef cell_t* cells
    while start < rows:
        count = min(tile, rows - start)
        for j in range(width):
            part, cells = &parts[j], matrix + start * width + j
            if part.kind == INT32:
                copy(<const int32_t*>part.values, part, start, count, cells, width)
            elif part.kind == INT64:
                copy(<const int64_t*>part.values, part, start, count, cells, width)
            elif part.kind == FLOAT32:
                copy(<const float*>part.values, part, start, count, cells, width)
            elif part.kind == FLOAT64:
                copy(<const double*>part.values, part, start, count, cells, width)
            elif not look_up(part, start, count, cells, width):
                return False
        start += count
    return True


cdef inline uint32_t bit_at(const uint8_t* bits, Py_ssize_t place) noexcept nogil:
    return (bits[place >> 3] >> (place & 7)) & 1


cdef inline void copy(
    const value_t* values, const Column* part, Py_ssize_t start, Py_ssize_t count,
    cell_t* cells, Py_ssize_t width,
) noexcept nogil:
    cdef const uint8_t* valid = part.valid
    cdef Py_ssize_t first_bit = part.first_bit + start, i
    cdef cell_t choices[2]  # Nulls lie at random, so a branch would often be mispredicted.
    values += start
    if valid == NULL:
        for i in range(count):
            cells[i * width] = <cell_t>values[i]
        return
    choices[0] = (<const cell_t*>part.gap)[0]
    for i in range(count):
        choices[1] = <cell_t>values[i]
        cells[i * width] = choices[bit_at(valid, first_bit + i)]


cdef inline bint look_up(
    const Column* part, Py_ssize_t start, Py_ssize_t count, cell_t* cells, Py_ssize_t width,
) noexcept nogil:
    cdef const uint32_t* codes = <const uint32_t*>part.values + start
    cdef const uint8_t* valid = part.valid
    cdef Py_ssize_t first_bit = part.first_bit + start, i
    cdef const cell_t* table = <const cell_t*>part.table
    cdef uint64_t place, highest = 0, last = part.table_size
    for i in range(count):
        place = <uint64_t>codes[i] + 1
        if valid != NULL:
            place &= -<uint64_t>bit_at(valid, first_bit + i)
        highest = max(highest, place)
        cells[i * width] = table[min(place, last)]
    return highest <= last
