"""What Accelerate expects of a loader: to say when it ends, to be gathered, and to be skipped."""

import sys
from collections.abc import Callable, Iterator
from functools import cache, wraps
from itertools import count
from typing import Any

import torch
from feedline.core import Loader
from feedline.core.extend import LoaderPass
from feedline.torch._passes import WrappingPass, length_of


def is_accelerate_in_use() -> bool:
    state = sys.modules.get("accelerate.state")
    return state is not None and bool(state.is_initialized())


class AcceleratedPass(WrappingPass):
    """While it lasts, it is the loader that `accumulate` and `gather_for_metrics` ask."""

    remainder = 0
    """How much of the last step is real, where 0 is all of it: no row is repeated to fill it."""

    def __init__(self, inner: LoaderPass):
        from accelerate.state import GradientState

        super().__init__(inner)
        allow_uneven_gathers()
        self._state = GradientState()
        self._state._add_dataloader(self)

    @property
    def end_of_dataloader(self) -> bool:
        return self.inner.cursor.progress().finished

    def next_element(self) -> Any:
        try:
            return self.inner.next_element()
        except StopIteration:
            self._leave()
            raise

    def close(self) -> None:
        self._leave()
        super().close()

    def _leave(self) -> None:
        if self._state.initialized:
            self._state._remove_dataloader(self)


@cache
def allow_uneven_gathers() -> None:
    """Extend `gather_for_metrics` to tensors of different sizes, but not for Accelerate's loaders.

    Those repeat rows to make the sizes equal, and training would see such rows twice. Accelerate
    asks a loader nothing before it gathers, so the method itself has to be wrapped.
    """
    from accelerate import Accelerator

    evenly = Accelerator.gather_for_metrics

    @wraps(evenly)
    def gather_for_metrics(self: Any, input_data: Any, *args: Any, **kwargs: Any) -> Any:
        # After the loop no loader is active, and the ranks' collected results differ in size too.
        is_ours = isinstance(self.gradient_state.active_dataloader, AcceleratedPass | None)
        is_plain = not any((*args, *kwargs.values())) and _has_only_tensors(input_data)
        if self.num_processes > 1 and is_ours and is_plain:
            return for_each_tensor(lambda own: torch.cat(from_each_rank(self, own)), input_data)
        return evenly(self, input_data, *args, **kwargs)

    Accelerator.gather_for_metrics = gather_for_metrics


def for_each_tensor(function: Callable[[torch.Tensor], Any], data: Any) -> Any:
    from accelerate.utils import recursively_apply

    return recursively_apply(function, data, error_on_other_type=True)


def _has_only_tensors(data: Any) -> bool:
    try:
        for_each_tensor(lambda tensor: tensor, data)
    except TypeError:
        return False
    return True


def from_each_rank(accelerator: Any, tensor: torch.Tensor) -> list[torch.Tensor]:
    """Return every rank's tensor. They may differ in their first dimension."""
    tensor = torch.atleast_1d(tensor)  # type: ignore[no-untyped-call, unused-ignore]
    if accelerator.num_processes == 1:
        return [tensor]
    sizes = accelerator.gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
    filling = tensor.new_zeros((max(sizes) - len(tensor), *tensor.shape[1:]))
    gathered = accelerator.gather(torch.cat([tensor, filling]))
    by_rank = gathered.unflatten(0, (len(sizes), max(sizes)))
    return [own[:size] for own, size in zip(by_rank, sizes, strict=True)]


class BatchNumbers:
    """Stands for a batch sampler and a collate function, for `skip_first_batches`.

    That makes a `DataLoader` which drops the first lists of indices, and hands each later one to
    `collate`. The lists are empty, so no row is read for them, and the number of the first that
    arrives says where to begin.
    """

    def __init__(self, loader: Loader[Any]):
        self._loader = loader
        self._number = 0
        self._batches: Iterator[Any] | None = None

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[int]]:
        self._batches = None
        length = length_of(self._loader)
        for number in count():
            self._number = number
            if self._batches is None and number == length:
                self._loader.set_epoch(self._loader.epoch + 1)  # All of it was skipped.
                return
            yield []

    def collate(self, rows: list[Any]) -> Any:
        """Return the next batch. Its `StopIteration` ends the `DataLoader`."""
        if self._batches is None:
            self._loader.seek(self._number)
            self._batches = iter(self._loader)
        return next(self._batches)
