"""Rows of a matrix as RecordIO-protobuf: one pass measures the records, the next writes them."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from feedline.parse._pages cimport Pages, reach
from feedline.parse._record_format cimport (
    ENTRY_KEY, ENTRY_VALUE, FEATURES, FLOAT32, FLOAT64, HEADER_BYTES, INT32, KEYS, LABEL,
    LENGTH_BITS, MAGIC, SHAPE, VALUES, padded,
)
from feedline.parse._wire cimport (
    delimited_size, open_delimited, varint_size, write_delimited, write_varint,
)

from feedline.schema import DataError

cnp.import_array()

cdef struct Tensor:  # of one row
    int kind
    const char* values
    const int64_t* keys  # NULL if it is dense
    size_t count
    uint64_t width

cdef struct Sizes:  # the bytes of a tensor's packed runs
    size_t values
    size_t keys


cdef class _Matrix:
    cdef Tensor first
    cdef const int64_t* offsets
    cdef size_t rows, itemsize
    cdef object arrays

    def __init__(
        self, cnp.ndarray values not None, size_t rows, uint64_t width,
        const int64_t[::1] keys=None, const int64_t[::1] offsets=None,
    ):
        cdef size_t count = cnp.PyArray_SIZE(values), row
        cdef int kind = {"f": FLOAT32, "d": FLOAT64, "i": INT32}.get(values.dtype.char, 0)
        if not kind or not cnp.PyArray_ISCARRAY_RO(values):
            raise TypeError("values must be contiguous float32, float64 or int32")
        self.first = Tensor(kind, values.data, NULL, width, width)
        self.rows, self.itemsize, self.arrays = rows, values.itemsize, (values, keys, offsets)
        if keys is None:
            if count != rows * width:
                raise ValueError(f"{count} values do not make {rows} rows of {width}")
            return
        if offsets is None or offsets.shape[0] != rows + 1 or keys.shape[0] != count:
            raise DataError("the sparse matrix's arrays differ in length")
        for row in range(rows):
            if not 0 <= offsets[row] <= offsets[row + 1] <= keys.shape[0]:
                raise DataError(f"the sparse matrix's indptr is out of order at row {row}")
        self.offsets = &offsets[0]
        self.first.keys = &keys[0] if count else self.offsets

    cdef inline Tensor row(self, size_t row) noexcept nogil:
        cdef Tensor tensor = self.first
        cdef size_t start = row * tensor.width
        if self.offsets:
            start = self.offsets[row]
            tensor.keys += start
            tensor.count = self.offsets[row + 1] - start
        tensor.values += start * self.itemsize
        return tensor


def write_records(values, size_t rows, width, keys=None, offsets=None, labels=None):
    """One record for each row of a dense matrix or, with `keys` and `offsets`, of a CSR one."""
    cdef _Matrix matrix = _Matrix(values, rows, width, keys, offsets)
    cdef bint labelled = labels is not None
    cdef _Matrix label = _Matrix(labels, rows, 1) if labelled else None
    cdef vector[Sizes] sizes = vector[Sizes](rows)
    cdef size_t total = 0, size = 0, row
    with nogil:
        for row in range(rows):
            sizes[row] = measure(matrix.row(row))
            size = entry_size(tensor_size(matrix.row(row), sizes[row]))
            if labelled:
                size += entry_size(tensor_size(label.row(row), measure(label.row(row))))
            if size >> LENGTH_BITS:
                raise DataError(f"row {row} takes {size:,} bytes; a record must be under 512 MiB")
            total += HEADER_BYTES + padded(size)

    result = PyBytes_FromStringAndSize(NULL, total)
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(result)
    cdef uint8_t* end
    cdef uint32_t[2] header
    cdef Pages pages = Pages(<char*>out, <char*>out + total)
    with nogil:
        for row in range(rows):
            reach(&pages, out)
            end = write_entry(out + HEADER_BYTES, FEATURES, matrix.row(row), sizes[row])
            if labelled:
                end = write_entry(end, LABEL, label.row(row), measure(label.row(row)))
            size = end - out - HEADER_BYTES
            header[0], header[1] = MAGIC, size
            memcpy(out, header, HEADER_BYTES)
            memset(end, 0, padded(size) - size)
            out += HEADER_BYTES + padded(size)
    return result


cdef inline Sizes measure(Tensor tensor) noexcept nogil:
    cdef Sizes sizes = Sizes(0, 0)
    cdef size_t i
    if tensor.kind == INT32:
        for i in range(tensor.count):
            sizes.values += varint_size(<int64_t>(<const int32_t*>tensor.values)[i])
    else:
        sizes.values = tensor.count * (4 if tensor.kind == FLOAT32 else 8)
    if tensor.keys:
        for i in range(tensor.count):
            sizes.keys += varint_size(tensor.keys[i])
    return sizes


cdef inline size_t tensor_size(Tensor tensor, Sizes sizes) noexcept nogil:
    cdef size_t size = delimited_size(sizes.values) if sizes.values else 0
    if tensor.keys:
        size += delimited_size(sizes.keys) if sizes.keys else 0
        size += delimited_size(varint_size(tensor.width))
    return size


cdef inline size_t entry_contents(size_t tensor_bytes) noexcept nogil:
    return delimited_size(6) + delimited_size(delimited_size(tensor_bytes))


cdef inline size_t entry_size(size_t tensor_bytes) noexcept nogil:
    return delimited_size(entry_contents(tensor_bytes))


cdef uint8_t* write_entry(uint8_t* out, int field, Tensor tensor, Sizes sizes) noexcept nogil:
    cdef size_t size = tensor_size(tensor, sizes), i
    out = open_delimited(out, field, entry_contents(size))
    out = write_delimited(out, ENTRY_KEY, b"values", 6)
    out = open_delimited(out, ENTRY_VALUE, delimited_size(size))
    out = open_delimited(out, tensor.kind, size)
    if tensor.count:
        out = write_values(open_delimited(out, VALUES, sizes.values), tensor)
    if not tensor.keys:
        return out
    if tensor.count:
        out = open_delimited(out, KEYS, sizes.keys)
        for i in range(tensor.count):
            out = write_varint(out, tensor.keys[i])
    return write_varint(open_delimited(out, SHAPE, varint_size(tensor.width)), tensor.width)


cdef inline uint8_t* write_values(uint8_t* out, Tensor tensor) noexcept nogil:
    cdef size_t i
    cdef int32_t bits
    if tensor.kind == INT32:
        for i in range(tensor.count):
            out = write_varint(out, <int64_t>(<const int32_t*>tensor.values)[i])
        return out
    if tensor.kind == FLOAT64:
        memcpy(out, tensor.values, 8 * tensor.count)
        return out + 8 * tensor.count
    for i in range(tensor.count):
        memcpy(&bits, tensor.values + 4 * i, 4)
        # SageMaker's floats pass through doubles, which makes a signalling NaN quiet.
        bits |= ((bits & 0x7FFFFFFF) > 0x7F800000) << 22
        memcpy(out + 4 * i, &bits, 4)
    return out + 4 * tensor.count
