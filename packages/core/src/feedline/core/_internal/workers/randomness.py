"""The random generators that user code draws from without feedline's knowing."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def is_generator(value: object) -> bool:
    """Whether this is a random generator of Python, NumPy or PyTorch."""
    if isinstance(value, random.Random):
        return True
    if "numpy.random" in sys.modules and isinstance(
        value,
        np.random.Generator
        | np.random.RandomState
        | np.random.BitGenerator
        | np.random.SeedSequence,
    ):
        return True
    return type(value) is getattr(sys.modules.get("torch"), "Generator", None)


def reseed(generator: Any) -> None:
    """Give a generator a new state from the system's entropy."""
    if isinstance(generator, np.random.RandomState):
        generator.set_state(dict(type(generator._bit_generator)().state))
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)().state
        if isinstance(generator.seed_seq, np.random.SeedSequence):
            reseed(generator.seed_seq)
    elif isinstance(generator, np.random.Generator):
        reseed(generator.bit_generator)
    elif isinstance(generator, np.random.SeedSequence):
        # It still stands for the same seed, but `spawn` goes on from another child.
        spawned = {"n_children_spawned": random.SystemRandom().getrandbits(31)}
        generator.__init__(**{**generator.state, **spawned})  # type: ignore[misc]
    else:
        generator.seed()


def reseed_global_generators() -> None:
    random.seed()
    if "numpy.random" in sys.modules:
        np.random.seed()  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()


class GlobalRandomState:
    """A copy of the states of Python's, NumPy's and PyTorch's global generators."""

    def __init__(self) -> None:
        self._python = random.getstate()
        self._numpy: Any = np.random.get_state()  # noqa: NPY002
        torch = sys.modules.get("torch")
        self._torch = None if torch is None else torch.get_rng_state()

    @classmethod
    def seeded(cls, key: int) -> "GlobalRandomState":
        """Return the states that `key` gives. The generators themselves stay as they are."""
        own = cls()
        try:
            random.seed(key)
            np.random.seed([key >> 32, key & 0xFFFFFFFF])  # noqa: NPY002
            if "torch" in sys.modules:
                sys.modules["torch"].default_generator.manual_seed(key)
            return cls()
        finally:
            own._restore()

    def _restore(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)  # noqa: NPY002
        if self._torch is not None:
            sys.modules["torch"].set_rng_state(self._torch)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Let code draw from these states, and then give the generators their own back."""
        own = GlobalRandomState()
        self._restore()
        try:
            yield
        finally:
            vars(self).update(vars(GlobalRandomState()))
            own._restore()

    def has_been_drawn_from(self) -> bool:
        """Whether the generators have moved on since this copy was made."""
        now = GlobalRandomState()
        same_numpy = all(map(np.array_equal, self._numpy, now._numpy))
        same_torch = self._torch is None or bool(self._torch.equal(now._torch))
        return not (self._python == now._python and same_numpy and same_torch)
