"""`Dataset`: sources, stages, workers, exact resume and caches."""

from typing import TYPE_CHECKING

from feedline.core._lazy import lazy_names
from feedline.core.errors import (
    FileChangedError,
    FormatError,
    PipelineError,
    PluginError,
    StateError,
    UserCodeError,
)

if TYPE_CHECKING:
    from feedline.core._internal.constructors import GeneratorDataset, from_arrays, from_source
    from feedline.core._internal.dataset import Dataset
    from feedline.core._internal.engine.iterator import DatasetIterator
    from feedline.core._internal.engine.loader import Loader
    from feedline.core._internal.engine.stats import Stats
    from feedline.core._internal.plan.source import Skipped, Stacking, Stream, Table
    from feedline.core._internal.readers.read import read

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

# A worker process needs a sixth of this package, and starts sooner if the rest waits for its use.
_HOMES = {
    "Dataset": "._internal.dataset",
    "DatasetIterator": "._internal.engine.iterator",
    "GeneratorDataset": "._internal.constructors",
    "Loader": "._internal.engine.loader",
    "Skipped": "._internal.plan.source",
    "Stacking": "._internal.plan.source",
    "Stats": "._internal.engine.stats",
    "Stream": "._internal.plan.source",
    "Table": "._internal.plan.source",
    "from_arrays": "._internal.constructors",
    "from_source": "._internal.constructors",
    "read": "._internal.readers.read",
}

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_names(__name__, _HOMES)
