"""Running the stages before it once, and reading their rows as a table from then on."""

import os
import threading
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from feedline.core._internal.overrides import current_override
from feedline.core.engine.chunk import Chunk
from feedline.core.engine.node import WHOLE, Columns, Mark, Node, Reader, Stage
from feedline.core.engine.run import Pass, chunks, opened
from feedline.core.errors import PipelineError
from feedline.core.sources.nodes import TableReader
from feedline.core.transient import HasTransients
from feedline.schema import Schema

if TYPE_CHECKING:
    from feedline.core.store import Store, StoredTable


class Cache(Stage, HasTransients):
    """Built on first use. After `shard` it still holds all ranks' rows, so they can share it."""

    pins_batches = True

    _transients = ("_lock", "_table")

    def __init__(self, parent: Node, path: str | os.PathLike[str] | None):
        if parent.traits.endless:
            raise PipelineError("a cache of an endless repeat would never end; cache first")
        if parent.traits.counters:
            raise PipelineError(
                "a cache would freeze the random stages before it, so that every epoch is the "
                "same. Put cache() before shuffle, sample, mix and random_map (and give "
                "GeneratorDataset shuffle=False)."
            )
        super().__init__(parent)
        self._path = None if path is None else os.path.abspath(os.path.expanduser(path))
        self.traits = replace(
            parent.traits, is_table=True, history=parent.traits.history - {"one-shot", "generator"}
        )
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.Lock()
        self._table: StoredTable | None = None

    def table(self) -> "StoredTable":
        from feedline.core.store import Store, hold

        with self._lock:
            if self._table is None:
                traits = self.parent.traits
                schema = self.parent.schema() if traits.typed and not traits.batch_levels else None
                if (folder := self._folder()) is None:
                    self._table = hold(self._rows(), schema, int(self.parent.length() or 0))
                else:
                    self._table = self._stored(Store(folder), schema)
            return self._table

    def _folder(self) -> str | None:
        """Rows that a mock may have touched are kept apart from real ones, and end with it."""
        if self._path is None:
            return None
        if (override := current_override()) is not None:
            return override.cache_folder(self._path)
        return None if any(node.is_mocked for node in self.walk()) else self._path

    def _rows(self) -> Iterator[Chunk]:
        with opened(self.parent) as reader:
            yield from chunks(reader, WHOLE)

    def _stored(self, store: "Store", schema: Schema | None) -> "StoredTable":
        from feedline.core.identity import file_stamps

        key, named_by_code = self._identify(str(store.path))
        before = file_stamps(named_by_code, False, str(store.path))

        def is_current(notes: Any) -> bool:
            if notes.get("key") is None:
                raise FileExistsError(
                    f"{store.path} holds rows that cache() did not write, and would lose them. "
                    "Give the cache a folder of its own, or delete this one."
                )
            same_inputs = all(before.get(path) == stamp for path, stamp in notes["inputs"].items())
            return bool(notes["key"] == key and same_inputs)

        def notes() -> Any:
            # A file that changed while the functions ran is their output, such as a log.
            after = file_stamps(named_by_code, False, str(store.path))
            return {"key": key, "inputs": {p: s for p, s in before.items() if after.get(p) == s}}

        return store.open_or_write(is_current, self._rows(), schema, notes)

    def _identify(self, folder: str) -> tuple[str, set[str]]:
        """A key for the stages, their code and their data; and the strings in the stages' code."""
        from feedline.core.identity import Identity, file_stamps

        sources, stages = Identity(), Identity()
        for node in self.parent.walk():
            identity = stages if node.parents else sources
            own = node.settings() if node.parents else None
            identity.add([node.name, own, len(node.parents), node.contents()])
        if any(text.startswith(os.path.join(folder, "data-")) for text in sources.texts):
            raise FileExistsError(f"this dataset reads from {folder}; cache it in another folder")
        sources.add([stages.hexdigest(), file_stamps(sources.texts, True, folder)])
        if obstacles := sources.obstacles + stages.obstacles:
            warnings.warn(
                f"the cache in {folder} is rebuilt in every run, since there is no telling whether "
                f"the {obstacles[0]} object that it depends on has changed",
                stacklevel=2,
            )
            sources.add(os.urandom(16))
        return sources.hexdigest(), stages.texts

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        return TableReader(context, self.table(), columns)

    def schema(self) -> Schema:
        return self.parent.schema() if self.parent.traits.typed else self.table().schema

    def length(self) -> int:
        known = self.parent.length()
        return len(self.table()) if known is None else int(known)

    def bytes_on_disk(self) -> int:
        return self.table().bytes_on_disk

    def describe(self, pinned: bool = False) -> list[Any]:
        return self.parent.describe(True)

    def __repr__(self) -> str:
        return f"cache({'' if self._path is None else repr(self._path)})"
