"""Uses of PyTorch's `DataLoader` that would repeat rows. PyTorch is not imported here."""

import sys

from feedline.core._internal.plan.node import Node
from feedline.core.errors import PipelineError


def refuse_dataloader_worker() -> None:
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    if get_worker_info and get_worker_info() is not None:
        raise PipelineError(
            "a dataset cannot be iterated in a DataLoader worker: each worker would give every "
            "row, and no epoch would advance. Use feedline.torch.loader(ds) in place of the "
            "DataLoader, with num_parallel_workers= on map for parallel work."
        )


def refuse_random_stages(node: Node) -> None:
    if node.traits.counters:
        raise PipelineError(
            "a DataLoader would repeat one epoch of this dataset's random stages for ever. "
            "Use feedline.torch.loader(ds) in its place."
        )


def is_iterable_dataset(kind: type) -> bool:
    """PyTorch's `IterableDataset` inherits a `__getitem__` that only raises."""
    return any(base.__name__ == "IterableDataset" for base in kind.__mro__)
