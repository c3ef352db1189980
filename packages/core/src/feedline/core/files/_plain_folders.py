"""Listing a local folder by names alone. For many files, an `Entry` for each takes far longer."""

import os
from collections.abc import Sequence
from typing import Any

from feedline.core.files._compression import COMPRESSION_SUFFIXES
from feedline.core.files._names import is_leftover, without_leftover_files
from feedline.core.files._trees import Entry, Kind
from feedline.core.files._walking import DEEPEST, SIGNS


class PlainFiles(Sequence[Entry]):
    """The files with these paths below a local folder. No link leads to any of them."""

    def __init__(self, root: str, relatives: list[str]):
        self._root, self.relatives = root, relatives

    def __len__(self) -> int:
        return len(self.relatives)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(PlainFiles(self._root, self.relatives[index]))
        return _entry(self._root, self.relatives[index], "file")


def plain_folder(root: str, suffixes: tuple[str, ...]) -> tuple[PlainFiles, list[Entry]] | None:
    """Return the sorted files with these suffixes at any depth, and the folders.

    The result is `None` if there are no such files, or if something needs a closer look: a link,
    the number of a shard, a compressed file, or a sign of a versioned table.
    """
    if any(suffix.endswith(COMPRESSION_SUFFIXES) for suffix in suffixes):
        return None
    relatives: list[str] = []
    prefixes = [""]
    for prefix in prefixes:
        with os.scandir(os.path.join(root, prefix) or os.curdir) as found:
            entries = list(found)
        names = [each.name for each in entries if each.is_file(follow_symlinks=False)]
        if len(names) < len(entries):
            if any(each.is_symlink() for each in entries) or prefix.count("/") >= DEEPEST - 1:
                return None
            folders = [each.name for each in entries if each.is_dir()]
            if not {"metadata", *SIGNS}.isdisjoint(folders):
                return None
            prefixes += [f"{prefix}{name}/" for name in folders if not is_leftover(name, True)]
        if "-of-" in "/".join(names) or any(sign in names for sign in SIGNS):
            return None
        names = sorted(without_leftover_files(names))
        relatives += [prefix + name for name in names if name.lower().endswith(suffixes)]
    if not relatives:
        return None
    relatives.sort()
    return PlainFiles(root, relatives), [_entry(root, each[:-1], "folder") for each in prefixes[1:]]


def _entry(root: str, relative: str, kind: Kind) -> Entry:
    return Entry(os.path.join(root, relative), relative, kind, name=relative.rpartition("/")[2])
