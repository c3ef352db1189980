"""A random order of `range(n)` that is computed, not stored."""

import operator
from collections.abc import Iterator
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from feedline.samplers import _kernels
from feedline.samplers.keys import derive_key
from feedline.schema.columns import Indices

# A Feistel network over a few bits cannot reach all orders evenly, so small ones are tables.
_LARGEST_TABLE = 4096


def key_and_table(n: int, seed: int, epoch: int = 0) -> tuple[int, Indices | None]:
    """What the kernels need to compute `Permutation(n, seed, epoch)`."""
    key = derive_key("permutation", seed, epoch)
    return key, _kernels.shuffled_range(n, key) if n <= _LARGEST_TABLE else None


class Permutation:
    """A bijection of `range(n)` chosen by `seed` and `epoch`, in constant memory.

    Index it with an int, a slice or an array. The order is the same on every machine and in
    every release.

    Args:
        n: How many numbers there are to order.
        seed: Chooses the order.
        epoch: Each epoch has an unrelated order for the same seed.

    Example:
        >>> from feedline.samplers import Permutation
        >>> order = Permutation(5, seed=1)
        >>> sorted(order), order[2] == list(order)[2]
        ([0, 1, 2, 3, 4], True)
    """

    def __init__(self, n: int, seed: int = 0, epoch: int = 0):
        self._n, self._seed, self._epoch = map(operator.index, (n, seed, epoch))
        if not 0 <= self._n < 2**63:
            raise ValueError(f"n must be between 0 and 2**63 - 1, got {n}")
        self._key, self._table = key_and_table(self._n, seed, epoch)

    def __len__(self) -> int:
        return self._n

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> int: ...
    @overload
    def __getitem__(self, key: slice | ArrayLike) -> Indices: ...
    def __getitem__(self, key: Any) -> int | Indices:
        if isinstance(key, slice):
            span = range(self._n)[key]
            if span.step == 1:
                return self._map(np.arange(span.start, span.stop, dtype=np.int64))
            step = span.step if len(span) > 1 else 0
            return self._map(np.arange(len(span), dtype=np.int64) * step + span.start)
        given = np.asarray(key)
        if given.dtype != np.int64 and given.size:
            if given.dtype.kind not in "iu" and type(key) is not int:
                raise TypeError(f"a Permutation is indexed by integers, got {given.dtype}")
            for index in (int(given.min()), int(given.max())):
                if not -(2**63) <= index < 2**63:
                    raise IndexError(f"index {index} is outside a permutation of {self._n}")
        mapped = self._map(given.astype(np.int64, copy=False).ravel())
        return mapped.reshape(given.shape) if given.ndim else int(mapped[0])

    def _map(self, indices: Indices) -> Indices:
        return _kernels.permute(indices, self._n, self._key, self._table)

    def __iter__(self) -> Iterator[int]:
        for start in range(0, self._n, 4096):
            yield from self[start : start + 4096].tolist()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"Permutation({self._n}, seed={self._seed}, epoch={self._epoch})"
