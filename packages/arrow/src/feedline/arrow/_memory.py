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

_HUGE_PAGE_BYTES = 2 << 20
_SLOW_SECONDS = 1e-3
"""The same amount of small pages takes less than this."""

_huge_pages_are_slow = threading.Event()


def empty_matrix(shape: tuple[int, int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return what `np.empty` would, whose own memory has huge pages whatever they cost."""
    size = shape[0] * shape[1] * dtype.itemsize
    if size < _HUGE_PAGE_BYTES:
        return np.empty(shape, dtype)
    if not _huge_pages_are_slow.is_set():
        memory = np.frombuffer(pa.allocate_buffer(size), np.uint8)
        pages = range(0, size, _HUGE_PAGE_BYTES)
        if all(_touch_seconds(memory, place) < _SLOW_SECONDS for place in pages):
            return memory.view(dtype).reshape(shape)
        _huge_pages_are_slow.set()
    return np.ndarray(shape, dtype, pa.allocate_buffer(size, pa.system_memory_pool()))


def _touch_seconds(memory: NDArray[np.uint8], place: int) -> float:
    start = time.thread_time()
    memory[place : place + 1].fill(0)
    return time.thread_time() - start
