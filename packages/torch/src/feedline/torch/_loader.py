"""The loader of core, with tensors for arrays and this rank's share for all rows."""

from typing import Any

import torch
from feedline.core import Dataset, DatasetIterator, Loader
from feedline.core.extend import LoaderPass, sharded
from feedline.torch._lightning import EpochSetter, HeldBackPass
from feedline.torch._passes import tensor_pass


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

    batch_sampler = None
    """Lightning reads it of anything that has a `sampler`."""

    def __init__(self, dataset: Dataset, device: torch.device):
        super().__init__(dataset)
        self.device = device
        self._share, self._own = (1, 0), dataset
        self._streamed: HeldBackPass | None = None
        self._trainer_holds_a_batch = False

    @property
    def dataset(self) -> Dataset:
        """This rank's part. Trainers may start the process group after the loader was made."""
        group = torch.distributed
        if group.is_available() and group.is_initialized():
            share = group.get_world_size(), group.get_rank()
            if share != self._share:
                self._own, self._share = sharded(super().dataset, *share), share
        return self._own

    def new_pass(self, iterator: DatasetIterator) -> LoaderPass:
        tensors = tensor_pass(iterator, self.device)
        try:
            len(self)
        except TypeError:
            self._streamed = HeldBackPass(tensors, lambda: self._trainer_holds_a_batch)
            return self._streamed
        return tensors

    @property
    def sampler(self) -> EpochSetter:
        """For trainers that call `loader.sampler.set_epoch`."""
        return EpochSetter(self._announce_epoch)

    def _announce_epoch(self, epoch: int) -> None:
        current = self._streamed
        if current is None or current.first is None:
            self.set_epoch(epoch)
            return
        self._trainer_holds_a_batch = True
        if epoch != current.iterator.epoch:
            current.switch_to(tensor_pass(self.dataset.iterator(epoch), self.device))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_streamed": None}
