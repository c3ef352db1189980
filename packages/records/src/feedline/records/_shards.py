"""From the names that people give their shards to the files."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from feedline.core.files import FoundFiles, Paths, choose_files, find_files, listed, redacted
from feedline.schema import DataError

_MOST_NAMES = 1_000_000
_MOST_LOOKUPS = 4
# The URL of a store that lists its folders, with braces in the file's name alone.
_LISTABLE = re.compile(r"(?!https?:|file:)\w+://[^{*?[:]*/[^/*?[]*", re.IGNORECASE)
_BRACES = re.compile(r"\{(\d{1,18}\.\.\d{1,18}|[^{}]*,[^{}]*)\}")


def find_shards(
    paths: Paths,
    suffixes: Sequence[str],
    compression: str | None,
    storage_options: Mapping[str, Any] | None,
) -> FoundFiles:
    """As `find_files`, with braces expanded as a shell does: `a-{08..10}.tar`, `{a,b}.tar`."""
    shards: list[Any] = []
    for path in listed(paths):
        names = _expanded(path)
        is_listed = len(names) > _MOST_LOOKUPS and _LISTABLE.fullmatch(os.fspath(path))
        known = _listed(os.fspath(path), suffixes, storage_options) if is_listed else {}
        shards += (known.get(name.rpartition("/")[2], name) for name in names) if known else names
    return find_files(shards, suffixes, compression, storage_options)


def _listed(
    url: str, suffixes: Sequence[str], storage_options: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Return the files that the braces may stand for by name, which spares requests for each."""
    try:
        files: list[Any] = choose_files(_BRACES.sub("*", url), suffixes, storage_options)
    except (DataError, OSError):  # A store may allow reading and forbid listing.
        return {}
    return {file.rpartition("/")[2]: file for file in files if not file.folders}


def _expanded(path: Any) -> list[Any]:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or os.path.lexists(os.path.expanduser(text)):
        return [path]
    if text.startswith("pipe:"):
        raise DataError(
            "a path that begins with 'pipe:' is a shell command, and none is ever run. Pass the "
            "URL itself, such as 's3://bucket/a-{000..099}.tar'."
        )
    parts = _BRACES.split(text)
    if len(parts) == 1:
        return [path]
    choices, room = [], _MOST_NAMES
    for place, part in enumerate(parts):
        choices.append(list(itertools.islice(_choices(part), room + 1)) if place % 2 else [part])
        if not (room := room // len(choices[-1])):
            raise DataError(
                f"{redacted(text)} names more than {_MOST_NAMES:,} files, which is the limit"
            )
    return list(map("".join, itertools.product(*choices)))


def _choices(inside: str) -> Iterable[str]:
    if "," in inside:
        return inside.split(",")
    ends = inside.split("..")
    first, last = map(int, ends)
    is_padded = any(len(end) > 1 and end.startswith("0") for end in ends)
    width, step = max(map(len, ends)) if is_padded else 0, 1 if first <= last else -1
    return (str(number).zfill(width) for number in range(first, last + step, step))
