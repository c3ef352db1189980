"""From what users write for "these files" to a list of inputs."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from operator import not_
from typing import IO, Any, TypeAlias

from feedline.core.files._inputs import CopiedInput, Input
from feedline.core.files._listing import Listing, list_files
from feedline.core.files._trees import Entry
from feedline.schema import DataError

OnePath: TypeAlias = str | os.PathLike[str] | IO[Any]
Paths: TypeAlias = OnePath | Iterable[OnePath]

MOST_FILES = 1_000_000


class Folders(list[str]):
    """The names of the folders that a file lies in, outermost first."""

    left_out: Sequence[Sequence[str]] = ()
    """Those of the files that a filter passed over, which count towards the partitions' types."""


class FoundFiles(list[Input]):
    """The inputs that `find_files` found, as a list that also knows their folders."""

    def __init__(self) -> None:
        self.folders: list[list[str]] = []
        """For each input, the folders between it and the folder or pattern that was named."""


class ListedPath(str):
    """The path of a listed file. To `find_files` it keeps its file system and its partitions."""

    listing: Listing
    folders: list[str]

    @classmethod
    def of(cls, listing: Listing, file: Entry) -> "ListedPath":
        path = cls(listing.tree.url(file.path))
        path.listing = Listing(listing.tree, listing.root, [file])
        path.folders = file.folders
        return path


def find_files(
    paths: Paths,
    suffixes: Sequence[str],
    compression: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> FoundFiles:
    """Return the inputs that paths, patterns, folders, URLs and open files stand for.

    They come in the order given, and those of a folder or a pattern in order of their paths. The
    manual's page on files and URLs has the rules.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        suffixes: Those that mark a folder's files as data, compressed or not, in lower case.
        compression: A codec's name or "none". By default each file's first bytes tell.
        storage_options: Passed to fsspec for URLs.

    Raises:
        MissingFileError: There is no such file, or a link among them leads nowhere.
        DataError: Rows would be doubled or left out, a folder has several splits or is a versioned
            table, or there are more than 1,000,000 files.

    Example:
        >>> from pathlib import Path
        >>> from feedline.core.files import find_files
        >>> Path("t").mkdir()
        >>> for name in ("b.csv", "a.csv", "_SUCCESS"):
        ...     Path("t", name).touch()
        >>> [source.name for source in find_files("t", [".csv"])]
        ['t/a.csv', 't/b.csv']
    """
    found = FoundFiles()
    for path in listed(paths):
        if hasattr(path, "read"):
            found.append(CopiedInput.of_file(path, compression))
            found.folders.append([])
            continue
        if isinstance(path, ListedPath):
            listing = path.listing
        else:
            listing = list_files(path, suffixes, storage_options)
        if len(found) + len(listing.files) > MOST_FILES:
            raise DataError(
                f"{listing.describe(listing.root)}: one call reads at most {MOST_FILES:,} "
                "files. Merge them into fewer, or read some of them with a pattern."
            )
        found += (listing.input(file, compression) for file in listing.files)
        if isinstance(path, ListedPath):
            found.folders.append(path.folders)
        else:
            found.folders += (file.folders for file in listing.files)
    return found


def choose_files(
    paths: Paths,
    suffixes: Sequence[str],
    storage_options: Mapping[str, Any] | None = None,
    *,
    split: str | None = None,
    keep: Callable[[list[list[str]]], Iterable[object]] | None = None,
) -> list[OnePath]:
    """Return some of the files at `paths`, for `find_files`, without opening any.

    Args:
        paths: As for `find_files`.
        suffixes: As for `find_files`.
        storage_options: As for `find_files`.
        split: The name of the one split to choose.
        keep: It gets the names of the folders of each file, and tells for each whether to keep it.
    """
    files: list[Any] = []
    for path in listed(paths):
        if hasattr(path, "read") and split is not None:
            raise TypeError("split= chooses among the files of a folder, so it needs a path")
        if hasattr(path, "read") or isinstance(path, ListedPath):
            files.append(path)
        else:
            listing = list_files(path, suffixes, storage_options, split=split)
            files += (ListedPath.of(listing, file) for file in listing.files)
    if keep is None:
        return files
    folders = [file.folders if isinstance(file, ListedPath) else [] for file in files]
    verdicts = list(keep(folders))
    kept = list(compress(files, verdicts))
    for file in [file for file in kept if isinstance(file, ListedPath)][:1]:
        file.folders = Folders(file.folders)
        file.folders.left_out = list(compress(folders, map(not_, verdicts)))
    return kept


def listed(paths: Paths) -> list[Any]:
    """Return one path or open file, or several, as a list.

    Args:
        paths: What a reader was given.

    Raises:
        ValueError: There is none.
    """
    single = isinstance(paths, str | bytes | os.PathLike) or hasattr(paths, "read")
    given: list[Any] = [paths] if single else list(paths)  # type: ignore[arg-type]
    if not given:
        raise ValueError("the list of files is empty")
    return given
