"""Running the stages before it once, and reading their rows as a table from then on."""

import os
import threading
from typing import TYPE_CHECKING, Any, TypeGuard

from feedline.core._internal.engine.cpus import available_cpus
from feedline.core._internal.overrides import current_override
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Node, Stage, remembers_rows, walk
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.sources.generator import GeneratorSource
from feedline.core._internal.sources.nodes import TableReader
from feedline.core.errors import PipelineError
from feedline.schema import Schema

if TYPE_CHECKING:
    from feedline.core._internal.store.table import StoredTable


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

    @property
    def is_stored(self) -> bool:
        return self._path is not None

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
            is_chunked=False,
            is_concurrent=available_cpus() > 1,
            has_loose_rows=False,
            generator_counters=(),
        )

    def table(self) -> "StoredTable":
        with self._lock:
            if self._table is None:
                self._table = self._new_table()
            return self._table

    def _new_table(self) -> "StoredTable":
        from feedline.core._internal.stages.caching import tables  # Most programs never need it.

        if (folder := self._folder()) is None:
            return tables.table_in_memory(self.parent, self._is_asked_for)
        can_sample = all(source.can_start_over() for source in self._generators())
        can_sample = can_sample and not remembers_rows(self.parent)
        return tables.table_in_folder(
            self.parent, folder, self._key, can_sample, self._build_earlier_caches
        )

    def _build_earlier_caches(self) -> None:
        """That is done before this one's folder is locked, so that all processes can help."""
        for node in walk(self.parent, is_stored):
            if is_stored(node):
                node.table()

    def _folder(self) -> str | None:
        """Rows that a test may have replaced are kept apart from real ones, and end with it."""
        if self._path is None:
            return None
        if (override := current_override()) is not None:
            return override.cache_folder(self._path)
        if self._is_from_test or Fact.SUBSTITUTED in self.traits.history:
            return None
        return self._path

    def _generators(self) -> list[GeneratorSource]:
        """Return those whose rows it holds, and that no stored cache has made the same for all."""
        return [node for node in walk(self.parent, is_stored) if isinstance(node, GeneratorSource)]

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        table = self.table()
        if context.ranks > 1 and self._path is None:
            for source in self._generators():
                if source.chance.differs_in_a_cache:
                    raise source.chance.refusal("Give cache a path, so that all ranks share it")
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


def is_stored(node: Node) -> TypeGuard[Cache]:
    return isinstance(node, Cache) and node.is_stored
