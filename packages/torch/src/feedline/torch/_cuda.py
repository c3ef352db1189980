"""Copying the next batch to a GPU while the model works on this one."""

from copy import copy
from typing import Any

import torch
from feedline.core import DatasetIterator
from feedline.core.engine.iterator import Cursor
from feedline.core.engine.loader import Deliveries
from feedline.torch._tensors import as_tensors


def copied_ahead(iterator: DatasetIterator, device: torch.device) -> Deliveries:
    side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call, unused-ignore]
    under_way = None
    try:
        for element in iterator:
            following = _Transfer(element, copy(iterator.cursor), device, side)
            ready, under_way = under_way, following
            if ready:
                yield ready.finish()
    except Exception:
        # The batch before a bad one still belongs to the consumer.
        if under_way:
            yield under_way.finish()
        raise
    if under_way:
        yield under_way.finish()


class _Transfer:
    def __init__(self, element: Any, cursor: Cursor, device: torch.device, side: torch.cuda.Stream):
        self._cursor, self._device = cursor, device
        self._tensors: list[torch.Tensor] = []
        with torch.cuda.stream(side):
            self._element = as_tensors(element, self._send)
        self._copied = side.record_event()

    def _send(self, tensor: torch.Tensor) -> torch.Tensor:
        self._tensors.append(tensor.pin_memory().to(self._device, non_blocking=True))
        return self._tensors[-1]

    def finish(self) -> tuple[Any, Cursor]:
        consumer = torch.cuda.current_stream(self._device)
        consumer.wait_event(self._copied)
        for tensor in self._tensors:
            # Else the side stream could get this memory again while the model still reads it.
            tensor.record_stream(consumer)
        return self._element, self._cursor
