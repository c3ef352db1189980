"""How many CPUs this process may use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# torchrun gives all ranks the same CPUs. These launchers may have bound each to its own.
_TORCHRUN_RANKS = "LOCAL_WORLD_SIZE"
_BOUND_RANKS = "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_NTASKS_PER_NODE"


def available_cpus() -> int:
    """Return how many CPUs this process may use.

    That is its affinity, within any cgroup quota, shared among the ranks on this host.
    """
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    ranks = ranks_on_this_host()
    may_be_bound = ranks > 1 and not _number_in(_TORCHRUN_RANKS)
    shared = (os.cpu_count() or 1) if may_be_bound else own
    return math.ceil(min(own, min(shared, _quota()) / ranks))


def ranks_on_this_host() -> int:
    """Return how many ranks share this machine's memory, as far as their launcher tells."""
    return _number_in(_TORCHRUN_RANKS) or max(1, *map(_number_in, _BOUND_RANKS))


def _number_in(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


@cache
def _quota() -> float:
    """Return the least quota, in CPUs, of this process's cgroup and of those around it."""
    folders = [_CGROUPS, _CGROUPS / "cpu"]
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                folders += [_CGROUPS / controllers / each for each in (own, *own.parents)]
    return min(map(_quota_in, folders))


def _quota_in(folder: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # It is absent, or says "max".
            quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            if quota > 0:
                return quota / period
    return math.inf
