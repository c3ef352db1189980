cdef char* write_json_number(char* out, const char* value, int kind, int itemsize) noexcept nogil
