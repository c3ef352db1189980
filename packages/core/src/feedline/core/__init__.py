"""`Dataset`: sources, stages, workers, exact resume and caches."""

from feedline.core._internal.constructors import GeneratorDataset, from_arrays, from_source
from feedline.core._internal.dataset import Dataset
from feedline.core._internal.engine.iterator import DatasetIterator
from feedline.core._internal.engine.loader import Loader
from feedline.core._internal.engine.stats import Stats
from feedline.core._internal.plan.source import Skipped, Stacking, Stream, Table
from feedline.core._internal.readers.read import read
from feedline.core.errors import (
    FileChangedError,
    FormatError,
    PipelineError,
    PluginError,
    StateError,
    UserCodeError,
)

__all__ = [
    "Dataset",
    "DatasetIterator",
    "FileChangedError",
    "FormatError",
    "GeneratorDataset",
    "Loader",
    "PipelineError",
    "PluginError",
    "Skipped",
    "Stacking",
    "StateError",
    "Stats",
    "Stream",
    "Table",
    "UserCodeError",
    "from_arrays",
    "from_source",
    "read",
]
