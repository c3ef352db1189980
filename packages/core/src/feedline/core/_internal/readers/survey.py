"""Facts that take a read of each file, such as its number of rows, found once for all ranks."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.core._internal.engine.threads import map_in_order
from feedline.core._internal.plan.fingerprint import digest_of_json
from feedline.core._internal.sources.chunked import FactKeeper
from feedline.core._progress import progress_bar
from feedline.core.files import Input, index_path
from feedline.schema import Block

if TYPE_CHECKING:
    from feedline.core._internal.store.folder import Store

KIND, VERSION = "feedline.survey", 1
_REQUESTS_AT_ONCE = 16


def survey_files(
    files: Sequence[Input],
    find: Callable[[int], bytes],
    settings: Any,
    threads: int,
    index: str | os.PathLike[str] | None = None,
) -> list[bytes]:
    """Return a fact about each file. They are found in parallel, with progress on a terminal.

    Args:
        files: The files.
        find: It gets the number of a file, and returns the fact.
        settings: JSON that names the fact, with every option that it depends on.
        threads: How many calls of `find` may run at once, if the files' file system allows it.
        index: A folder that keeps the facts for later runs and other ranks, as long as the files
            and the settings stay the same. One folder can hold any number of surveys.
    """
    threads = min(threads, len(files)) if all(file.allows_threads for file in files) else 1

    def facts() -> Iterator[bytes]:
        with progress_bar("counting rows", " files", len(files)) as advance:
            for fact in map_in_order(find, range(len(files)), threads):
                advance(1)
                yield fact

    if (folder := index_path(index)) is None or not files:
        return list(facts())
    versions = [file.version() for file in files]
    key = digest_of_json([VERSION, settings, versions])
    store = _store_in(folder, f"survey-{key}")
    if None in versions:  # Nothing would tell that a kept fact is out of date.
        return list(facts())

    def blocks() -> Iterator[Block]:
        yield {"fact": np.fromiter(facts(), object, len(files))}

    notes = {"kind": KIND, "version": VERSION, "key": key}
    sources = [file.identity() for file in files]
    table = store.open_or_write(
        lambda found: found == notes, blocks(), None, lambda: notes, sources
    )
    return list(np.asarray(table.gather(np.arange(len(files)), ["fact"])["fact"]))


def fact_keeper(files: Sequence[Input], index: str | os.PathLike[str] | None) -> FactKeeper | None:
    """Return what keeps facts about all the files together, or `None` if there is no index.

    Args:
        files: The files.
        index: As for `survey_files`.
    """
    return partial(_kept_fact, files, index) if files and index is not None else None


def _kept_fact(
    files: Sequence[Input], index: str | os.PathLike[str], settings: Any, find: Callable[[], bytes]
) -> bytes:
    """The first file's entry holds the fact, which goes stale when any file changes."""
    return survey_files(files, lambda number: b"" if number else find(), settings, 1, index)[0]


def _store_in(index: str, name: str) -> "Store":
    # Only an index needs the store, which is slow to import.
    from feedline.core._internal.store.folder import Store
    from feedline.core._internal.store.manifest import read_manifest

    root = Store(index).path
    manifest = read_manifest(root)
    if manifest and not (isinstance(manifest["notes"], dict) and "kind" in manifest["notes"]):
        raise FileExistsError(f"{index} holds a cache; give the index a folder of its own")
    return Store(root / name)


def file_fingerprints(
    files: Sequence[Input], index: str | os.PathLike[str] | None = None
) -> list[list[Any]]:
    """Return the `fingerprint()` of each file. Those of remote files are fetched in parallel.

    Args:
        files: The files.
        index: As for `survey_files`.
    """

    def find(number: int) -> bytes:
        return json.dumps(files[number].fingerprint()).encode()

    facts = survey_files(files, find, "fingerprint", survey_threads(files), index)
    return list(map(json.loads, facts))


def survey_threads(files: Sequence[Input]) -> int:
    """Return how many threads suit a survey that reads little of each file.

    Args:
        files: Remote ones get many threads, since they mostly wait. Local ones get one, since more
            would only take turns with the GIL.
    """
    return _REQUESTS_AT_ONCE if any(file.is_remote for file in files) else 1
