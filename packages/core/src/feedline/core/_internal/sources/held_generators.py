"""The random generators that a Python source holds, and which of them were made without a seed.

Such a generator has another state on each rank. If nothing has been drawn from it yet, a sharded
pass can seed it. Otherwise its draws may have put the rows in an order already.
"""

import random
import sys
import weakref
from typing import Any

import numpy as np

from feedline.core._internal.workers.randomness import state_of
from feedline.core._internal.workers.reachable import generators_held_by

_LEAST_BITS_OF_ENTROPY = 96
_FIRST_WORD_AFTER_SEEDING = 1 << 31
_MOST_TWISTS = 1 << 19
"""Each gives 624 words. Python draws that many in ten seconds or more; undoing them takes one."""

_known_to_be_seeded: "weakref.WeakSet[random.Random]" = weakref.WeakSet()


def unused_and_unseeded(source: object) -> list[Any]:
    """Return the generators that a pass can seed, and the seed sequences that they spawn from."""
    found: list[Any] = []
    for generator in generators_held_by(source):
        if not _is_used(generator) and _is_unseeded(generator):
            found += [] if isinstance(generator, random.Random) else [_sequence_of(generator)]
            found.append(getattr(generator, "bit_generator", generator))
    return found


def holds_used_and_unseeded(source: object) -> bool:
    return any(_is_unseeded(each) and _is_used(each) for each in generators_held_by(source))


def _is_used(generator: Any) -> bool:
    if isinstance(generator, random.SystemRandom):
        return True  # It has no state that could be seeded.
    if isinstance(generator, random.Random):
        *words, used = generator.getstate()[1]
        return (words[0], used) != (_FIRST_WORD_AFTER_SEEDING, len(words))
    bits, sequence = getattr(generator, "_bit_generator", generator), _sequence_of(generator)
    if not isinstance(bits, np.random.BitGenerator) or sequence is None:
        return False
    return state_of(bits) != state_of(type(bits)(sequence))


def _is_unseeded(generator: Any) -> bool:
    if isinstance(generator, random.SystemRandom):
        return True
    if isinstance(generator, random.Random):
        return not _has_pythons_seed(generator)
    sequence = _sequence_of(generator)
    return sequence is not None and _has_entropy_of_the_system(sequence)


def _sequence_of(generator: Any) -> Any:
    """A `RandomState` with a seed has none, and neither has PyTorch's generator."""
    bits = getattr(generator, "_bit_generator", generator)
    sequence = getattr(bits, "seed_seq", bits)
    return sequence if isinstance(sequence, np.random.SeedSequence) else None


def _has_entropy_of_the_system(sequence: Any) -> bool:
    """A seed may be as long as that entropy, but then the user's code holds the number too."""
    model = np.random.SeedSequence()
    entropy, systems = sequence.entropy, model.entropy
    if not isinstance(entropy, int) or entropy.bit_length() < _LEAST_BITS_OF_ENTROPY:
        return False
    has_relatives = bool(sequence.spawn_key or sequence.n_children_spawned)
    return has_relatives or sys.getrefcount(entropy) <= sys.getrefcount(systems)


def _has_pythons_seed(generator: random.Random) -> bool:
    from feedline.core._internal.workers._generators import comes_from_a_seed  # Slow to load.

    if generator not in _known_to_be_seeded:
        words = np.array(generator.getstate()[1][:-1], np.uint32)
        if not comes_from_a_seed(words, _MOST_TWISTS if _is_used(generator) else 0):
            return False
        _known_to_be_seeded.add(generator)
    return True
