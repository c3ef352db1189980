"""Folders that TensorFlow Datasets prepared."""

from feedline.catalog.tfds._folder import TfdsFolder

__all__ = ["TfdsFolder"]
