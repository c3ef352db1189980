"""Which vector kernels the parsers run. Every set gives the same results."""

import os

cdef extern from "simd.h":
    int supported_kernels(Kernels* out)

cdef Kernels[4] supported
cdef int supported_count = supported_kernels(supported)


def available():
    """The names of the sets that this processor runs, fastest first."""
    return [supported[i].name.decode() for i in range(supported_count)]


def current():
    return kernels.name.decode()


def use(name):
    """Switch the whole process to the named set."""
    global kernels
    if name not in available():
        raise ValueError(f"this processor runs the kernels {available()}, not {name!r}")
    kernels = &supported[<int>available().index(name)]


use(os.environ.get("FEEDLINE_SIMD") or available()[0])
