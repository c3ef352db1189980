"""The random generators that user code draws from without feedline's knowing."""

import pickle
import random
import sys
from collections.abc import Iterator, Sequence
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


def state_of(generator: Any) -> object:
    """Return a copy of its state, which can be compared."""
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    if isinstance(generator, np.random.BitGenerator | np.random.SeedSequence):
        return pickle.dumps(generator.state)
    return generator.get_state().numpy().tobytes()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(pickle.loads(state))
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = pickle.loads(state)
    elif isinstance(generator, np.random.SeedSequence):
        generator.__init__(**pickle.loads(state))  # type: ignore[misc]
    else:
        generator.set_state(sys.modules["torch"].from_numpy(np.frombuffer(state, np.uint8).copy()))


def _seed(generator: Any, key: int) -> None:
    if isinstance(generator, random.Random):
        generator.seed(key)
    elif isinstance(generator, np.random.RandomState):
        # Its own `seed` would make it forget that it was made without one.
        kind = type(generator._bit_generator)
        seed: Any = [key >> 32, key & 0xFFFFFFFF] if kind is np.random.MT19937 else kind(key)
        generator.set_state(np.random.RandomState(seed).get_state(legacy=False))
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(key).state
    elif isinstance(generator, np.random.SeedSequence):
        generator.__init__(key)  # type: ignore[misc]
    else:
        generator.manual_seed(key)


def global_generators() -> list[Any]:
    """Return those of Python and NumPy, and that of PyTorch if it has been imported."""
    found = [random.random.__self__, np.random.mtrand._rand]  # type: ignore[attr-defined]
    return [*found, sys.modules["torch"].default_generator] if "torch" in sys.modules else found


class GlobalRandomState:
    """A copy of the states of the global generators, and of any `others`."""

    def __init__(self, others: Sequence[Any] = ()):
        self._others = others
        self._states = [(each, state_of(each)) for each in (*global_generators(), *others)]

    @classmethod
    def seeded(cls, key: int, others: Sequence[Any] = ()) -> "GlobalRandomState":
        """Return the states that `key` gives. The generators themselves stay as they are."""
        own = cls(others)
        try:
            for generator in global_generators():
                _seed(generator, key)
            for number, generator in enumerate(others, start=1):
                _seed(generator, key ^ number)
            return cls(others)
        finally:
            own._restore()

    def _restore(self) -> None:
        for generator, state in self._states:
            _set_state(generator, state)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Let code draw from these states, and then give the generators their own back."""
        own = GlobalRandomState(self._others)
        self._restore()
        try:
            yield
        finally:
            self._states = GlobalRandomState(self._others)._states
            own._restore()

    def drawn_from(self) -> list[Any]:
        """Return the generators that have moved on since this copy was made."""
        return [generator for generator, state in self._states if state != state_of(generator)]

    def has_been_drawn_from(self) -> bool:
        return bool(self.drawn_from())
