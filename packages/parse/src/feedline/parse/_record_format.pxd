"""The constants of RecordIO's framing and of SageMaker's Record message."""

cdef extern from *:
    const unsigned int MAGIC "0xCED7230Au"

cdef enum:
    HEADER_BYTES = 8  # the magic, then a word of flag and length
    LENGTH_BITS = 29

cdef enum:  # flags
    WHOLE, FIRST_PART, MIDDLE_PART, LAST_PART

cdef enum:  # fields of Record, of its maps' entries, and of a tensor
    FEATURES = 1
    LABEL = 2
    LAST_RECORD_FIELD = 5
    ENTRY_KEY = 1
    ENTRY_VALUE = 2
    VALUES = 1
    KEYS = 2
    SHAPE = 3

cdef enum:  # fields of Value, which name a tensor's type
    FLOAT32 = 2
    FLOAT64 = 3
    INT32 = 7


cdef inline size_t padded(size_t size) noexcept nogil:
    return (size + 3) & ~<size_t>3
