"""The random generators without a seed that a user's generator function makes or holds.

They would take the system's entropy, and so put the rows in another order on each rank.
"""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from feedline.core._internal.workers.modules import is_user_file
from feedline.core._internal.workers.randomness import is_generator
from feedline.core._internal.workers.reachable import reachable

_BITS_OF_FRESH_ENTROPY = range(100, 129)


class UnseededGenerators:
    """Those of `source` in one pass. With a `key` they get seeds, and else they are watched."""

    def __init__(self, source: object, key: int | None):
        self.took_entropy = False
        """Whether the source has drawn numbers that other ranks would not."""
        self._seeds = random.SystemRandom() if key is None else random.Random(key)
        self._held = list(_unseeded_bit_generators(source))
        self._states = None
        if key is not None:
            self._states = [type(bits)(self._seeds.getrandbits(128)).state for bits in self._held]

    def new_seed(self, bits: int) -> int:
        self.took_entropy = self._states is None
        return self._seeds.getrandbits(bits)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Let the source run. Held generators get their own states back, for the trainer."""
        own = [bits.state for bits in self._held]
        if self._states is not None:
            self._set(self._states)
        try:
            with _ENTROPY.taken_from(self):
                yield
        finally:
            now = [bits.state for bits in self._held]
            if self._states is not None:
                self._states = now
                self._set(own)
            elif repr(now) != repr(own):
                self.took_entropy = True

    def _set(self, states: list[Any]) -> None:
        for bits, state in zip(self._held, states, strict=True):
            bits.state = state


def _unseeded_bit_generators(source: object) -> Iterator[Any]:
    """Only NumPy's generators remember their seeds, and so can tell."""
    held = (getattr(g, "_bit_generator", g) for g in reachable(source) if is_generator(g))
    for bits in dict.fromkeys(held):
        entropy = getattr(getattr(bits, "seed_seq", None), "entropy", None)
        is_fresh = isinstance(entropy, int) and entropy.bit_length() in _BITS_OF_FRESH_ENTROPY
        if is_fresh and bits is not np.random.mtrand._rand._bit_generator:
            yield bits


class _Entropy:
    """Stands in for the functions from which NumPy and `random` take a seed when given none.

    Only the thread that runs a source notices it. `os.urandom` and `secrets` stay as they are.
    """

    def __init__(self) -> None:
        self._supplier: ContextVar[UnseededGenerators | None] = ContextVar("seeds", default=None)
        self._lock, self._users = threading.Lock(), 0
        self._originals: list[tuple[Any, str, Any]] = []

    @contextmanager
    def taken_from(self, supplier: UnseededGenerators) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._install()
            self._users += 1
        token = self._supplier.set(supplier)
        try:
            yield
        finally:
            self._supplier.reset(token)
            with self._lock:
                self._users -= 1
                while self._originals and not self._users:
                    setattr(*self._originals.pop())

    def _install(self) -> None:
        numpys: Any = np.random.bit_generator
        randbits, seed, seed_global = numpys.randbits, random.Random.seed, random.seed

        def numpy_seed(bits: int) -> Any:
            supplier = self._supplier.get()
            return supplier.new_seed(bits) if supplier else randbits(bits)

        def python_seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            seed(generator, self._seed_for_user() if a is None else a, version)

        def global_seed(a: Any = None, version: int = 2) -> None:
            seed_global(self._seed_for_user() if a is None else a, version)

        for owner, name, substitute in (
            (numpys, "randbits", numpy_seed),
            (random.Random, "seed", python_seed),
            (random, "seed", global_seed),
        ):
            self._originals.append((owner, name, getattr(owner, name)))
            setattr(owner, name, substitute)

    def _seed_for_user(self) -> int | None:
        """Libraries such as `tempfile` make names with `random`, which must differ by rank."""
        caller: Any = sys._getframe(2)
        while caller.f_globals is vars(random):
            caller = caller.f_back
        is_users = is_user_file(caller.f_globals.get("__name__", ""), caller.f_code.co_filename)
        supplier = self._supplier.get()
        return supplier.new_seed(128) if supplier and is_users else None


_ENTROPY = _Entropy()
