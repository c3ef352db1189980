"""The entry points of installed packages.

`importlib.metadata` takes longer to import and to list them than a Parquet row group takes to
read. So it is asked only where packages may lie elsewhere than in folders of `sys.path`.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from importlib.machinery import PathFinder
from typing import NamedTuple

Stamps = tuple[tuple[str, int], ...]
"""Some paths, each with a time that changes whenever its contents may have."""


class Distribution(NamedTuple):
    """An installed package."""

    read_text: Callable[[str], str | None]
    """From the name of a file of its metadata to the contents, or `None` if there is none."""

    @property
    def name(self) -> str:
        return self._field("Name")

    @property
    def version(self) -> str:
        return self._field("Version")

    def _field(self, name: str) -> str:
        text = self.read_text("METADATA") or self.read_text("PKG-INFO") or ""
        return f"\n{text}".partition(f"\n{name}:")[2].partition("\n")[0].strip() or "unknown"

    def entry_points(self, group: str) -> list[tuple[str, str]]:
        """Return the name and the target of each entry point in a group."""
        section = (self.read_text("entry_points.txt") or "").partition(f"[{group}]")[2]
        entries = []
        for line in map(str.strip, section.splitlines()):
            if line.startswith("["):
                break
            if line and not line.startswith("#"):
                name, equals, target = line.partition("=")
                if not equals:
                    raise ValueError(f"the line {line!r} is not 'name = module:attribute'")
                entries.append((name.strip(), target.strip()))
        return entries


def installed_stamps() -> Stamps:
    """Return the metadata folders and archives on `sys.path`. Installing a package changes them."""
    return _stamps_on(tuple([(entry, _time_of(entry)) for entry in sys.path]))


@lru_cache(maxsize=1)
def _stamps_on(path: Stamps) -> Stamps:
    return tuple(stamp for entry, time in path for stamp in _stamps_in(entry, time))


@lru_cache(maxsize=256)
def _stamps_in(entry: str, time: int) -> Stamps:
    """The time is in the key, so a folder is listed again only once it has changed."""
    if _is_archive(entry):
        return ((entry, time),)
    folder = entry or os.curdir
    try:
        names = os.listdir(folder)
    except OSError:
        return ()
    metadata = (name for name in names if name.lower().endswith((".dist-info", ".egg-info")))
    return tuple((f"{folder}/{name}", time) for name in metadata)


def _is_archive(entry: str) -> bool:
    """An egg counts as one even when it is unpacked."""
    return os.path.isfile(entry) or str(entry).endswith(".egg")


def _time_of(path: str) -> int:
    try:
        return os.stat(path or os.curdir).st_mtime_ns
    except OSError:
        return 0


def distributions(stamps: Stamps) -> Iterator[Distribution]:
    """Yield the installed packages, in the order of `sys.path`."""
    finders = (each for each in sys.meta_path if hasattr(each, "find_distributions"))
    if any(map(_is_archive, sys.path)) or any(finder is not PathFinder for finder in finders):
        from importlib import metadata

        yield from (Distribution(each.read_text) for each in metadata.distributions())
    else:
        yield from (Distribution(partial(_read_text, folder, time)) for folder, time in stamps)


@lru_cache(maxsize=4096)
def _read_text(folder: str, time: int, name: str) -> str | None:
    """The time is in the key, so a change of one folder leaves the others' files unread."""
    if not os.access(path := f"{folder}/{name}", os.R_OK):  # Most packages have no entry points.
        return None
    with open(path, "rb", buffering=0) as file:
        return file.read().decode()
