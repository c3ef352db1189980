"""One pass of the loader: tensors on the CPU, or copied to a device."""

from collections.abc import Sized
from copy import copy
from typing import Any

import torch
from feedline.core import DatasetIterator
from feedline.core.extend import Cursor, LoaderPass
from feedline.torch._tensors import as_tensors


def length_of(loader: Sized) -> int | None:
    try:
        return len(loader)
    except TypeError:
        return None


def tensor_pass(iterator: DatasetIterator, device: torch.device) -> LoaderPass:
    return _CudaPass(iterator, device) if device.type == "cuda" else _TensorPass(iterator, device)


class WrappingPass(LoaderPass):
    """The base of the passes that add one trainer's habits to another pass."""

    def __init__(self, inner: LoaderPass):
        super().__init__(inner.iterator)
        self.inner = inner

    @property
    def cursor(self) -> Cursor:
        return self.inner.cursor

    def close(self) -> None:
        self.inner.close()


class _TensorPass(LoaderPass):
    def __init__(self, iterator: DatasetIterator, device: torch.device):
        super().__init__(iterator)
        self._place = None if device.type == "cpu" else lambda tensor: tensor.to(device)

    def next_element(self) -> Any:
        return as_tensors(next(self.iterator), self._place)


class _CudaPass(LoaderPass):
    """Copies the next batch to a GPU while the model works on this one."""

    def __init__(self, iterator: DatasetIterator, device: torch.device):
        super().__init__(iterator)
        self._device, self._cursor = device, copy(iterator.cursor)
        self._side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call, unused-ignore]
        self._under_way: _Transfer | None = None
        self._failure: Exception | None = None

    @property
    def cursor(self) -> Cursor:
        return self._cursor

    def next_element(self) -> Any:
        if self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure
        try:
            ready, self._under_way = self._under_way or self._send_next(), None
        except StopIteration:
            self._cursor = self.iterator.cursor
            raise
        try:
            self._under_way = self._send_next()
        except StopIteration:
            pass
        except Exception as error:  # The batch before a bad one still belongs to the consumer.
            self._failure = error
        self._cursor = ready.cursor
        return ready.finish()

    def _send_next(self) -> "_Transfer":
        element = next(self.iterator)
        return _Transfer(element, copy(self.iterator.cursor), self._device, self._side)

    def close(self) -> None:
        super().close()
        self._under_way = None


class _Transfer:
    def __init__(self, element: Any, cursor: Cursor, device: torch.device, side: torch.cuda.Stream):
        self.cursor, self._device = cursor, device
        self._tensors: list[torch.Tensor] = []
        with torch.cuda.stream(side):
            self._element = as_tensors(element, self._send)
        self._copied = side.record_event()

    def _send(self, tensor: torch.Tensor) -> torch.Tensor:
        self._tensors.append(tensor.pin_memory().to(self._device, non_blocking=True))
        return self._tensors[-1]

    def finish(self) -> Any:
        consumer = torch.cuda.current_stream(self._device)
        consumer.wait_event(self._copied)
        for tensor in self._tensors:
            # Else the side stream could get this memory again while the model still reads it.
            tensor.record_stream(consumer)
        return self._element
