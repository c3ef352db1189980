"""The errors of a running pipeline."""

from feedline.schema import DataError, FeedlineError


class PipelineError(FeedlineError, ValueError):
    """The stages cannot keep feedline's promises in this order. The message names one that can."""


class UserCodeError(FeedlineError, RuntimeError):
    """A user's function or source raised, or returned what it should not, or its worker died."""


class StateError(FeedlineError, ValueError):
    """A saved state does not belong to this pipeline and data."""


class MissingFileError(FileNotFoundError, DataError):
    """No file has the given name, or matches the given pattern."""


class FileChangedError(DataError, OSError):
    """A file is no longer what it was when it was opened."""


class PluginError(FeedlineError, ImportError):
    """An installed plugin cannot be loaded, or returned what it should not."""


class FormatError(FeedlineError, ValueError):
    """No installed plugin fits a path, or several do."""
