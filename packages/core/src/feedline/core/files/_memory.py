"""How much of a file the system can keep in memory."""

import math
import re
from contextlib import suppress

_LIMITS = (
    ("/proc/meminfo", r"MemAvailable:\s*(\d+)", 1024),
    ("/sys/fs/cgroup/memory.max", r"(\d+)", 1),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", r"(\d+)", 1),
)


def available_memory() -> float:
    """The least of what is available and what a container allows; infinite if neither is known."""
    least = math.inf
    for path, pattern, unit in _LIMITS:
        with suppress(OSError), open(path) as file:
            if found := re.search(pattern, file.read()):
                least = min(least, int(found[1]) * unit)
    return least
