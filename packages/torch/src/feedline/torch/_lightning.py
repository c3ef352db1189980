"""Lightning's way with loaders of which one has no length.

It always holds one batch that it has not trained on yet, and takes the very first one before it
says which epoch this is.
"""

import inspect
import sys
from collections.abc import Callable
from copy import copy
from typing import Any

from feedline.core.extend import Cursor, LoaderPass
from feedline.torch._passes import WrappingPass


def is_lightning_imported() -> bool:
    return "lightning.pytorch" in sys.modules or "pytorch_lightning" in sys.modules


class EpochSetter:
    """Stands for a sampler, since Lightning calls `loader.sampler.set_epoch`."""

    def __init__(self, set_epoch: Callable[[int], None]):
        self.set_epoch = set_epoch


def calling_prefetcher() -> Any:
    """Return the object that reads a batch ahead for the loop that is calling, if there is one.

    Lightning tells a loader nothing of it, so it is found on the stack.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "on_advance_start":
            fetcher = getattr(frame.f_locals.get("self"), "_data_fetcher", None)
            reads_ahead = getattr(fetcher, "prefetch_batches", 0)
            return fetcher if reads_ahead and getattr(fetcher, "length", 0) is None else None
        frame = frame.f_back
    return None


class HeldBackPass(WrappingPass):
    """Once `is_held_back()`, its state leaves out the latest batch."""

    def __init__(self, inner: LoaderPass, is_held_back: Callable[[], bool]):
        super().__init__(inner)
        self.start = inner.cursor.progress()
        self._is_held_back = is_held_back
        self._before_latest: Cursor | None = None

    @property
    def cursor(self) -> Cursor:
        if self._before_latest is not None and self._is_held_back():
            return self._before_latest
        return self.inner.cursor

    def next_element(self) -> Any:
        before = copy(self.inner.cursor)
        try:
            element = self.inner.next_element()
        except StopIteration:
            self._before_latest = None
            raise
        self._before_latest = before
        return element
