"""A dataset's batches as PyTorch tensors, on a device and sharded by rank."""

from feedline.torch._loader import TorchLoader, loader

__all__ = ["TorchLoader", "loader"]
