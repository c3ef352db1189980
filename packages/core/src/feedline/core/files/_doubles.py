"""Refusing a listing that would give the same rows twice, or lack some."""

import errno
import os

from feedline.core.errors import MissingFileError
from feedline.core.files._compression import COMPRESSION_SUFFIXES
from feedline.core.files._names import SHARD_NUMBER, uncompressed_name
from feedline.core.files._trees import Entry, Tree
from feedline.schema import DataError

_ADVICE = "Remove one, or name the files with a list or a narrower pattern."


def refuse_dangling_links(tree: Tree, entries: list[Entry]) -> None:
    for entry in entries:
        if entry.kind == "dangling link":
            problem = "This link leads nowhere; fetch what it stands for, or remove it"
            raise MissingFileError(errno.ENOENT, problem, tree.describe(entry.path))


def refuse_doubles(tree: Tree, root: Entry, files: list[Entry]) -> None:
    for first, second, what in (
        *_compressed_twins(files),
        *_shards_of_two_runs(files),
        *_links_to_listed_files(root, files),
    ):
        names = f"{tree.describe(first.path)} and {tree.describe(second.path)}"
        raise DataError(f"{names} {what}, so rows would be read twice. {_ADVICE}")


Double = tuple[Entry, Entry, str]


def _compressed_twins(files: list[Entry]) -> list[Double]:
    if not any(file.name.lower().endswith(COMPRESSION_SUFFIXES) for file in files):
        return []
    seen: dict[str, Entry] = {}
    for file in files:
        if (first := seen.setdefault(uncompressed_name(file.relative), file)) is not file:
            return [(first, file, "look like one file in two forms")]
    return []


def _shards_of_two_runs(files: list[Entry]) -> list[Double]:
    """A writer that makes 2 shards where there were 3 replaces none of the old names."""
    counts: dict[str, tuple[int, Entry]] = {}
    shards: dict[tuple[str, int], Entry] = {}
    for file in files:
        if "-of-" in file.name and (number := SHARD_NUMBER.search(file.name)):
            series = SHARD_NUMBER.sub("", file.relative)
            count, first = counts.setdefault(series, (int(number["count"]), file))
            if count == int(number["count"]):
                first = shards.setdefault((series, int(number["index"])), file)
            if first is not file:
                return [(first, file, "are shards of two runs of one writer")]
    return []


def _links_to_listed_files(root: Entry, files: list[Entry]) -> list[Double]:
    """Two links may share a file elsewhere, as they do in stores that keep equal files once."""
    if not (linked := [file for file in files if file.is_linked]):
        return []
    top = os.path.realpath(root.path)
    direct = {os.path.join(top, file.relative): file for file in files if not file.is_linked}
    for file in linked if direct else ():
        if first := direct.get(os.path.realpath(file.path)):
            return [(first, file, "are one file, through a link")]
    return []
