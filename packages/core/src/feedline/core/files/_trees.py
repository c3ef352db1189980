"""The few questions that listing asks of a file system, on a disk or behind a URL."""

import os
import re
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from feedline.core.files._inputs import CopiedInput, Input, LocalInput
from feedline.core.files._local import MappedFile
from feedline.core.files._urls import redacted

T = TypeVar("T")
Kind = Literal["file", "folder", "dangling link", "absent"]

_URL = re.compile(r"[a-zA-Z][\w+.-]+(://|::)")


class Entry(NamedTuple):
    """A file or folder that a listing has reached.

    Args:
        path: What its file system calls it.
        relative: Its path below the folder that was named, with "/" between the parts.
        kind: "file", "folder", "dangling link", or "absent" for one that a dataset only lists.
        is_linked: Whether a symbolic link led to it.
        name: The last part of `relative`.
    """

    path: str
    relative: str
    kind: Kind
    is_linked: bool = False
    name: str = ""

    @property
    def folders(self) -> list[str]:
        """The names of the folders between the one that was named and this entry."""
        return self.relative.split("/")[:-1]

    def child(self, name: str, path: str, kind: Kind, is_link: bool = False) -> "Entry":
        """Return an entry of this folder.

        Args:
            name: Its name within the folder.
            path: What its file system calls it.
            kind: What it is.
            is_link: Whether it is itself a symbolic link.
        """
        relative = f"{self.relative}/{name}" if self.relative else name
        return Entry(path, relative, kind, is_link or self.is_linked, name)


class Tree:
    """The local disk. It does without fsspec, which is optional and slow to import."""

    is_local = True

    def kind(self, path: str) -> Kind | None:
        """Return what is at a path, if anything. A pipe counts as a file."""
        if os.path.isdir(path or os.curdir):
            return "folder"
        if os.path.exists(path):
            return "file"
        return "dangling link" if os.path.islink(path) else None

    def children(self, folder: Entry) -> list[Entry]:
        """Return a folder's entries, without pipes, sockets and links that lead back up."""
        entries = []
        with os.scandir(folder.path or os.curdir) as found:
            for each in found:
                path, is_link = each.path if folder.path else each.name, each.is_symlink()
                kind: Kind
                if is_link and not os.path.exists(path):
                    kind = "dangling link"
                elif each.is_file():
                    kind = "file"
                elif each.is_dir() and not (is_link and _leads_up(path)):
                    kind = "folder"
                else:
                    continue
                entries.append(folder.child(each.name, path, kind, is_link))
        return entries

    def for_each(self, function: Callable[[Entry], T], folders: Iterable[Entry]) -> list[T]:
        return list(map(function, folders))

    def absolute(self, path: str) -> str:
        return os.path.abspath(path)

    def url(self, path: str) -> str:
        """Return a path as a user would write it."""
        return path or os.curdir

    def describe(self, path: str) -> str:
        """Return what messages call a path."""
        return redacted(self.url(path))

    def input(self, path: str, compression: str | None) -> Input:
        if stat.S_ISREG(os.stat(path).st_mode):
            return LocalInput(MappedFile(path), compression)
        with open(path, "rb") as pipe:
            return CopiedInput.of_file(pipe, compression)


def has_wildcard(text: str) -> bool:
    return bool(re.search(r"[*?[]", text))


def is_url(text: str) -> bool:
    return bool(_URL.match(text)) and not text.startswith("file://")


def _leads_up(link: str) -> bool:
    target = os.path.realpath(link)
    return any(os.path.realpath(above) == target for above in Path(link).absolute().parents)
