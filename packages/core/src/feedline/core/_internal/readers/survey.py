"""Facts that take a read of each file, such as its number of rows, found once for all ranks."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core._internal.engine.threads import map_in_order
from feedline.core._internal.plan.fingerprint import digest_of_json
from feedline.core._internal.store.folder import Store
from feedline.core._progress import progress_bar
from feedline.core.files import Input
from feedline.schema import Block

KIND, VERSION = "feedline.survey", 1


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
        threads: How many calls of `find` may run at once.
        index: A folder that keeps the facts for later runs and other ranks, as long as the files
            and the settings stay the same.
    """

    def facts() -> Iterator[bytes]:
        with progress_bar("counting rows", " files", len(files)) as advance:
            for fact in map_in_order(find, range(len(files)), threads):
                advance(1)
                yield fact

    if index is None:
        return list(facts())

    def blocks() -> Iterator[Block]:
        yield {"fact": np.fromiter(facts(), object, len(files))}

    versions = digest_of_json([repr(file.identity()) for file in files])
    notes = {"kind": KIND, "version": VERSION, "settings": digest_of_json(settings)}
    notes["files"] = versions

    def is_current(found: Any) -> bool:
        if not isinstance(found, dict) or "kind" not in found:
            raise FileExistsError(f"{index} holds a cache; give the index a folder of its own")
        return bool(found == notes)

    sources = [file.identity() for file in files]
    table = Store(index).open_or_write(is_current, blocks(), None, lambda: notes, sources)
    return list(np.asarray(table.gather(np.arange(len(files)), ["fact"])["fact"]))
