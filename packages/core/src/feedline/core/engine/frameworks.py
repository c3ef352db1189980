"""Habits of training frameworks that would repeat or lose rows. None of them is imported here."""

import sys

from feedline.core.errors import PipelineError


def refuse_dataloader_worker() -> None:
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    if get_worker_info and get_worker_info() is not None:
        raise PipelineError(
            "a dataset cannot be iterated in a DataLoader worker: each worker would give every "
            "row, and no epoch would advance. Use feedline.torch.loader(ds) in place of the "
            "DataLoader, with num_parallel_workers= on map for parallel work."
        )


def lightning_is_loaded() -> bool:
    return "lightning.pytorch" in sys.modules or "pytorch_lightning" in sys.modules
