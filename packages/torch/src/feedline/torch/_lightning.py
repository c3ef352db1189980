"""Lightning's way with loaders of which one has no length.

It always holds one batch that it has not trained on yet, and takes the very first one before it
says which epoch this is.
"""

import inspect
import math
import sys
import traceback
from collections.abc import Callable
from copy import copy
from typing import Any

from feedline.core.extend import Cursor, LoaderPass
from feedline.torch._passes import WrappingPass

_PACKAGES = "lightning.pytorch", "pytorch_lightning"


def is_lightning_imported() -> bool:
    return any(name in sys.modules for name in _PACKAGES)


def calling_prefetcher() -> Any:
    """Return the object that reads a batch ahead for the trainer that is calling, if there is one.

    It is private, and only needed where an epoch has no length.
    """
    trainer = calling_trainer()
    if trainer is None or not trainer.training or trainer.num_training_batches != math.inf:
        return None
    step = inspect.signature(trainer.lightning_module.training_step)
    if "dataloader_iter" in step.parameters:
        return None  # The model takes the batches itself.
    fetcher = getattr(trainer.fit_loop, "_data_fetcher", None)
    if not isinstance(getattr(fetcher, "batches", None), list):
        raise ImportError(
            "this version of Lightning reads ahead in a way that feedline does not know, so a "
            "resumed run could lose a batch. Install Lightning 2.6, or use a dataset with a length."
        )
    return fetcher


def calling_trainer() -> Any:
    """Lightning tells a loader nothing of its trainer, so that is found among the callers."""
    kinds = tuple(sys.modules[name].Trainer for name in _PACKAGES if name in sys.modules)
    if not kinds:
        return None
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    return next((caller for caller in callers if isinstance(caller, kinds)), None)


class EndedPass(LoaderPass):
    """It has no elements, and leaves the loader's state as it is."""

    def __init__(self) -> None:
        self.count = 0

    def next_element(self) -> Any:
        raise StopIteration

    def close(self) -> None:
        pass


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
