"""Columns as CSV or JSON text, with floats in the fewest digits that read back exactly."""

cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from feedline.parse._pages cimport Pages, reach

import numpy as np

cdef extern from "shortest.h" nogil:
    enum:
        SLACK
        LOWEST_POWER
        HIGHEST_POWER
    uint64_t POWERS[][2]
    char* write_double(char* out, double value)
    char* write_float(char* out, float value, int most_places)
    char* write_integer(char* out, uint64_t value, bint negative)

cdef extern from "Python.h":
    PyObject* PyUnicode_New(Py_ssize_t size, int largest) except NULL
    int PyUnicode_Resize(PyObject** text, Py_ssize_t size) except -1
    void* PyUnicode_DATA(PyObject* text)
    void Py_XDECREF(PyObject* object)

cnp.import_array()

cdef enum:
    MAX_AXES = 64
    SHORT_TEXT = 16

cdef struct Style:
    bint is_json
    const char* nan
    const char* infinity
    const char* true_word
    const char* false_word

cdef Style CSV = Style(False, b"nan", b"inf", b"True", b"False")
cdef Style JSON = Style(True, b"NaN", b"Infinity", b"true", b"false")

# NumPy 2.3 lowered the size from which a float32 is written with an exponent.
cdef int FLOAT32_PLACES = 6 if "e" in str(np.float32(1e6)) else 16


def _fill_powers():
    power = int(1)
    for q in range(HIGHEST_POWER + 1):
        bits = power.bit_length()
        _set_power(q, (power << 128) >> bits)
        if 0 < q <= -LOWEST_POWER:
            _set_power(-q, (int(1) << (bits + 127)) // power)
        power *= 10


cdef _set_power(int exponent, bits):
    POWERS[exponent - LOWEST_POWER][0] = bits >> 64
    POWERS[exponent - LOWEST_POWER][1] = bits & 0xFFFFFFFFFFFFFFFF


_fill_powers()


def can_format(cnp.ndarray array not None):
    """Whether `format_csv` and `format_json` take this array."""
    return cnp.PyArray_SIZE(array) > 0 and (
        cnp.PyArray_ISINTEGER(array) or cnp.PyArray_ISBOOL(array)
        or cnp.PyArray_TYPE(array) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE)
    )


def format_csv(cnp.ndarray array not None):
    """A line for each row of a matrix or value of a vector, each cell as `str` gives it."""
    if array.ndim > 2:
        raise ValueError("CSV holds at most two dimensions")
    return format_array(array, &CSV)


def format_json(cnp.ndarray array not None):
    """The same text as `json.dumps(array.tolist())`."""
    return format_array(array, &JSON)


cdef str format_array(cnp.ndarray array, const Style* style):
    if not can_format(array):
        raise TypeError(f"{array.dtype} values of shape {np.shape(array)} cannot be formatted")
    if not cnp.PyArray_ISCARRAY_RO(array):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    cdef int kind = cnp.PyArray_TYPE(array), itemsize = cnp.PyArray_ITEMSIZE(array)
    cdef int axes = array.ndim
    cdef size_t count = cnp.PyArray_SIZE(array), lists = 1, most, axis
    cdef size_t width = array.shape[axes - 1] if axes > (0 if style.is_json else 1) else 1
    # Pages that are never written cost nothing, so the text is made for the longest numbers.
    most = count * (26 if cnp.PyArray_ISFLOAT(array) else 4 + 3 * itemsize) + SLACK
    for axis in range(axes):
        most += 2 * lists
        lists *= array.shape[axis]
    cdef PyObject* text = PyUnicode_New(most, 127)
    cdef char* start = <char*>PyUnicode_DATA(text)
    cdef char* end
    cdef const char* data = array.data
    cdef const cnp.npy_intp* shape = array.shape
    cdef Pages pages = Pages(start, start + most)
    with nogil:
        end = write_rows(pages, data, kind, itemsize, count // width, width, shape, axes, style)
    try:
        PyUnicode_Resize(&text, end - start)
        return <str>text
    finally:
        Py_XDECREF(text)


cdef char* write_rows(
    Pages pages, const char* data, int kind, int itemsize, size_t rows, size_t width,
    const cnp.npy_intp* shape, int axes, const Style* style,
) noexcept nogil:
    cdef cnp.npy_intp[MAX_AXES] place
    cdef int brackets = axes, _
    cdef char* out = pages.ready
    cdef size_t row
    memset(place, 0, axes * sizeof(cnp.npy_intp))
    for row in range(rows):
        reach(&pages, out)
        if style.is_json:
            for _ in range(brackets):
                out = put(out, c"[")
        out = write_row(out, data + row * width * itemsize, kind, itemsize, width, style)
        if not style.is_json:
            out = put(out, c"\n")
            continue
        brackets = min(axes, 1)
        while brackets < axes:
            place[brackets] += 1
            if place[brackets] < shape[axes - 1 - brackets]:
                break
            place[brackets] = 0
            brackets += 1
        for _ in range(brackets):
            out = put(out, c"]")
        if row + 1 < rows:
            out = put(put(out, c","), c" ")
    return out


cdef inline char* write_row(
    char* out, const char* data, int kind, int itemsize, size_t width, const Style* style
) noexcept nogil:
    cdef size_t gap = 1 + style.is_json, i
    cdef bint is_signed = cnp.PyTypeNum_ISSIGNED(kind)
    cdef double real
    cdef int64_t whole
    for i in range(width):
        if kind == cnp.NPY_DOUBLE or kind == cnp.NPY_FLOAT:
            real = (<const double*>data)[i] if itemsize == 8 else (<const float*>data)[i]
            if real - real != 0:
                out = put(out, c"-") if real < 0 else out
                out = put_word(out, style.nan if real != real else style.infinity)
            elif itemsize == 8 or style.is_json:
                out = write_double(out, real)
            else:
                out = write_float(out, <float>real, FLOAT32_PLACES)
        elif kind == cnp.NPY_BOOL:
            out = put_word(out, style.true_word if data[i] else style.false_word)
        else:
            whole = integer_at(data, i, itemsize, is_signed)
            out = write_integer(out, whole, is_signed & (whole < 0))
        memcpy(out, b", ", 2)
        out += gap
    return out - gap


cdef char* write_json_number(char* out, const char* value, int kind, int itemsize) noexcept nogil:
    return write_row(out, value, kind, itemsize, 1, &JSON)


cdef inline int64_t integer_at(
    const char* data, size_t i, int itemsize, bint is_signed
) noexcept nogil:
    cdef int64_t value
    if itemsize == 8:
        return (<const int64_t*>data)[i]
    if itemsize == 4:
        value = (<const int32_t*>data)[i]
    else:
        value = (<const int16_t*>data)[i] if itemsize == 2 else (<const int8_t*>data)[i]
    return value if is_signed else value & ((1LL << 8 * itemsize) - 1)


cdef inline char* put(char* out, char byte) noexcept nogil:
    out[0] = byte
    return out + 1


cdef inline char* put_word(char* out, const char* word) noexcept nogil:
    while word[0]:
        out = put(out, word[0])
        word += 1
    return out


cdef struct Cells:
    const char* data
    const int64_t* offsets  # Only text has them.
    const uint8_t* is_null
    size_t size  # of `data`, in bytes
    size_t width
    int kind
    int itemsize
    bint is_plain  # Whether its text is copied without a look, SHORT_TEXT bytes at a time.


# Every usual delimiter is quoted, so that no reader can mistake the dialect.
cdef uint8_t[256] IS_SPECIAL
for _character in '",;\t|\r\n\x1a':
    IS_SPECIAL[ord(_character)] = True


def is_plain(cnp.ndarray text not None):
    """Whether UTF-8 is only letters, digits and signs that no CSV reader or spreadsheet acts on."""
    text = np.ascontiguousarray(text)
    cdef const char* data = text.data
    cdef size_t size = text.nbytes
    cdef bint result
    with nogil:
        result = are_plain(data, size)
    return result


cdef bint are_plain(const char* data, size_t size) noexcept nogil:
    cdef size_t start = 0, i
    cdef uint8_t has_other = False
    cdef int8_t byte
    while start < size and not has_other:
        for i in range(start, min(start + 1024, size)):  # Bytes past ASCII are negative.
            byte = data[i]
            has_other |= (byte < c"-") | (byte == c";") | (byte == c"=") | (byte == c"|")
        start += 1024
    return not has_other


def format_lines(list columns not None, size_t rows, char delimiter):
    """Return the bytes of CSV lines. Each column is `(values, offsets, is_null)`.

    `values` are numbers that `can_format`, with any number for each row, or UTF-8 that `offsets`
    cut into cells. With `is_null`, only nulls are empty cells; without it, so are NaN and no text.
    """
    cdef vector[Cells] all_cells
    cdef Cells cells
    cdef size_t most = 3 * rows + SLACK
    cdef cnp.ndarray values, offsets, is_null
    held = []
    for given, given_offsets, given_nulls in columns:
        values = np.ascontiguousarray(given, given.dtype.newbyteorder("="))
        cells = Cells(
            values.data, NULL, NULL, values.nbytes, 1, cnp.PyArray_TYPE(values), values.itemsize,
            False,
        )
        offsets = is_null = None
        if given_offsets is None:
            if not can_format(values) or len(values) != rows:
                raise TypeError(f"{values.dtype} values are not {rows} rows of numbers")
            cells.width = values.size // rows
            most += values.size * (26 if cnp.PyArray_ISFLOAT(values) else 4 + 3 * values.itemsize)
        else:
            offsets = np.ascontiguousarray(given_offsets, np.int64)
            cells.offsets = <const int64_t*>offsets.data
            if len(offsets) != rows + 1 or not 0 <= offsets[0] <= offsets[rows] <= values.nbytes:
                raise ValueError(f"the offsets do not cut the text into {rows} cells")
            most += 2 * (cells.offsets[rows] - cells.offsets[0]) + 3 * rows
        if given_nulls is not None:
            is_null = np.ascontiguousarray(given_nulls, bool).reshape(rows * cells.width)
            cells.is_null = <const uint8_t*>is_null.data
        held.append((values, offsets, is_null))
        all_cells.push_back(cells)
    cdef cnp.ndarray text = np.empty(most, np.uint8)
    cdef char* start = text.data
    cdef char* end = start
    cdef size_t row, column
    with nogil:
        for column in range(all_cells.size()):
            if all_cells[column].offsets:
                look_at_text(&all_cells[column], rows)
        for row in range(rows if all_cells.size() else 0):
            end = write_line(end, all_cells.data(), all_cells.size(), row, delimiter)
    return text[:end - start]


cdef int look_at_text(Cells* cells, size_t rows) except -1 nogil:
    cdef const int64_t* offsets = cells.offsets
    cdef int64_t signs = 0
    cdef size_t row
    for row in range(rows):
        signs |= offsets[row] | <int64_t>(<uint64_t>offsets[row + 1] - offsets[row])
    if signs < 0:
        raise ValueError("the offsets of the text are out of order")
    cells.is_plain = are_plain(cells.data + offsets[0], offsets[rows] - offsets[0])
    return 0


cdef inline char* write_line(
    char* out, const Cells* columns, size_t count, size_t row, char delimiter
) noexcept nogil:
    cdef char* start = out
    cdef const Cells* cells
    cdef size_t column, i, written = 0
    for column in range(count):
        cells = columns + column
        if cells.offsets:
            out = put(write_text(out, cells, row), delimiter)
        elif cells.width == 1:
            out = put(write_number(out, cells, row), delimiter)
        else:
            for i in range(row * cells.width, (row + 1) * cells.width):
                out = put(write_number(out, cells, i), delimiter)
        written += cells.width
    if <size_t>(out - start) == written:  # Readers pass over blank lines and bare delimiters.
        memset(start + 2, delimiter, written)
        out = put(put(start, c'"'), c'"') + written
    (out - 1)[0] = c"\n"
    return out


cdef inline char* write_number(char* out, const Cells* cells, size_t i) noexcept nogil:
    cdef const char* value = cells.data + i * cells.itemsize
    cdef int64_t whole, kept = -(cells.is_null == NULL or not cells.is_null[i])
    if cells.kind == cnp.NPY_INT64:  # Nulls come at random, so a mask is quicker than a branch.
        whole = (<const int64_t*>value)[0] & kept
        return out + ((write_integer(out, whole, whole < 0) - out) & kept)
    if not kept:
        return out
    cdef char* end = write_row(out, value, cells.kind, cells.itemsize, 1, &CSV)
    return out if out[0] == c"n" and cells.is_null == NULL else end


cdef inline char* write_text(char* out, const Cells* cells, size_t i) noexcept nogil:
    cdef const uint8_t* text = <const uint8_t*>cells.data + cells.offsets[i]
    cdef size_t size = cells.offsets[i + 1] - cells.offsets[i], k
    cdef uint8_t is_quoted = cells.is_null != NULL, is_null = is_quoted and cells.is_null[i]
    if cells.is_plain and size + is_null and <size_t>cells.offsets[i] + SHORT_TEXT <= cells.size:
        memcpy(out, text, SHORT_TEXT)
        if size > SHORT_TEXT:
            memcpy(out, text, size)
        return out + (size & (is_null - <size_t>1))
    if is_null:
        return out
    if size:
        is_quoted = (text[0] == c" ") | (text[size - 1] == c" ") | starts_with_mark(text, size)
    for k in range(size):
        out[k] = text[k]
        is_quoted |= IS_SPECIAL[text[k]]
    if not is_quoted:
        return out + size
    out = put(out, c'"')
    for k in range(size):
        out[0] = out[1] = text[k]
        out += 1 + (text[k] == c'"')
    return put(out, c'"')


cdef inline bint starts_with_mark(const uint8_t* text, size_t size) noexcept nogil:
    """Whether it begins with a byte order mark, which readers drop from an unquoted cell."""
    return size >= 3 and text[0] == 0xEF and text[1] == 0xBB and text[2] == 0xBF
