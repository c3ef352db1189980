"""`Dataset`: sources, stages, workers, exact resume and caches."""

from feedline.core._constructors import GeneratorDataset, from_arrays, from_source
from feedline.core._dataset import Dataset
from feedline.core._read import read
from feedline.core.engine.iterator import DatasetIterator
from feedline.core.engine.loader import Loader
from feedline.core.engine.stats import Stats
from feedline.core.errors import (
    FileChangedError,
    FormatError,
    PipelineError,
    PluginError,
    StateError,
    UserCodeError,
)
from feedline.core.sources.protocols import Skipped, Stacking, Stream, Table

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
