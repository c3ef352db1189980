"""Noticing that ranks have been dividing different rows, as after a row failed on only one.

Where a stage decides how many rows there are, the iterator's state says how far that stage has
read. The first rank to reach a step leaves those numbers in the process group's store, and the
others compare theirs. No rank waits for another, so one may also iterate alone.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch.distributed as group
from feedline.core import PipelineError
from feedline.core.extend import LoaderPass
from feedline.torch._passes import WrappingPass

_STEPS_BETWEEN_CHECKS = 256


class AgreeingPass(WrappingPass):
    """A pass over a dataset that the loader has sharded."""

    def __init__(self, inner: LoaderPass):
        super().__init__(inner)
        self._has_ended, self._steps = False, 0
        self._failure: PipelineError | None = None

    def next_element(self) -> Any:
        if self._failure is None and self._steps == _STEPS_BETWEEN_CHECKS:
            self._steps = 0
            self._compare()
        self._steps += 1
        if self._failure is None:
            with suppress(StopIteration):
                return self.inner.next_element()
            if not self._has_ended:
                self._has_ended = True
                self._compare()
        raise self._failure or StopIteration

    def _compare(self) -> None:
        if not group.is_initialized() or self.iterator.cursor.state().marks is None:
            return  # Without marks, the order is arithmetic alone.
        state = self.iterator.state_dict()
        step = "the end" if self._has_ended else f"step {state['received']}"
        key = f"feedline/{state['fingerprint']}/{group.get_world_size()}/{state['epoch']}/{step}"
        own = str([state["position"], *_numbers_in(state["marks"])])
        if _first_posted(key, own) != own:
            self._failure = PipelineError(
                f"by {step} of epoch {state['epoch']}, rank {group.get_rank()} has had other rows "
                "before shard than another rank, so some were lost or repeated. A row may have "
                "been skipped on only one of them: see `skipped` on each. Put cache(path) after "
                "the stage that differs, so that all ranks share one result."
            )

    def close(self) -> None:
        self._has_ended = True
        super().close()


def _numbers_in(marks: Any) -> Iterator[int]:
    """Leave out the hashes of a generator's values, which augmentation may change harmlessly."""
    if isinstance(marks, int):
        yield marks
    elif isinstance(marks, list | tuple):
        for part in marks:
            yield from _numbers_in(part)


def _first_posted(key: str, own: str) -> str:
    try:
        store = group.distributed_c10d._get_default_store()
        # Two datasets that differ only in their functions have the same fingerprint.
        turn = store.add(f"{key}/turns of {group.get_rank()}", 1)
        return str(store.compare_set(f"{key}/{turn}", "", own).decode())
    except (RuntimeError, ValueError):
        return own  # The group has ended, or the rank that holds its store has.
