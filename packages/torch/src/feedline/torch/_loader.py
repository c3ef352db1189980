"""The loader of core, with tensors for arrays and this rank's share for all rows."""

import torch
from feedline.core import Dataset, DatasetIterator, Loader
from feedline.core.adapters import node_of
from feedline.core.engine.loader import Deliveries
from feedline.core.stages.ranks import for_rank
from feedline.samplers import Share
from feedline.torch._cuda import copied_ahead
from feedline.torch._tensors import as_tensors


def loader(ds: Dataset, device: torch.device | str | int | None = None) -> "TorchLoader":
    """`ds.loader()` with tensors, which on the CPU share the memory of the arrays.

    Under `torch.distributed` each rank gets its share of the rows, unless `ds` has a `shard`.
    """
    if not isinstance(ds, Dataset):
        raise TypeError(f"loader takes a feedline Dataset, not {type(ds).__name__}")
    return TorchLoader(ds, torch.device("cpu" if device is None else device))


class TorchLoader(Loader):
    def __init__(self, dataset: Dataset, device: torch.device):
        super().__init__(dataset)
        self.device = device
        self._share, self._own = Share(1, 0), dataset

    @property
    def dataset(self) -> Dataset:
        """This rank's part. Trainers may start the process group after the loader was made."""
        group = torch.distributed
        if group.is_available() and group.is_initialized():
            share = Share(group.get_world_size(), group.get_rank())
            if share != self._share:
                self._own = Dataset(for_rank(node_of(super().dataset), share))
                self._share = share
        return self._own

    def _deliver(self, iterator: DatasetIterator) -> Deliveries:
        device = self.device
        if device.type == "cuda":
            return copied_ahead(iterator, device)
        place = None if device.type == "cpu" else lambda tensor: tensor.to(device)
        return ((as_tensors(element, place), iterator.cursor) for element in iterator)
