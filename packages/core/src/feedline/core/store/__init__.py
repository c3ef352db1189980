"""The format of caches: memory-mapped `.npy` columns and a versioned manifest."""

from feedline.core.store._folder import Store, hold
from feedline.core.store._table import StoredTable

__all__ = ["Store", "StoredTable", "hold"]
