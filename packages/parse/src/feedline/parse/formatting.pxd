cdef char* write_csv_number(char* out, const char* value, int kind, int itemsize) noexcept nogil
cdef char* write_json_number(char* out, const char* value, int kind, int itemsize) noexcept nogil


cdef inline char* put(char* out, char byte) noexcept nogil:
    out[0] = byte
    return out + 1
