"""Arrays as CSV or JSON text, with floats in the fewest digits that read back exactly."""

cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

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


cdef char* write_csv_number(char* out, const char* value, int kind, int itemsize) noexcept nogil:
    return write_row(out, value, kind, itemsize, 1, &CSV)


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


cdef inline char* put_word(char* out, const char* word) noexcept nogil:
    while word[0]:
        out = put(out, word[0])
        word += 1
    return out
