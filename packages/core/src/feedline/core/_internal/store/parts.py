"""The folder of an unfinished cache, in which processes claim parts and leave them.

    build-ID/            a store without rows, whose notes say what is being built
      member-ID          locked by each process that works on it
      START-STOP/        a store with the rows that this range gives; locked while it is written
      end-LENGTH         it appears once a process has found where the input ends

Every lock ends with its process, so what a dead one held is simply free again.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from feedline.core._internal.store.folder import Store
from feedline.core._internal.store.manifest import MANIFEST

VERSION = 1
"""A build of another version is begun again."""
_BUILD, _PART = re.compile(r"build-[0-9a-f]{16}"), re.compile(r"(\d+)-(\d+)")
_MEMBER, _END = "member-", "end-"


class Range(NamedTuple):
    start: int
    stop: int


class Parts:
    """One process's view of a build. `find`, `begin` and `join` need the cache's own lock."""

    def __init__(self, folder: Path, notes: Any):
        self.folder, self.notes = folder, notes
        self._done: set[Range] = set()
        """Those seen to be finished, which need not be looked at again."""

    @classmethod
    def find(cls, cache: Store, accept: Callable[[Any], bool]) -> "Parts | None":
        def is_usable(notes: Any) -> bool:
            return notes.get("build_version") == VERSION and accept(notes)

        for folder in _builds(cache):
            if (table := Store(folder).reusable(is_usable)) is not None:
                return cls(folder, table.notes)
        return None

    @classmethod
    def begin(cls, cache: Store, notes: Any, sources: object) -> "Parts":
        store = Store(cache.path / f"build-{os.urandom(8).hex()}", is_durable=False)
        with store.locked():
            store.write([], None, lambda: notes | {"build_version": VERSION}, sources)
        return cls(store.path, notes)

    @contextmanager
    def join(self) -> Iterator[None]:
        """Keep the folder from being removed."""
        from filelock import FileLock

        with FileLock(self.folder / f"{_MEMBER}{os.urandom(8).hex()}"):
            yield

    def members(self) -> int:
        return _members(self.folder)

    def store(self, part: Range) -> Store:
        # Checksums show what a power cut has damaged, and that part is then made again.
        return Store(self.folder / f"{part.start}-{part.stop}", is_durable=False)

    def mark_end(self, length: int) -> None:
        (self.folder / f"{_END}{length}").touch()

    def discard(self, part: Range) -> None:
        with Store(self.folder).locked():
            shutil.rmtree(self.store(part).path, ignore_errors=True)

    def finished(self) -> list[Range]:
        """Return the finished parts in their order, as of the latest `claim`."""
        return sorted(self._done)

    def claim(self, size: Callable[[int], int], held: ExitStack) -> Range | bool:
        """Lock the first free range until `held` closes. `size` tells its length from its start.

        If none is free, return whether all are finished.
        """
        with Store(self.folder).locked():
            names = os.listdir(self.folder)
            ends = [int(name.removeprefix(_END)) for name in names if name.startswith(_END)]
            taken = self._taken(names)
            start, limit = 0, min(ends, default=None)
            for part in taken:
                if part.start > start:
                    limit = part.start if limit is None else min(limit, part.start)
                    break
                start = part.stop
            if limit is not None and start >= limit:
                return all(part in self._done for part in taken if part.start < limit)
            stop = start + size(start)
            part = Range(start, stop if limit is None else min(stop, limit))
            held.enter_context(self.store(part).locked())
            return part

    def _taken(self, names: list[str]) -> list[Range]:
        """Return the parts that are finished or being written, and remove the abandoned ones."""
        parts = {Range(*map(int, match.groups())) for match in map(_PART.fullmatch, names) if match}
        self._done &= parts
        for part in parts - self._done:
            folder = self.store(part).path
            # In this order, since a writer may finish between the two questions.
            if _is_locked(folder / "lock"):
                continue
            if (folder / MANIFEST).exists():
                self._done.add(part)
            else:
                shutil.rmtree(folder)
                parts.remove(part)
        return sorted(parts)


def remove_unused_builds(cache: Store) -> None:
    """Remove those on which no process works. Call it with the cache's own lock."""
    for folder in _builds(cache):
        if not _members(folder):
            shutil.rmtree(folder, ignore_errors=True)


def remove_leftovers(cache: Store) -> None:
    """As `remove_unused_builds`, for a reader, which may neither wait nor be allowed to write."""
    with suppress(OSError):
        if _builds(cache):
            with cache.locked(blocking=False):
                remove_unused_builds(cache)


def _builds(cache: Store) -> list[Path]:
    return [cache.path / name for name in os.listdir(cache.path) if _BUILD.fullmatch(name)]


def _members(folder: Path) -> int:
    return sum(map(_is_locked, folder.glob(f"{_MEMBER}*")))


def _is_locked(path: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(path).acquire(blocking=False):
            return False
    except Timeout:
        return True
