"""Datasets by name, builders for new ones, image folders, and prepared TFDS folders."""

from feedline.catalog._builder import DatasetBuilder
from feedline.catalog._decoders import SkipDecoding
from feedline.catalog._images import read_images
from feedline.catalog._info import DatasetInfo, SplitInfo, Splits
from feedline.catalog._load import load, read_tfds
from feedline.catalog._registry import list_datasets, register
from feedline.catalog._sources import Download, Manual
from feedline.catalog.errors import DatasetNotFoundError, DownloadError

__all__ = [
    "DatasetBuilder",
    "DatasetInfo",
    "DatasetNotFoundError",
    "Download",
    "DownloadError",
    "Manual",
    "SkipDecoding",
    "SplitInfo",
    "Splits",
    "list_datasets",
    "load",
    "read_images",
    "read_tfds",
    "register",
]
