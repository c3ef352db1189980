"""Building a cache in a folder.

One process begins, and a build that is quick, or that cannot be divided, ends there. Any other is
cut off after a moment, and what it has made becomes the first part. From then on every process
claims ranges and stores them as parts. One of them joins the parts, through the writer that a
single pass uses, so the files are the same however the work was divided.
"""

import math
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from feedline.core._internal.plan.chunk import size_in_bytes
from feedline.core._internal.plan.form import DICT
from feedline.core._internal.stages.caching.division import can_divide, can_share, has_user_code
from feedline.core._internal.stages.caching.part_work import PART_SECONDS, PartWork, part_notes
from feedline.core._internal.stages.caching.sections import Sections
from feedline.core._internal.stages.caching.tally import Tally
from feedline.core._internal.store.checksums import DamagedError
from feedline.core._internal.store.folder import Store, WrittenPart
from feedline.core._internal.store.parts import Parts, Range, remove_unused_builds
from feedline.core._internal.store.recipe import Recipe
from feedline.core._internal.store.table import StoredTable
from feedline.core._internal.workers.randomness import GlobalRandomState
from feedline.core.errors import StateError
from feedline.schema import Block, Schema
from feedline.schema.columns import row_count

_FEWEST_ROWS = 128
"""Fewer are worth a part only after `_SLOW_SECONDS`."""
_SLOW_SECONDS, _LONG_SECONDS = 3.0, 30.0
_QUICK_BYTES_PER_SECOND = 50e6
"""Joining parts would noticeably slow a build that is this quick, so it is divided late."""


class Build:
    """One process's share of building a cache. `advance` is told of the rows that it makes."""

    def __init__(
        self,
        store: Store,
        recipe: Recipe,
        sections: Sections,
        schema: Schema | None,
        advance: Callable[[int], object],
    ):
        self._store, self._recipe, self._sections = store, recipe, sections
        self._schema, self._advance = schema, advance
        self._form = sections.root.traits.form or DICT

    def run(self) -> StoredTable:
        store, recipe = self._store, self._recipe
        with ExitStack() as lock:
            lock.enter_context(store.locked())
            if (table := store.reusable(recipe.is_current)) is not None:
                return table
            if (parts := Parts.find(store, recipe.is_current)) is not None:
                try:
                    return self._finish(parts, lock)
                except StateError:
                    if can_share(self._sections):
                        raise
                    shutil.rmtree(parts.folder)  # A generator now gives other rows.
            remove_unused_builds(store)
            tally, began = Tally(self._form), time.monotonic()
            first = store.write_part(self._first_blocks(tally), recipe.sources)
            if self._sections.end is not None:
                return self._publish(first, tally)
            rate = self._sections.stop / (time.monotonic() - began)
            return self._finish(self._divide(first, tally, rate), lock)

    def _first_blocks(self, tally: Tally) -> Iterator[Block]:
        """Yield all the blocks, or as many as it takes to see that dividing is useful and safe."""
        sections, generators = self._sections, GlobalRandomState()
        yield from self._until_due(sections.read(tally))
        if sections.end is not None:
            return
        # A library's object may change once, as a tokenizer takes the options of its first call.
        is_steady = self._recipe.is_steady()
        if not is_steady:
            yield from self._until_due(self._next_section(tally))
            is_steady = self._recipe.is_steady()
        if sections.end is None and (not is_steady or generators.has_been_drawn_from()):
            for block in self._next_section(tally):
                self._advance(row_count(block))
                yield block

    def _next_section(self, tally: Tally) -> Iterator[Block]:
        sections, later = self._sections, Tally(self._form)
        resume = sections.base_resume_point()
        tally.starts.append(
            (tally.length, sections.resume_point(tally.length, sections.stop, resume))
        )
        yield from sections.read(later, sections.stop, None, resume)
        tally.extend(later)

    def _until_due(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Cut the section off once it has taken long enough, if the pipeline allows that."""
        sections, began, rows = self._sections, time.monotonic(), 0
        due = PART_SECONDS if has_user_code(sections.root) else _SLOW_SECONDS
        for block in blocks:
            self._advance(count := row_count(block))
            yield block
            rows += count
            if (elapsed := time.monotonic() - began) < due:
                continue
            quick_seconds = size_in_bytes(block) / count * rows / _QUICK_BYTES_PER_SECOND
            is_early = sections.stop < _FEWEST_ROWS and elapsed < _SLOW_SECONDS
            if is_early or elapsed < min(quick_seconds, _LONG_SECONDS):
                due = 1.5 * elapsed
                continue
            due = math.inf
            if can_divide(sections.root):
                sections.cut()

    def _divide(self, first: WrittenPart, tally: Tally, rate: float) -> Parts:
        recipe, sections = self._recipe, self._sections
        notes = recipe.notes(tally.length, tally.starts, sections.stop) | {"rate": rate}
        parts = Parts.begin(self._store, notes, recipe.sources)
        own = parts.store(Range(0, sections.stop))
        with own.locked():
            own.publish(first, None, part_notes(tally, sections), tally.form)
        return parts

    def _finish(self, parts: Parts, lock: ExitStack) -> StoredTable:
        """Work on the parts until the cache is whole. `lock` holds the cache's own lock."""
        store, name = self._store, parts.folder.name
        is_shared = can_share(self._sections)
        work = PartWork(parts, self._sections, self._recipe.sources, self._advance)
        with parts.join():
            table = None
            while table is None:
                if is_shared:
                    lock.close()
                work.make_missing_parts(is_shared)
                if is_shared:
                    lock.enter_context(store.locked())
                table = store.reusable(lambda notes: notes.get("build") == name)
                if table is None:
                    table = self._joined(work, name)
        remove_unused_builds(store)
        return table

    def _joined(self, work: PartWork, name: str) -> StoredTable | None:
        """Return the cache, or `None` if a part was damaged and has to be made again."""
        tally = Tally(self._form)
        try:
            whole = self._store.write_part(work.all_blocks(tally), self._recipe.sources)
        except DamagedError:
            if not work.discard_latest_read():
                raise
            return None
        return self._publish(whole, tally, build=name)

    def _publish(self, whole: WrittenPart, tally: Tally, **more: str) -> StoredTable:
        with self._store.tidied():
            notes = self._recipe.notes(tally.length, tally.starts) | tally.notes() | more
            return self._store.publish(whole, self._schema, notes, tally.form)
