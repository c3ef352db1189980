"""Keeping what is made from files as private as they are."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path


def allowed_mode(sources: Iterable[str | None], target: str | os.PathLike[str]) -> int:
    """Return the permission bits that `target` may keep, to be no more readable than its sources.

    Args:
        sources: The paths of the files that it is made from. `None` stands for one whose readers
            are unknown, such as a URL, and leaves only the owner's bits.
        target: A file or folder that exists already, and so has its group.
    """
    place = Path(target).resolve()
    group, mode = place.stat().st_gid, 0o777
    # Whoever cannot enter a folder that holds both cannot read the target either.
    known = set(place.parents)
    for source in set(sources):
        if source is None:
            return 0o700
        file = Path(source).resolve()
        mode &= _admitted(file, group, stat.S_IROTH)
        for folder in set(file.parents) - known:
            mode &= _admitted(folder, group, stat.S_IXOTH)
            known.add(folder)
    return mode


def _admitted(path: Path, group: int, right: int) -> int:
    """Return the bits of the classes of users that all have `right` on `path`."""
    try:
        status = path.stat()
    except OSError:
        return 0o700
    has_group, has_others = status.st_mode & right << 3, status.st_mode & right
    if has_group and has_others:
        return 0o777
    if has_group and status.st_gid == group:
        return 0o770
    return 0o700
