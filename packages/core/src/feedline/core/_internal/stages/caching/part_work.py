"""Making the parts of a cache that nobody else makes, and reading them all back."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from feedline.core._internal.plan.form import DICT
from feedline.core._internal.plan.reader import ResumePoint
from feedline.core._internal.stages.caching.sections import Sections
from feedline.core._internal.stages.caching.tally import Tally
from feedline.core._internal.store.checksums import DamagedError
from feedline.core._internal.store.parts import Parts, Range
from feedline.core._internal.store.table import StoredTable
from feedline.core.errors import StateError
from feedline.schema import Block
from feedline.schema.columns import row_count

PART_SECONDS, _LONGEST_PART_SECONDS = 0.25, 60.0
_PARTS_SO_FAR = 16
"""Parts grow with the build, so that a kill loses about a sixteenth of the work, at most."""
_MOST_GROWTH = 8
_SHORTEST_WAIT, _LONGEST_WAIT = 0.005, 1.0


def part_notes(tally: Tally, sections: Sections) -> dict[str, Any]:
    return {
        "tally": [tally.length, tally.row_numbers, tally.last_resume_point, tally.counts],
        "resume": sections.base_resume_point(),
    }


class PartWork:
    def __init__(
        self, parts: Parts, sections: Sections, sources: object, advance: Callable[[int], object]
    ):
        self._parts, self._sections, self._sources = parts, sections, sources
        self._advance = advance
        self._rate: float = parts.notes["rate"]
        """Positions of the base per second."""
        self._latest_read: Range | None = None

    def make_missing_parts(self, is_shared: bool) -> None:
        """Return when all parts are finished, by this process or by others."""
        wait = _SHORTEST_WAIT
        while True:
            with ExitStack() as held:
                claimed = self._parts.claim(self._size, held)
                if isinstance(claimed, Range):
                    self._make(claimed, is_shared)
                    wait = _SHORTEST_WAIT
                    continue
            if claimed:
                return
            time.sleep(wait)  # A process that holds a part may die, and leave it to this one.
            wait = min(1.25 * wait, _LONGEST_WAIT)

    def _size(self, start: int) -> int:
        size = max(self._rate * PART_SECONDS, start / (_PARTS_SO_FAR * self._parts.members()))
        return max(int(min(size, self._rate * _LONGEST_PART_SECONDS)), 1)

    def _make(self, part: Range, is_shared: bool) -> None:
        sections, store, began = self._sections, self._parts.store(part), time.monotonic()
        tally = Tally(sections.root.traits.form or DICT)
        blocks = sections.read(tally, *part, self._resume_point_before(part.start))
        place = f"the part of a cache that begins at input row {part.start:,}"
        written = store.write_part(self._counted(blocks), self._sources, place)
        if sections.end is not None:
            if sections.end < part.start and not is_shared:
                raise StateError(f"the rows now end at {sections.end}, before {part.start}")
            self._parts.mark_end(sections.end)
        store.publish(written, None, part_notes(tally, sections), tally.form)
        rate = (part.stop - part.start) / (time.monotonic() - began)
        self._rate = min(rate, _MOST_GROWTH * self._rate)

    def _counted(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            self._advance(row_count(block))
            yield block

    def _resume_point_before(self, start: int) -> ResumePoint:
        if not self._sections.base.traits.is_table:
            for part in reversed(self._parts.finished()):
                if part.stop <= start and (table := self._parts.store(part).open()) is not None:
                    return table.notes["resume"]
        return None

    def all_blocks(self, whole: Tally) -> Iterator[Block]:
        """Yield the rows of all parts, one part at a time, and add up their tallies."""
        resume, stop = None, 0
        for part in self._parts.finished():
            if part.start > stop:
                break  # It was claimed before the end was known, and lies past it.
            self._latest_read = part
            if (table := self._parts.store(part).open()) is None:
                raise DamagedError(f"{self._parts.store(part).path} is damaged")
            if len(table) and part.start and whole.needs_start(whole.length):
                point = self._sections.resume_point(whole.length, part.start, resume)
                whole.starts.append((whole.length, point))
            whole.extend(Tally(table.form, *table.notes["tally"]))
            yield from _blocks_of(table)
            resume, stop = table.notes["resume"], part.stop
        self._latest_read = None

    def discard_latest_read(self) -> bool:
        """Remove the part at which `all_blocks` broke off, and return whether there is one."""
        if self._latest_read is not None:
            self._parts.discard(self._latest_read)
        return self._latest_read is not None


def _blocks_of(table: StoredTable) -> Iterator[Block]:
    if not len(table):
        return
    names = list(table.schema)
    step, gather = table.rows_per_gather(names), partial(table.gather, columns=names)
    for start in range(0, len(table), step):
        yield gather(np.arange(start, min(start + step, len(table))))
