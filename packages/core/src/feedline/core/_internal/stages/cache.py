"""Running the stages before it once, and reading their rows as a table from then on."""

import os
import threading
import zlib
from collections.abc import Iterator
from typing import Any

from feedline.core._internal.engine.cpus import available_cpus
from feedline.core._internal.engine.driver import Driver, as_it_is, own_pass
from feedline.core._internal.overrides import current_override
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.fingerprint import digest_of_json
from feedline.core._internal.plan.form import DICT
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, Stage, remembers_rows, walk
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.sources.generator import GeneratorSource
from feedline.core._internal.sources.nodes import TableReader
from feedline.core._internal.store.folder import Store
from feedline.core._internal.store.memory import hold
from feedline.core._internal.store.recipe import Recipe
from feedline.core._internal.store.samples import Start
from feedline.core._internal.store.table import StoredTable
from feedline.core.errors import PipelineError
from feedline.schema import Block, Schema

_MOST_STARTS = 16


class Cache(Stage):
    """Built on first use. After `shard` it still holds all ranks' rows, so they can share it."""

    pins_batches = True
    passes_rows_on = False
    _transients = (*Stage._transients, "_lock", "_table")

    def __init__(
        self,
        parent: Node,
        path: str | os.PathLike[str] | None = None,
        key: str | None = None,
        is_asked_for: bool = True,
    ):
        check_rules("cache", parent.traits)
        self._path = None if path is None else os.path.abspath(os.path.expanduser(path))
        self._key, self._is_asked_for = key, is_asked_for
        self._is_from_test = current_override() is not None
        if self._path is not None and any(self._has_my_folder(node) for node in walk(parent)):
            raise PipelineError(f"an earlier cache is in {self._path}; give each its own folder")
        super().__init__(parent)

    def _has_my_folder(self, node: Node) -> bool:
        own = os.path.realpath(self._path or "")
        return (
            isinstance(node, Cache)
            and node._path is not None
            and os.path.realpath(node._path) == own
        )

    def _begin(self) -> None:
        super()._begin()
        self._lock = threading.RLock()
        self._table: StoredTable | None = None

    def derive_traits(self) -> Traits:
        return self.parent.traits.without(
            Fact.GENERATED | Fact.USER_RESULTS,
            is_table=True,
            is_indexable=True,
            is_concurrent=available_cpus() > 1,
            has_loose_rows=False,
            generator_counters=(),
        )

    def table(self) -> StoredTable:
        with self._lock:
            if self._table is None:
                traits, build = self.parent.traits, _Build(self.parent, self._is_asked_for)
                schema = (
                    self.parent.schema() if traits.is_typed and not traits.batch_levels else None
                )
                if (folder := self._folder()) is None:
                    part = hold(build.blocks(), int(self.parent.length() or 0))
                    self._table = StoredTable([part], schema, build.form, build.notes())
                else:
                    self._table = self._stored(Store(folder), build, schema)
            return self._table

    def _folder(self) -> str | None:
        """Rows that a test may have replaced are kept apart from real ones, and end with it."""
        if self._path is None:
            return None
        if (override := current_override()) is not None:
            return override.cache_folder(self._path)
        if self._is_from_test or Fact.SUBSTITUTED in self.traits.history:
            return None
        return self._path

    def _stored(self, store: Store, build: "_Build", schema: Schema | None) -> StoredTable:
        can_sample = all(source.can_start_over() for source in self._generators())
        can_sample = can_sample and not remembers_rows(self.parent)
        recipe = Recipe(self.parent, str(store.path), self._key, can_sample)
        return store.open_or_write(
            recipe.is_current,
            build.blocks(),
            schema,
            lambda: recipe.notes(build.length, build.starts) | build.notes(),
            recipe.sources,
            lambda: build.form,
        )

    def _generators(self) -> list[GeneratorSource]:
        """Return those whose rows it holds, and that no stored cache has made the same for all."""
        nodes = walk(self.parent, lambda node: isinstance(node, Cache) and node._path is not None)
        return [node for node in nodes if isinstance(node, GeneratorSource)]

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        table = self.table()
        if context.ranks > 1 and self._path is None:
            for source in self._generators():
                if source.has_drawn_unseeded:
                    raise source.differs_by_rank("Give cache a path, so that all ranks share it")
        return TableReader(context, table, columns)

    def derive_schema(self) -> Schema:
        traits = self.parent.traits
        return self.parent.schema() if traits.is_typed or traits.leading else self.table().schema

    def length(self) -> int:
        known = self.parent.length()
        return len(self.table()) if known is None else int(known)

    def cache_inputs(self) -> object:
        return self._key

    def evidence(self) -> Any:
        if Fact.OWN_POSITIONS in self.traits.history:
            return []  # It differs by rank, and one state serves them all.
        return self.table().notes["rows"]

    def __repr__(self) -> str:
        return "cache()" if self._path is None else f"cache({self._path!r})"


class _Build:
    """The pass that fills a cache, and what it finds out on the way."""

    def __init__(self, node: Node, is_asked_for: bool):
        self._node, self._is_asked_for = node, is_asked_for
        self.form, self.length = node.traits.form or DICT, 0
        self.starts: list[Start] = []
        """Some positions, spread over the pass, from which it could be resumed."""
        self._row_numbers, self._last_resume_point = 0, None

    def blocks(self) -> Iterator[Block]:
        with own_pass(is_remembered=True, is_frozen=not self._is_asked_for) as context:
            span = None
            for span, chunk in Driver(context, context.open(self._node, None), as_it_is):
                if len(chunk):
                    self._note_start(span.start, span.resume_points)
                    self.form, self.length = chunk.form, self.length + len(chunk)
                    self._row_numbers = zlib.crc32(chunk.rows.tobytes(), self._row_numbers)
                    yield chunk.block
            self._last_resume_point = span and span.resume_points(span.stop)

    def _note_start(self, position: int, resume_points: Any) -> None:
        gap = (position - self.starts[-1][0]) if self.starts else position + 1
        if gap > position // _MOST_STARTS:
            self.starts.append((position, resume_points(position)))

    def notes(self) -> dict[str, Any]:
        """Which rows it holds: their number, their places in the source, and a generator's hash."""
        return {"rows": digest_of_json([self.length, self._row_numbers, self._last_resume_point])}
