"""How much of a file the system can keep in memory."""

import os
from contextlib import suppress

# Each has a file, the words after which it has a number, and that number's unit.
_LIMITS = (
    ("/proc/meminfo", b"MemAvailable:", 1024),
    ("/sys/fs/cgroup/memory.max", b"", 1),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", b"", 1),
)


def available_memory() -> float:
    """Return the least of what the machine has, what is available and what a container allows."""
    least = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path, label, unit in _LIMITS:
        # The file may be absent, or say "max".
        with suppress(OSError, ValueError, IndexError), open(path, "rb") as file:
            text = file.read()
            least = min(least, int(text[text.index(label) + len(label) :].split()[0]) * unit)
    return least
