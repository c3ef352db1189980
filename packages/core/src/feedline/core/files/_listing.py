"""Which files of a folder or a pattern are data: the rules for every format and kind of URL."""

import errno
import os
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from feedline.core.errors import MissingFileError
from feedline.core.files._doubles import refuse_dangling_links, refuse_doubles
from feedline.core.files._doubts import refuse_mixed_layout, refuse_unlike_names
from feedline.core.files._hugging_face import declared_splits, is_repository
from feedline.core.files._inputs import Input
from feedline.core.files._names import Fit, fit_of, is_description, is_partition, uncompressed_name
from feedline.core.files._plain_folders import PlainFiles, plain_folder
from feedline.core.files._splits import files_of_split, refuse_several_splits, splits_of
from feedline.core.files._trees import Entry, Tree, has_wildcard, is_url
from feedline.core.files._walking import Walker, only_files, only_folders
from feedline.schema import DataError


class Listing(NamedTuple):
    """The data at one path. No file has been opened.

    Args:
        tree: The file system.
        root: The folder that was named, in which the pattern begins, or that holds the one file.
        files: The files, in order of their paths.
        folders: With `nested`, if a folder was named, all those below it, even empty ones.
    """

    tree: Tree
    root: str
    files: Sequence[Entry]
    folders: list[Entry] | None = None

    @property
    def is_local(self) -> bool:
        """Whether the paths are those of this machine's disk."""
        return self.tree.is_local

    @property
    def relatives(self) -> list[str]:
        """The path of each file below the root."""
        files = self.files
        return files.relatives if isinstance(files, PlainFiles) else [f.relative for f in files]

    def input(self, file: Entry, compression: str | None = None) -> Input:
        """Return one of the files, ready to be read.

        Args:
            file: One of `files`.
            compression: As for `find_files`.
        """
        return self.tree.input(file.path, compression)

    def describe(self, path: str) -> str:
        """Return what messages call a path: itself, or its URL without credentials.

        Args:
            path: A path of this file system.
        """
        return self.tree.describe(path)

    def subfolders(self, path: str) -> list[str]:
        """Return the sorted names of the folders in a folder, or none if it may not be listed.

        Args:
            path: A path of this file system.
        """
        entries = next(Walker(self.tree).levels([Entry(path, "", "folder")]))
        return sorted(folder.name for folder in only_folders(entries))


def list_files(
    path: str | os.PathLike[str],
    suffixes: Sequence[str],
    storage_options: Mapping[str, Any] | None = None,
    *,
    split: str | None = None,
    nested: bool = False,
) -> Listing:
    """List the data at one path by the rules of `find_files`, without opening any of it.

    Args:
        path: A file, folder or pattern, local or as a URL.
        suffixes: Those of the format, in lower case, such as `[".csv", ".tsv"]`.
        storage_options: Passed to fsspec for a URL.
        split: The name of the one split to list.
        nested: For formats whose folders are labels, as those of images are: the files with one
            of the suffixes at every depth, whatever splits they may be in.

    Raises:
        MissingFileError: There is no such file, or a link among them leads nowhere.
        DataError: Rows would be doubled or left out, or the folder is a versioned table.

    Example:
        >>> from pathlib import Path
        >>> from feedline.core.files import list_files
        >>> Path("t").mkdir()
        >>> for name in ("train.csv", "test.csv", "README"):
        ...     Path("t", name).touch()
        >>> [file.relative for file in list_files("t", [".csv"], split="test").files]
        ['test.csv']
    """
    tree, inner = open_tree(os.fsdecode(path), storage_options)
    return Lister(tree, suffixes, split, nested).at(inner)


def open_tree(text: str, storage_options: Mapping[str, Any] | None) -> tuple[Tree, str]:
    """Return the file system of a path or URL, and the path within it."""
    if not is_url(text):
        return Tree(), os.path.expanduser(text.removeprefix("file://"))
    # Only here is all that HTTP and object stores need imported.
    from feedline.core.files._remote_tree import open_remote_tree

    return open_remote_tree(text, storage_options or {})


class Lister:
    def __init__(self, tree: Tree, suffixes: Sequence[str], split: str | None, nested: bool):
        self._tree, self._walker = tree, Walker(tree)
        self._suffixes, self._split, self._nested = tuple(suffixes), split, nested

    def at(self, path: str) -> Listing:
        tree, kind = self._tree, self._tree.kind(path)
        folders = None
        if kind == "folder":
            root = Entry(path, "", "folder")
            if not self._nested and (files := self._declared_in(root)):
                return Listing(tree, path, files)
            if self._nested and tree.is_local and (plain := plain_folder(path, self._suffixes)):
                self._walker.refuse_versioned_tables_above(root)
                return Listing(tree, path, *plain)
            files = self._in_folder(root)
            folders = self._walker.folders_below_root() if self._nested else None
        elif kind is not None:
            parent, name = os.path.split(path)
            files = self._of_split([Entry(path, name, kind, name=name)], None, path)
            refuse_dangling_links(tree, files)
            return Listing(tree, parent, files)
        elif has_wildcard(path):
            root, parts = self._walker.split_pattern(path)
            files = self._matching(root, parts, path)
        else:
            raise missing(tree, path, "No such file")
        files.sort(key=attrgetter("relative"))
        self._walker.refuse_versioned_tables(root, files)
        refuse_dangling_links(tree, files)
        refuse_doubles(tree, root, files)
        if kind == "folder" and self._split is None and not self._nested:
            refuse_several_splits(
                splits_of(files, self._is_dataset_dict(root)), tree.describe(path)
            )
        if kind == "folder" and not self._nested:
            refuse_mixed_layout(tree, root, files)
        return Listing(tree, root.path, files, folders)

    def _declared_in(self, root: Entry) -> list[Entry]:
        """Return the files that a folder of Hugging Face's names, if they are of this format."""
        if (declared := declared_splits(self._walker, root, self._split)) is None:
            return []
        place, (splits, split) = self._tree.describe(root.path), declared
        if not any(self._fitting(files, Fit.SURE, Fit.JSON) for files in splits.values()):
            return []
        if split is None:
            refuse_several_splits(splits, place)
        named = files_of_split(splits, split or next(iter(splits)), place, [])
        for file in named:
            if file.kind == "absent":
                raise missing(self._tree, file.path, "The dataset lists this file, but lacks it")
        if not (files := self._fitting(named, Fit.SURE, Fit.JSON)):
            raise missing(self._tree, root.path, f"No {self._suffixes[0]} file in this split")
        files.sort(key=attrgetter("relative"))
        refuse_dangling_links(self._tree, files)
        refuse_doubles(self._tree, root, files)
        return files

    def _in_folder(self, root: Entry) -> list[Entry]:
        top = self._walker.children(root)
        if self._nested or self._split is not None or not self._fitting(top, Fit.SURE):
            entries = self._walker.below([root])
        else:  # One file of data below is enough to refuse the folder.
            entries = top + self._first_data_in(only_folders(top))
        if not (files := self._data_among(root, entries, self._split is not None)):
            self._walker.refuse_versioned_tables(root, entries)
            kinds = " or ".join(self._suffixes[:5])
            problem = f"No {kinds} file in this folder; name the files with a pattern"
            raise missing(self._tree, root.path, problem)
        return files

    def _matching(self, root: Entry, parts: list[str], pattern: str) -> list[Entry]:
        matches = self._walker.match(root, parts)
        files = [file for file in only_files(matches) if self._is_matched_data(file, parts[-1])]
        if files and not self._nested:
            rest = set(only_files(matches)).difference(files)
            doubtful = [file for file in rest if self._fit(file) is Fit.UNREAD]
            refuse_unlike_names(self._tree, root, files, doubtful)
        folders = [] if "**" in parts[-2:] and parts[-1] in ("*", "**") else only_folders(matches)
        # A matched folder may be a table, as Spark's `a.parquet/` is. Beside files it may be none.
        others = [folder for folder in folders if files and not is_partition(folder.name)]
        if passed_over := set(self._first_data_in(others)).difference(files):
            raise DataError(
                f"{self._tree.describe(pattern)} matches files, and also the folder that holds "
                f"{min(passed_over).relative}. Narrow the pattern, or reach all files with '**'."
            )
        folders = [folder for folder in folders if not files or is_partition(folder.name)]
        inside = self._data_among(root, self._walker.below(folders), False)
        if not (files := list(dict.fromkeys(files + inside))):
            raise missing(self._tree, pattern, "No file matches")
        return self._of_split(files, root, pattern)

    def _is_matched_data(self, file: Entry, part: str) -> bool:
        """A pattern may match a file of any suffix, but a bare `*` does not ask for a README."""
        if self._nested:
            return file.name.lower().endswith(self._suffixes) or _may_stand_for_data(file)
        return bool(part.strip("*")) or not is_description(file.name)

    def _data_among(self, root: Entry, entries: list[Entry], by_split: bool) -> list[Entry]:
        """Return the files whose names fit best, and the links that may stand for more."""
        files = only_files(entries)
        lost = list(filter(_may_stand_for_data, files))
        if self._nested:
            return [file for file in files if file.name.lower().endswith(self._suffixes)] + lost
        fits = {file: fit for file in files if (fit := self._fit(file)) is not None}
        if by_split and fits:
            fits = {file: fits[file] for file in self._of_split(list(fits), root, root.path)}
        if (best := min(fits.values(), default=Fit.UNREAD)) is Fit.UNREAD:
            return lost
        data = [file for file, fit in fits.items() if fit is best]
        if others := [file for file, fit in fits.items() if fit is not best]:
            self._walker.refuse_versioned_tables(root, data)
            refuse_unlike_names(self._tree, root, data, others)
        return list(dict.fromkeys(data + lost))

    def _fit(self, file: Entry) -> Fit | None:
        # Rows may have the name of a description, as those of `state.json` beside `city.json` do.
        name = uncompressed_name(file.name).lower()
        if name.endswith(".json") and ".json" in self._suffixes and is_description(name):
            return Fit.UNREAD
        return fit_of(file.name, self._suffixes)

    def _first_data_in(self, folders: list[Entry]) -> list[Entry]:
        """Return the files that are named like data, at the first depth that has any."""
        for level in self._walker.levels(folders):
            if files := self._fitting(level, Fit.SURE, Fit.JSON):
                return files
        return []

    def _fitting(self, entries: list[Entry], *fits: Fit) -> list[Entry]:
        return [file for file in only_files(entries) if fit_of(file.name, self._suffixes) in fits]

    def _of_split(self, files: list[Entry], root: Entry | None, path: str) -> list[Entry]:
        if self._split is None:
            return files
        splits = splits_of(files, root is not None and self._is_dataset_dict(root))
        if not splits and root is not None and is_repository(self._walker, root):
            splits = {"train": files}
        return files_of_split(splits, self._split, self._tree.describe(path), files)

    def _is_dataset_dict(self, root: Entry) -> bool:
        return any(entry.name == "dataset_dict.json" for entry in self._walker.everything_in(root))


def _may_stand_for_data(file: Entry) -> bool:
    """Whether this is a link that leads nowhere, and that may have led to a folder or a part."""
    if file.kind != "dangling link":
        return False
    return is_partition(file.name) or fit_of(file.name, ()) is not None


def missing(tree: Tree, path: str, problem: str) -> MissingFileError:
    if tree.is_local and not os.path.isabs(path):
        problem += f" (the current folder is {os.getcwd()})"
    return MissingFileError(errno.ENOENT, problem, tree.describe(path)[:500])
