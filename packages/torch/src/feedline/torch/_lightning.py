"""Lightning's way with a loader that has no length.

It always holds one batch that it has not trained on yet, and takes the very first one before it
says which epoch this is.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

from feedline.core import StateError
from feedline.core.extend import Cursor, LoaderPass


class EpochSetter:
    """Stands for a sampler, since Lightning calls `loader.sampler.set_epoch`."""

    def __init__(self, set_epoch: Callable[[int], None]):
        self.set_epoch = set_epoch


class HeldBackPass(LoaderPass):
    """Wraps a pass. Once `is_held_back()`, its state leaves out the latest batch."""

    def __init__(self, inner: LoaderPass, is_held_back: Callable[[], bool]):
        super().__init__(inner.iterator)
        self._inner, self._is_held_back = inner, is_held_back
        self._before_latest: Cursor | None = None
        self.first: Any = None
        """The first batch, for as long as it is the only one that has been handed out."""

    @property
    def cursor(self) -> Cursor:
        if self._before_latest is not None and self._is_held_back():
            return self._before_latest
        return self._inner.cursor

    def next_element(self) -> Any:
        before, self.first = copy(self._inner.cursor), None
        try:
            element = self._inner.next_element()
        except StopIteration:
            self._before_latest = None
            raise
        self._before_latest, self.first = before, None if self.count else element
        return element

    def switch_to(self, inner: LoaderPass) -> None:
        """Become another pass, including the one batch that has been handed out."""
        held = self.first
        self.close()
        self._inner, self.iterator = inner, inner.iterator
        try:
            fresh = self.next_element()
        except StopIteration:
            fresh = None
        if not _overwrite(held, fresh):
            epoch = inner.iterator.epoch
            raise StateError(
                f"the trainer took a batch before it chose epoch {epoch}; call "
                f"loader.set_epoch({epoch}) before it starts"
            )

    def close(self) -> None:
        self._inner.close()
        self.first = None


def _overwrite(held: Any, fresh: Any) -> bool:
    if isinstance(held, dict) and isinstance(fresh, dict):
        held.update(fresh)
    elif isinstance(held, tuple) and isinstance(fresh, tuple):
        return all(map(_overwrite, held, fresh))
    elif hasattr(held, "ndim") and held.ndim and held.shape == getattr(fresh, "shape", None):
        held[...] = fresh
    else:
        return False
    return True
