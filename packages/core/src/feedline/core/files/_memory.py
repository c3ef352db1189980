"""How much of a file the system can keep in memory."""

import os
import re
from contextlib import suppress

_LIMITS = (
    ("/proc/meminfo", r"MemAvailable:\s*(\d+)", 1024),
    ("/sys/fs/cgroup/memory.max", r"(\d+)", 1),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", r"(\d+)", 1),
)


def available_memory() -> float:
    """Return the least of what the machine has, what is available and what a container allows."""
    least = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path, pattern, unit in _LIMITS:
        with suppress(OSError), open(path) as file:
            if found := re.search(pattern, file.read()):
                least = min(least, int(found[1]) * unit)
    return least
