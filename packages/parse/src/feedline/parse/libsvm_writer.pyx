"""LibSVM lines, put together from numbers that `formatting` has written."""

from libc.stdint cimport int64_t, uint8_t
from libcpp.string cimport string

import numpy as np

from feedline.parse.formatting import format_csv


cdef class Numbers:
    """The texts of an array's numbers, to be taken one by one."""

    cdef bytes text
    cdef const char* at

    def __cinit__(self, array):
        self.text = format_csv(array).encode() if len(array) else b""
        self.at = self.text

    cdef inline int append_next(self, string* out) except -1 nogil:
        cdef size_t size = 0
        if not self.at[0]:
            with gil:
                raise ValueError("the offsets call for more numbers than there are")
        while self.at[size] != c"\n":
            size += 1
        cdef bint is_whole = size > 2 and self.at[size - 2] == c"." and self.at[size - 1] == c"0"
        out.append(self.at, size - 2 if is_whole else size)
        self.at += size + 1
        return 0


def write_lines(
    labels, const int64_t[::1] label_offsets, qids, indices, values, const int64_t[::1] indptr
):
    """A line for each row. `qids` may be `None`, and `indices` are written as they are."""
    cdef Numbers label_texts = Numbers(labels), value_texts = Numbers(values)
    cdef Numbers index_texts = Numbers(indices)
    cdef uint8_t has_qids = qids is not None
    cdef Numbers qid_texts = Numbers(qids if has_qids else np.empty(0))
    cdef Py_ssize_t row, item, _
    cdef string out
    if label_offsets.shape[0] != indptr.shape[0]:
        raise ValueError("labels and features must have as many rows")
    out.reserve(len(label_texts.text) + len(index_texts.text) + len(value_texts.text))
    with nogil:
        for row in range(indptr.shape[0] - 1):
            for item in range(label_offsets[row], label_offsets[row + 1]):
                if item > label_offsets[row]:
                    out.push_back(c",")
                label_texts.append_next(&out)
            if has_qids:
                out.append(b" qid:")
                qid_texts.append_next(&out)
            for _ in range(indptr[row], indptr[row + 1]):
                out.push_back(c" ")
                index_texts.append_next(&out)
                out.push_back(c":")
                value_texts.append_next(&out)
            out.push_back(c"\n")
    return <bytes>out
