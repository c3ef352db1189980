"""Seeds for the random generators that a sharded generator function makes without one.

They would take the system's entropy, and so put the rows in another order on each rank. While the
function runs, substitutes stand where NumPy and `random` get such a seed. Other threads and forked
processes get what they always would, and `os.urandom` and `secrets` are not touched.
"""

import os
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from feedline.core._internal.workers.modules import is_user_file

_lock = threading.Lock()
_supplies: list[tuple[tuple[int, int], random.Random]] = []
"""The source of seeds of each thread that runs a generator function, with inner ones first."""
_originals: list[tuple[Any, str, Any]] = []


@contextmanager
def seeds_from(supply: random.Random) -> Iterator[None]:
    """Let each random generator that this thread makes without a seed take one from `supply`."""
    entry = _this_thread(), supply
    with _lock:
        if not _supplies:
            _install_substitutes()
        _supplies.insert(0, entry)
    try:
        yield
    finally:
        with _lock:
            _supplies.remove(entry)
            while _originals and not _supplies:
                setattr(*_originals.pop())


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


def _own_supply() -> random.Random | None:
    return next((supply for thread, supply in _supplies[:] if thread == _this_thread()), None)


def _install_substitutes() -> None:
    bit_generator: Any = np.random.bit_generator
    randbits, seed, seed_global = bit_generator.randbits, random.Random.seed, random.seed

    def numpy_seed(bits: int) -> Any:
        supply = _own_supply()
        return supply.getrandbits(bits) if supply else randbits(bits)

    def python_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, _seed_for_user() if a is None else a, version)

    def global_seed(a: Any = None, version: int = 2) -> None:
        seed_global(_seed_for_user() if a is None else a, version)

    for owner, name, substitute in (
        (bit_generator, "randbits", numpy_seed),
        (random.Random, "seed", python_seed),
        (random, "seed", global_seed),
    ):
        _originals.append((owner, name, getattr(owner, name)))
        setattr(owner, name, substitute)


def _seed_for_user() -> int | None:
    """Libraries such as `tempfile` make names with `random`, which must differ by rank."""
    if (supply := _own_supply()) is None:
        return None
    caller: Any = sys._getframe(2)
    while caller.f_globals is vars(random):
        caller = caller.f_back
    is_users = is_user_file(caller.f_globals.get("__name__", ""), caller.f_code.co_filename)
    return supply.getrandbits(128) if is_users else None
