"""Caches: their format of memory-mapped `.npy` columns, and what makes one stale."""
