"""Which files of a folder or a pattern are data: the rules for every format and kind of URL."""

import errno
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from feedline.core.errors import MissingFileError
from feedline.core.files._doubles import refuse_dangling_links, refuse_doubles
from feedline.core.files._inputs import Input
from feedline.core.files._names import Fit, fit_of, is_description, is_partition, is_set_aside
from feedline.core.files._splits import files_of_split, refuse_several_splits
from feedline.core.files._trees import Entry, Tree, has_wildcard, open_tree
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
    files: list[Entry]
    folders: list[Entry] | None = None

    @property
    def is_local(self) -> bool:
        """Whether the paths are those of this machine's disk."""
        return self.tree.is_local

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
        entries = next(Walker(self.tree).sample([Entry(path, "", "folder")]))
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


class Lister:
    def __init__(self, tree: Tree, suffixes: Sequence[str], split: str | None, nested: bool):
        self._tree, self._walker = tree, Walker(tree)
        self._suffixes, self._split, self._nested = tuple(suffixes), split, nested

    def at(self, path: str) -> Listing:
        tree, kind = self._tree, self._tree.kind(path)
        folders = None
        if kind == "folder":
            root = Entry(path, "", "folder")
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
        files.sort(key=lambda file: file.relative)
        self._walker.refuse_versioned_tables(root, files)
        refuse_dangling_links(tree, files)
        refuse_doubles(tree, root, files)
        if kind == "folder" and self._split is None and not self._nested:
            refuse_several_splits(files, self._is_dataset_dict(root), tree.describe(path))
        return Listing(tree, root.path, files, folders)

    def _in_folder(self, root: Entry) -> list[Entry]:
        top = self._walker.children(root)
        # With data at the top, the folders below are only looked into, since they may be huge.
        is_flat = not self._nested and self._split is None and self._has_sure_file(top)
        entries = top if is_flat else self._walker.below([root])
        if not (files := self._data_among(entries)):
            self._walker.refuse_versioned_tables(root, entries)
            kinds = " or ".join(self._suffixes[:5])
            problem = f"No {kinds} file in this folder; name the files with a pattern"
            raise missing(self._tree, root.path, problem)
        if self._nested:
            return files
        files = self._of_split(files, root, root.path)
        refuse_dangling_links(self._tree, files)
        if not (at_top := [file for file in files if not file.folders]):
            return files
        if is_flat:
            samples = self._walker.sample(only_folders(top))
            files += next(filter(None, map(self._sure_files, samples)), [])
        self._report_deeper(root, at_top[0], [file for file in files if file.folders])
        return at_top

    def _report_deeper(self, root: Entry, at_top: Entry, deeper: list[Entry]) -> None:
        if not deeper:
            return
        self._walker.refuse_versioned_tables(root, [])
        everything = f"{self._tree.describe(root.path).rstrip('/')}/**/*{_suffix(deeper[0])}"
        for file in deeper:
            if any(map(is_partition, file.folders)):
                raise DataError(
                    f"{self._tree.describe(at_top.path)} lies beside partitions, such as "
                    f"{file.relative}. Move it, or read it with them as {everything!r}."
                )
        self._warn(deeper, f"the folder has data of its own. To read all, pass {everything!r}")

    def _matching(self, root: Entry, parts: list[str], pattern: str) -> list[Entry]:
        matches = self._walker.match(root, parts)
        files = [file for file in only_files(matches) if self._is_matched_data(file, parts[-1])]
        folders = [] if "**" in parts[-2:] and parts[-1] in ("*", "**") else only_folders(matches)
        if files:
            others = [folder for folder in folders if not is_partition(folder.name)]
            folders = [folder for folder in folders if is_partition(folder.name)]
            for level in self._walker.sample(others) if others else ():
                if passed_over := list(set(self._sure_files(level)).difference(files)):
                    self._warn(passed_over, "the pattern matches files too. Add /** to read all")
                    break
        files = self._without_set_aside(files, parts)
        files = list(dict.fromkeys(files + self._data_among(self._walker.below(folders))))
        if not files:
            raise missing(self._tree, pattern, "No file matches")
        return self._of_split(files, root, pattern)

    def _is_matched_data(self, file: Entry, part: str) -> bool:
        """A pattern may match a file of any suffix, but a bare `*` does not ask for a README."""
        if self._nested:
            return bool(self._data_among([file]))
        return bool(part.strip("*")) or not is_description(file.name)

    def _data_among(self, entries: list[Entry]) -> list[Entry]:
        """Return the files whose names fit best, and the links that may stand for more."""
        files = only_files(entries)
        lost = [
            file
            for file in files
            if file.kind == "dangling link"
            and (is_partition(file.name) or fit_of(file.name, ()) is not None)
        ]
        if self._nested:
            return [file for file in files if file.name.lower().endswith(self._suffixes)] + lost
        by_fit: dict[Fit, list[Entry]] = {}
        for file in files:
            if (fit := fit_of(file.name, self._suffixes)) is not None:
                by_fit.setdefault(fit, []).append(file)
        if not by_fit:
            return lost
        best, *others = (by_fit[fit] for fit in sorted(by_fit))
        if unsure := [file for group in others for file in group if file.kind == "file"]:
            self._warn(unsure, "its name is not like the others'. A pattern or a list may name it")
        return list(dict.fromkeys(self._without_set_aside(best, []) + lost))

    def _without_set_aside(self, files: list[Entry], parts: list[str]) -> list[Entry]:
        """Leave out folders such as `_old`, unless a pattern spells them or they hold all."""
        if self._nested or any(part.startswith("_") for part in parts[:-1]):
            return files
        aside = {file for file in files if any(map(is_set_aside, file.folders))}
        if not aside or len(aside) == len(files):
            return files
        self._warn(list(aside), "its folder's name begins with '_'. Name that folder to read it")
        return [file for file in files if file not in aside]

    def _has_sure_file(self, entries: list[Entry]) -> bool:
        return any(fit_of(file.name, self._suffixes) is Fit.SURE for file in only_files(entries))

    def _sure_files(self, entries: list[Entry]) -> list[Entry]:
        return [
            file
            for file in only_files(entries)
            if fit_of(file.name, self._suffixes) is Fit.SURE
            and not any(map(is_set_aside, file.folders))
        ]

    def _of_split(self, files: list[Entry], root: Entry | None, path: str) -> list[Entry]:
        if self._split is None:
            return files
        by_folder = root is not None and self._is_dataset_dict(root)
        return files_of_split(files, self._split, by_folder, self._tree.describe(path))

    def _is_dataset_dict(self, root: Entry) -> bool:
        return any(entry.name == "dataset_dict.json" for entry in self._walker.everything_in(root))

    def _warn(self, files: list[Entry], reason: str) -> None:
        first = self._tree.describe(min(file.path for file in files))
        more = ", with others like it" if len(files) > 1 else ""
        warnings.warn(f"{first} is left out{more}: {reason}.", stacklevel=2)


def missing(tree: Tree, path: str, problem: str) -> MissingFileError:
    if tree.is_local and not os.path.isabs(path):
        problem += f" (the current folder is {os.getcwd()})"
    return MissingFileError(errno.ENOENT, problem, tree.describe(path)[:500])


def _suffix(file: Entry) -> str:
    return os.path.splitext(file.name)[1]
