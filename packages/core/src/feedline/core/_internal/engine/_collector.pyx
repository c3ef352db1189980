"""The rows that user code gives, as columns."""

cimport cython
cimport numpy as cnp
from cpython.datetime cimport datetime, import_datetime
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint64_t
from libc.string cimport memcpy

from feedline.core._internal.engine._rows cimport Elements, PyDoubleScalarObject, is_plain

from collections.abc import Mapping
from copy import deepcopy
from types import GeneratorType

import numpy as np

from feedline.core._internal.plan.chunk import size_in_bytes
from feedline.core._internal.plan.digest import digest_of_rows
from feedline.schema.pillow import is_pillow_image

cnp.import_array()
import_datetime()

cdef extern from "numpy/arrayobject.h":
    bint PyArray_CheckAnyScalarExact(object value)

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    const char* PyUnicode_DATA(object text)

cdef int64_t ORDINAL_OF_1970 = 719_163
cdef Py_ssize_t BYTES_OF_A_STR = 48, SLAB_ITEMS = 1024


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 29)


cdef uint64_t digest_of_bytes(const char* data, Py_ssize_t size) noexcept:
    """A hash of up to about 128 words, spread evenly. Saved states hold it, so it never changes."""
    cdef uint64_t state = mixed(1, size), word = 0
    cdef Py_ssize_t place = 0, step = 8 * (size // 1024 + 1)
    while place + 8 <= size:
        memcpy(&word, data + place, 8)
        state = mixed(state, word)
        place += step
    word = 0
    memcpy(&word, data + size - size % 8, size % 8)
    return mixed(state, word)


cdef uint64_t digest_of(value) except? 0:
    if is_plain(value):
        array = cnp.PyArray_GETCONTIGUOUS(value)
        return digest_of_bytes(<char*>cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array))
    if type(value) is str and PyUnicode_IS_ASCII(value):
        return digest_of_bytes(<const char*>PyUnicode_DATA(value), len(<str>value))
    if type(value) is str:
        value = (<str>value).encode("utf-8", "surrogatepass")
    elif is_pillow_image(value):
        return digest_of(np.asarray(value))
    elif type(value) is not bytes:
        value = digest_of_rows(value).encode()
    return digest_of_bytes(<bytes>value, len(value))


cdef bint is_record(value) except -1:
    """Whether a dict has named fields, where others map indices to values, as a sparse row does."""
    return isinstance(next(iter(value), None), str)


cdef bint has_fixed_dtype(value) except -1:
    """Whether values of its type get one dtype, as far as that holds them."""
    if type(value) is bool or type(value) is float or type(value) is datetime:
        return True
    if type(value) is int:
        return INT64_MIN <= value <= INT64_MAX
    return PyArray_CheckAnyScalarExact(value) and value.dtype.kind in "biuf"


cdef int64_t microseconds_since_1970(datetime moment) except? -1:
    cdef int64_t days = <int64_t>moment.toordinal() - ORDINAL_OF_1970
    cdef int64_t seconds = ((days * 24 + moment.hour) * 60 + moment.minute) * 60 + moment.second
    return seconds * 1_000_000 + moment.microsecond


class StructureError(Exception):
    """A row is not built like the rows before it."""


@cython.final
cdef class Collector:
    """Copies rows as they arrive, so that their owner may reuse them. It expects `capacity`.

    Arrays of one dtype and shape go straight into one matrix; other values end up in a list.
    Dicts, and a tuple at the top, get a collector for each of their parts. `convert` copies any
    other value that is not a NumPy array or a number.

    With `digests`, `digests[i + 1]` becomes a hash of `digests[0]` and the rows as far as row `i`.
    """

    cdef readonly Py_ssize_t count
    cdef Py_ssize_t capacity, row_bytes, bytes_of_values, room_in_slab
    cdef object convert, scalar_type
    cdef bint is_top, is_hashed
    cdef uint64_t last_digest
    cdef uint64_t[::1] digests
    cdef cnp.ndarray matrix, slab
    cdef list values, parts, names, named_parts
    cdef dict fields

    def __init__(self, Py_ssize_t capacity, convert, digests=None):
        self.capacity, self.convert, self.is_top = capacity, convert, True
        if digests is not None:
            if len(digests) <= capacity:
                raise ValueError("there is no room for the digest of each row")
            self.digests, self.is_hashed = digests, True

    cdef Collector new_part(self):
        cdef Collector part = Collector(self.capacity, self.convert)
        part.is_top, part.is_hashed = False, self.is_hashed
        return part

    cpdef int add(self, value) except -1:
        cdef bint is_shared
        if self.count == self.capacity:
            self.grow()
        if type(value) is self.scalar_type and self.matrix is not None and self.add_scalar(value):
            pass
        elif type(value) is dict and self.fields is not None:
            self.add_fields(value)
        elif type(value) is str and self.values is not None:
            self.append(value)
            self.last_digest = digest_of(value) if self.is_hashed else 0
        elif type(value) is cnp.ndarray and self.matrix is not None and self.fits(value):
            self.add_array(value)
            self.last_digest = digest_of(value) if self.is_hashed else 0
        elif self.is_top and isinstance(value, tuple):
            self.add_parts(tuple(value))
        elif self.parts is not None:
            raise StructureError(f"a {type(value).__name__} follows rows that were tuples")
        else:
            if not self.count and has_fixed_dtype(value):
                self.scalar_type = type(value)
            is_shared = is_plain(value)
            if not is_shared:
                value = self.as_plain(value)
            if isinstance(value, dict) and (self.fields is not None or is_record(value)):
                self.add_fields(value)
            elif self.fields is not None:
                raise StructureError(f"a {type(value).__name__} follows values that were dicts")
            else:
                self.add_value(deepcopy(value) if isinstance(value, dict) else value, is_shared)
                if self.is_hashed:
                    self.last_digest = digest_of(value)
        if self.is_hashed and self.is_top:
            self.digests[self.count + 1] = mixed(self.digests[self.count], self.last_digest)
        self.count += 1
        return 0

    cdef bint add_scalar(self, value) except -1:
        """Add a value of the same type as the first, and return whether the dtype holds it."""
        cdef char* place = self.matrix.data + self.count * self.row_bytes
        cdef int overflow
        if type(value) is int:
            (<int64_t*>place)[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
            if overflow:
                return False
        elif type(value) is datetime:  # There is a matrix only if `convert` made the first a time.
            if (<datetime>value).tzinfo is not None:
                return False
            (<int64_t*>place)[0] = microseconds_since_1970(value)
        elif type(value) is bool:
            place[0] = value is True
        elif type(value) is float:
            (<double*>place)[0] = value
        elif self.row_bytes == 8:
            memcpy(place, &(<PyDoubleScalarObject*>value).obval, 8)
        else:
            memcpy(place, &(<PyDoubleScalarObject*>value).obval, self.row_bytes)
        if self.is_hashed:
            self.last_digest = digest_of_bytes(place, self.row_bytes)
        return True

    cdef int grow(self) except -1:
        if self.is_hashed:
            raise IndexError("there is no room for the digests of more rows")
        self.capacity = 2 * self.capacity + 1
        if self.matrix is not None:
            old = self.matrix
            self.matrix = np.empty((self.capacity, *(<object>old).shape[1:]), old.dtype)
            self.matrix[:self.count] = old
        return 0

    cdef object as_plain(self, value):
        if type(value) is str or type(value) is bytes or type(value) is dict:
            return value
        if type(value) is list and (array := self.array_of_numbers(value)) is not None:
            return array
        if PyArray_CheckAnyScalarExact(value) or type(value) in (int, float, bool):
            array = cnp.PyArray_FROM_O(value)
            if is_plain(array):
                return array
        if isinstance(value, Mapping) and not hasattr(value, "tocsr"):
            return dict(value)
        value = self.convert(value)
        return cnp.PyArray_FROM_O(value) if cnp.is_datetime64_object(value) else value

    cdef object array_of_numbers(self, list items):
        """The array of a list that holds only ints or only floats, or else None.

        Short ones share a slab of memory, since allocating would take longer than filling them.
        """
        cdef cnp.npy_intp count = len(items), i
        cdef bint are_floats = count and type(items[0]) is float
        cdef int overflow = 0
        if not count or not (are_floats or type(items[0]) is int):
            return None
        if count > self.room_in_slab:
            self.room_in_slab = count if 8 * count > SLAB_ITEMS else SLAB_ITEMS
            self.slab = np.empty(self.room_in_slab, np.int64)
        cdef int64_t* data = <int64_t*>self.slab.data + self.slab.shape[0] - self.room_in_slab
        for i in range(count):
            item = items[i]
            if are_floats and type(item) is float:
                (<double*>data)[i] = item
            elif not are_floats and type(item) is int and not overflow:
                data[i] = PyLong_AsLongLongAndOverflow(item, &overflow)
            else:
                return None
        if overflow:
            return None
        self.room_in_slab -= count
        array = cnp.PyArray_SimpleNewFromData(
            1, &count, cnp.NPY_FLOAT64 if are_floats else cnp.NPY_INT64, data
        )
        cnp.set_array_base(array, self.slab)
        return array

    cdef int add_parts(self, tuple row) except -1:
        cdef Py_ssize_t i
        cdef Collector part
        if not self.count:
            self.parts = [self.new_part() for _ in row]
        if self.parts is None or len(self.parts) != len(row):
            raise StructureError(f"a tuple of {len(row)} values follows rows of another length")
        self.last_digest = 0
        for i in range(len(row)):
            part = self.parts[i]
            part.add(row[i])
            self.last_digest = mixed(self.last_digest, part.last_digest)
        return 0

    cdef int add_fields(self, dict row) except -1:
        cdef Collector part
        cdef Py_ssize_t place = 0
        if not self.count:
            self.fields = {name: self.new_part() for name in row}
            self.names, self.named_parts = list(self.fields), list(self.fields.values())
        if self.fields is None or len(self.fields) != len(row):
            raise self.other_keys(row)
        self.last_digest = 0
        for name, value in row.items():
            if name is self.names[place]:
                part = <Collector>self.named_parts[place]
            elif (part := <Collector>self.fields.get(name)) is None:
                raise self.other_keys(row)
            place += 1
            part.add(value)
            self.last_digest += part.last_digest  # A sum, since the keys may come in any order.
        return 0

    cdef object other_keys(self, dict row):
        before = f"the keys {list(self.fields)}" if self.fields else "other values"
        return StructureError(f"a dict with the keys {list(row)} follows {before}")

    cdef int add_value(self, value, bint is_shared) except -1:
        cdef cnp.ndarray array
        if is_plain(value):
            array = value
            if not self.count:
                self.matrix = np.empty((self.capacity, *value.shape), value.dtype)
                self.row_bytes = cnp.PyArray_NBYTES(array)
            if self.matrix is not None and self.fits(array):
                return self.add_array(array)
            if not array.ndim:
                value = value[()]
            elif is_shared:
                value = value.copy()
        if self.values is None:
            self.values = list(self.matrix[:self.count].copy()) if self.count else []
            self.matrix, self.bytes_of_values = None, self.count * self.row_bytes
        return self.append(value)

    cdef int add_array(self, cnp.ndarray array) except -1:
        if not cnp.PyArray_IS_C_CONTIGUOUS(array):
            array = cnp.PyArray_GETCONTIGUOUS(array)
        memcpy(self.matrix.data + self.count * self.row_bytes, array.data, self.row_bytes)
        return 0

    cdef inline int append(self, value) except -1:
        self.values.append(value)
        if type(value) is str:
            self.bytes_of_values += BYTES_OF_A_STR + len(<str>value)
        elif is_plain(value):
            self.bytes_of_values += cnp.PyArray_NBYTES(value)
        else:
            self.bytes_of_values += size_in_bytes(value)
        return 0

    cdef inline bint fits(self, cnp.ndarray array):
        return (
            array.ndim == self.matrix.ndim - 1
            and cnp.PyArray_CompareLists(array.shape, self.matrix.shape + 1, array.ndim)
            and cnp.PyArray_EquivArrTypes(array, self.matrix)
        )

    def columns(self, Py_ssize_t count=-1):
        """The complete rows as a column, or as a dict or tuple of columns."""
        count = self.count if count < 0 else count
        if self.parts is not None:
            return tuple([part.columns(count) for part in self.parts])
        if self.fields is not None:
            return {name: part.columns(count) for name, part in self.fields.items()}
        return (self.values or [])[:count] if self.matrix is None else self.matrix[:count]

    @property
    def nbytes(self):
        """Roughly the memory that its rows take."""
        if self.parts is not None or self.fields is not None:
            return sum([part.nbytes for part in self.parts or self.named_parts or ()])
        return self.bytes_of_values if self.matrix is None else self.count * self.row_bytes

    def add_from(self, rows):
        """Take rows from an iterator until full. Returns whether it may have more."""
        for row in rows:
            self.add(row)
            if self.count == self.capacity:
                return True
        return False

    def add_results(self, function, tuple columns, int64_t[::1] progress):
        """Call `function` on each row, with an argument from each of `columns`.

        `progress[0]` says which row it is on.
        """
        cdef Py_ssize_t row
        cdef Elements arguments = Elements(columns, self.capacity)
        for row in range(self.capacity):
            progress[0] = row
            self.add(arguments.call(function, row))

    def add_all_results(
        self, function, tuple columns, int64_t[::1] progress, int64_t[::1] counts, check
    ):
        """As `add_results`, for a function that gives any number of results.

        `counts` gets their number for each row that is done. What the function returns goes
        through `check`, unless it is plainly an iterable of results.
        """
        cdef Py_ssize_t row, before
        cdef Elements arguments = Elements(columns, counts.shape[0])
        for row in range(counts.shape[0]):
            progress[0], before = row, self.count
            results = arguments.call(function, row)
            if type(results) is not list and type(results) is not GeneratorType:
                results = check(results)
            for result in results:
                self.add(result)
            counts[row] = self.count - before
