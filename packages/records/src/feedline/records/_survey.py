"""What scanning files has found, in memory or in a saved index that all processes map."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feedline.core.extend import Store, StoredTable, file_fingerprints, map_in_order, survey_files
from feedline.core.files import Input
from feedline.schema import Block
from feedline.schema.columns import Indices

KIND, VERSION = "feedline.records.index", 1
_NOTHING: Indices = np.empty(0, np.int64)


class Scan(NamedTuple):
    """What one file holds."""

    totals: list[int]
    """The number of its records, its uncompressed size, and then the scanner's summary."""
    bounds: Sequence[Indices]
    """If it is read in place, the offset of each record and then the size, in pieces."""


class Survey:
    """The scans of some files, whose bounds are laid end to end."""

    def __init__(self, totals: Sequence[list[int]] = (), bounds: Indices | StoredTable = _NOTHING):
        self._totals, self._bounds = totals, bounds
        self.firsts: Indices = np.cumsum([0, *(own[0] for own in totals)])
        """The number of rows before each file, and in all."""
        self.sizes: Indices = np.array([own[1] for own in totals], np.int64)
        self.summaries = [own[2:] for own in totals]

    def extended(self, scans: Sequence[Scan]) -> "Survey":
        """Return the survey of these files and the next ones."""
        assert isinstance(self._bounds, np.ndarray)
        bounds = np.concatenate([self._bounds, *(part for scan in scans for part in scan.bounds)])
        return Survey([*self._totals, *(scan.totals for scan in scans)], bounds)

    def spans(self, rows: Indices, file_numbers: Indices) -> tuple[Indices, Indices]:
        """Return where some rows start and stop in their files."""
        places = rows + file_numbers
        if isinstance(self._bounds, np.ndarray):
            return self._bounds[places], self._bounds[places + 1]
        bounds = self._bounds.gather(np.append(places, places + 1), ["bound"])["bound"]
        starts, stops = np.asarray(bounds).reshape(2, -1)
        return starts, stops


def scan_files(
    files: Sequence[Input], scan: Callable[[int], Scan], kind: str, threads: int, index: str | None
) -> list[Scan]:
    """Return the scan of each file, which `scan` makes from its number. `index` keeps no bounds."""
    bounds = {}

    def totals(number: int) -> bytes:
        found, bounds[number] = scan(number)
        return json.dumps(found).encode()

    facts = survey_files(files, totals, kind, threads, index)
    return [Scan(json.loads(fact), bounds.get(n, ())) for n, fact in enumerate(facts)]


def saved_survey(
    files: Sequence[Input], scan: Callable[[int], Scan], kind: str, threads: int, index: str
) -> Survey:
    """Return the survey of plain local files. Its bounds stay in the folder `index`."""
    described = [VERSION, kind, file_fingerprints(files, index), [f.version() for f in files]]
    key = hashlib.blake2b(json.dumps(described).encode(), digest_size=16).hexdigest()
    notes, totals = {"kind": KIND, "version": VERSION, "key": key}, []

    def blocks() -> Iterator[Block]:
        for found in map_in_order(scan, range(len(files)), threads):
            totals.append(found.totals)
            for part in found.bounds:
                yield {"bound": part}

    table = Store(Path(index, f"records-{key}")).open_or_write(
        lambda kept: isinstance(kept, dict) and kept.get("key") == key,
        blocks(),
        None,
        lambda: notes | {"totals": totals},
        [file.identity() for file in files],
    )
    return Survey(table.notes["totals"], table)
