"""Keys, and the random numbers that are a function of a key and a position."""

import operator
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.samplers._kernels import draws, integers, take_turns, weighted_draws
from feedline.schema.columns import Indices

__all__ = [
    "checked_seed",
    "derive_key",
    "draws",
    "integers",
    "take_turns",
    "uniforms",
    "weighted_draws",
]


def checked_seed(seed: Any) -> int:
    if not hasattr(seed, "__index__"):
        raise TypeError(
            f"seed must be an integer, got {seed!r}. Each epoch has its own order with any seed; "
            "for runs that differ, draw one and give it to all ranks."
        )
    return operator.index(seed)


def derive_key(*parts: int | str) -> int:
    """A 64-bit hash of the parts, so that seed 1 at epoch 0 is unrelated to seed 0 at epoch 1."""
    text = "/".join(p if isinstance(p, str) else str(operator.index(p)) for p in parts)
    digest = blake2b(text.encode(), digest_size=8, usedforsecurity=False).digest()
    return int.from_bytes(digest, "little")


def uniforms(positions: Indices, key: int) -> NDArray[np.float64]:
    """For each position, a uniform float in [0, 1)."""
    return integers(positions, 2**53, key).astype(np.float64) * 2.0**-53
