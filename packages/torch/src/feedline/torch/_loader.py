"""The loader of core, with tensors for arrays and this rank's share for all rows."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from feedline.core import Dataset, DatasetIterator, Loader
from feedline.core.extend import LoaderPass, sharded
from feedline.torch._accelerate import (
    AcceleratedPass,
    BatchNumbers,
    allow_uneven_gathers,
    is_accelerate_in_use,
)
from feedline.torch._lightning import EndedPass, is_lightning_imported
from feedline.torch._named_epochs import NamedEpochs
from feedline.torch._passes import tensor_pass

_TRAINER = "trainer_epoch"


def loader(ds: Dataset, device: torch.device | str | int | None = None) -> "TorchLoader":
    """Return `ds.loader()` with tensors, which on the CPU share the memory of the arrays.

    Under `torch.distributed` each rank gets its share of the rows, unless `ds` has a `shard`.

    Args:
        ds: The dataset, usually of batches.
        device: Where the tensors go. By default they stay on the CPU.

    Example:
        >>> import feedline.torch
        >>> from feedline.core import from_arrays
        >>> [batch["v"] for batch in feedline.torch.loader(from_arrays({"v": range(3)}).batch(2))]
        [tensor([0, 1]), tensor([2])]
    """
    if not isinstance(ds, Dataset):
        raise TypeError(f"loader takes a feedline Dataset, not {type(ds).__name__}")
    return TorchLoader(ds, torch.device("cpu" if device is None else device))


class TorchLoader(Loader[Dataset]):
    """What `loader` returns.

    Args:
        dataset: All ranks' rows, or a dataset that has a `shard`.
        device: Where the tensors go.
    """

    prefetch_factor = None
    """Accelerate's `skip_first_batches` would otherwise take it for 2."""

    def __init__(self, dataset: Dataset, device: torch.device):
        super().__init__(dataset)
        self.device = device
        self.batch_sampler = BatchNumbers(self)
        """For Accelerate's `skip_first_batches`, as `collate_fn` is."""
        self.sampler = NamedEpochs(self)
        """For trainers that call `loader.sampler.set_epoch`."""
        self._share, self._own = (1, 0), dataset
        if is_accelerate_in_use():
            allow_uneven_gathers()  # The method may be put into a variable before the first pass.

    @property
    def dataset(self) -> Dataset:
        """This rank's part. Trainers may start the process group after the loader was made."""
        group = torch.distributed
        if group.is_available() and group.is_initialized():
            share = group.get_world_size(), group.get_rank()
            if share != self._share:
                self._own, self._share = sharded(super().dataset, *share), share
        return self._own

    def _begin_pass(self) -> tuple[LoaderPass, bool]:
        return (EndedPass(), False) if self.sampler.ends_again() else super()._begin_pass()

    def new_pass(self, iterator: DatasetIterator) -> LoaderPass:
        tensors = tensor_pass(iterator, self.device)
        if is_accelerate_in_use():
            tensors = AcceleratedPass(tensors)
        if is_lightning_imported():
            tensors = self.sampler.held_back(tensors)
        return tensors

    @property
    def collate_fn(self) -> Callable[[list[Any]], Any]:
        """For Accelerate's `skip_first_batches`. Rows are collated by `batch`."""
        return self.batch_sampler.collate

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        return state if self.sampler.latest is None else state | {_TRAINER: self.sampler.latest}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.sampler.resume(state.get(_TRAINER))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"batch_sampler": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, batch_sampler=BatchNumbers(self))
