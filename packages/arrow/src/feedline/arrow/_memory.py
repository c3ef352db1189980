"""Memory for large results, in huge pages as long as those are cheap.

They are usually several times cheaper than small pages. But some virtual machines hand unused ones
back to their host, and getting them again is several times dearer. Only trying tells which it is.
"""

import threading
import time
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_HUGE_PAGE_BYTES, _MOST_TRIED_BYTES = 2 << 20, 8 << 20
_SLOW_SECONDS = 1e-3
"""The same amount of small pages takes less than this."""

_huge_pages_are_slow = threading.Event()


def memory_pool(size: int) -> Any:
    """Return the Arrow pool to take about `size` bytes from. Only the default has huge pages."""
    if size >= _HUGE_PAGE_BYTES and not _huge_pages_are_slow.is_set() and _is_slow_to_touch(size):
        _huge_pages_are_slow.set()
        pa.default_memory_pool().release_unused()
    return pa.system_memory_pool() if _huge_pages_are_slow.is_set() else pa.default_memory_pool()


def empty_matrix(shape: tuple[int, int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return what `np.empty` would, whose own memory has huge pages whatever they cost."""
    size = shape[0] * shape[1] * dtype.itemsize
    if size < _HUGE_PAGE_BYTES:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, pa.allocate_buffer(size, memory_pool(size)))


def _is_slow_to_touch(size: int) -> bool:
    """The pool keeps this memory for the next use, so touching it is no waste."""
    trial = np.frombuffer(pa.allocate_buffer(min(size, _MOST_TRIED_BYTES)), np.uint8)
    for place in range(0, len(trial), _HUGE_PAGE_BYTES):
        start = time.thread_time()
        trial[place : place + 1].fill(0)
        if time.thread_time() - start >= _SLOW_SECONDS:
            return True
    return False
