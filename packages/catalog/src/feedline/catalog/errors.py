"""The errors of finding, fetching and reading datasets."""

from collections.abc import Iterable

from feedline.core.errors import MissingFileError
from feedline.schema import DataError


class DatasetNotFoundError(MissingFileError):
    """There is no such dataset, config or version, or its files are not where they should be."""


class DownloadError(DataError, OSError):
    """A source could not be fetched, or is not the file that its builder expects."""


class SplitError(DataError, KeyError):
    """A split string is malformed, or asks for rows that the dataset does not have."""

    __str__ = DataError.__str__  # KeyError would print the message's repr


class ShardError(DataError):
    """A whole file is damaged. The message names it."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence with the names that are near `name`, or nothing."""
    from difflib import get_close_matches

    names = list(known)
    near = get_close_matches(name.lower(), names) or [n for n in names if name.lower() in n][:3]
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
