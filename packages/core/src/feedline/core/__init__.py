"""`Dataset`: sources, stages, workers, exact resume and caches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
_MODULES = {
    "Dataset": "dataset",
    "DatasetIterator": "engine.iterator",
    "GeneratorDataset": "constructors",
    "Loader": "engine.loader",
    "Skipped": "plan.source",
    "Stacking": "plan.source",
    "Stats": "engine.stats",
    "Stream": "plan.source",
    "Table": "plan.source",
    "from_arrays": "constructors",
    "from_source": "constructors",
    "read": "readers.read",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}._internal.{_MODULES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
