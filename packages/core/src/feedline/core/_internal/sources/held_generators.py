"""The random generators that a Python source holds, and which of them were made without a seed.

Such a generator has another state on each rank. If nothing has been drawn from it yet, a sharded
pass can seed it. Otherwise its draws may have put the rows in an order already.
"""

import copy
import gc
import random
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core._internal.workers.randomness import state_of
from feedline.core._internal.workers.reachable import generators_held_by

_BITS_OF_ENTROPY = range(96, 129)
"""NumPy takes 128 from the system, of which the first few may be zeros."""
_FIRST_WORD_AFTER_SEEDING = 1 << 31
_MOST_DRAWS = 1 << 28
"""Python needs ten seconds or more to draw that many, and undoing them takes one or two."""
_MOST_DRAWS_OF_NUMPY, _DRAWS_AT_ONCE = 1 << 24, 1 << 16

_known_to_be_seeded: "weakref.WeakSet[random.Random]" = weakref.WeakSet()


def generators_to_seed(source: object, earlier: Sequence[object] = ()) -> list[Any]:
    """Return those without a seed, and the seed sequences that they spawn from.

    One that has been drawn from is among them only if it is among those of an `earlier` pass.
    """
    found: list[Any] = []
    for generator in generators_held_by(source):
        bits = getattr(generator, "bit_generator", generator)
        needs_a_seed = bits in earlier if _is_used(generator) else is_unseeded(generator)
        if needs_a_seed:
            found += [each for each in (_sequence_of(generator), bits) if each is not None]
    return found


def holds_used_and_unseeded(source: object) -> bool:
    return any(_is_used(each) and is_unseeded(each) for each in generators_held_by(source))


def is_unseeded(generator: Any, most_draws: int = _MOST_DRAWS) -> bool:
    """Whether its state comes from the system's entropy, and not from a seed or a saved state."""
    if isinstance(generator, random.SystemRandom):
        return True
    if isinstance(generator, random.Random):
        return not _has_pythons_seed(generator, most_draws if _is_used(generator) else 0)
    sequence = _sequence_of(generator)
    if sequence is None or not _has_entropy_of_the_system(sequence):
        return False
    return not _is_used(generator) or _began_at(sequence, _bits_of(generator))


def _is_used(generator: Any) -> bool:
    if isinstance(generator, random.SystemRandom):
        return True  # It has no state that could be seeded.
    if isinstance(generator, random.Random):
        *words, used = generator.getstate()[1]
        return (words[0], used) != (_FIRST_WORD_AFTER_SEEDING, len(words))
    bits, sequence = _bits_of(generator), _sequence_of(generator)
    if not isinstance(bits, np.random.BitGenerator) or sequence is None:
        return False
    return state_of(bits) != state_of(type(bits)(sequence))


def _bits_of(generator: Any) -> Any:
    return getattr(generator, "_bit_generator", generator)


def _sequence_of(generator: Any) -> Any:
    """A `RandomState` with a seed has none, and neither has PyTorch's generator."""
    bits = _bits_of(generator)
    sequence = getattr(bits, "seed_seq", bits)
    return sequence if isinstance(sequence, np.random.SeedSequence) else None


def _has_entropy_of_the_system(sequence: Any) -> bool:
    """A seed may be as long as that entropy, but then more than seed sequences hold the number."""
    model = np.random.SeedSequence()
    entropy, systems = sequence.entropy, model.entropy
    if not isinstance(entropy, int) or entropy.bit_length() not in _BITS_OF_ENTROPY:
        return False
    other_holders = sys.getrefcount(entropy) - sys.getrefcount(systems)
    if other_holders <= 0:
        return True
    sequences = [each for each in gc.get_referrers(entropy) if type(each) is type(sequence)]
    return other_holders < len(sequences)


def _began_at(sequence: Any, bits: Any) -> bool:
    """It did not if it came from `jumped()`, or if it has been given another's state."""
    fresh = type(bits)(sequence)
    if "inc" in (state := fresh.state["state"]):  # PCG's increment stays as it was seeded.
        return bool(state["inc"] == bits.state["state"]["inc"])
    coming = copy.copy(bits).random_raw(2)
    for _ in range(_MOST_DRAWS_OF_NUMPY // _DRAWS_AT_ONCE):
        drawn = fresh.random_raw(_DRAWS_AT_ONCE)
        if coming[0] in drawn and coming[1] in drawn:
            return True
    return False


def _has_pythons_seed(generator: random.Random, most_draws: int) -> bool:
    from feedline.core._internal.workers._generators import comes_from_a_seed  # Slow to load.

    if generator not in _known_to_be_seeded:
        words = np.array(generator.getstate()[1][:-1], np.uint32)
        if not comes_from_a_seed(words, most_draws // len(words)):
            return False
        _known_to_be_seeded.add(generator)
    return True
