"""A table of rows as a table of the windows over them."""

import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from feedline.core._internal.engine.learning import learn
from feedline.core._internal.plan.chunk import distinct
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node, Stage
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.series.cutting import require_free_names, uneven_rows
from feedline.core._internal.stages.series.holding import Holder
from feedline.core._internal.stages.series.reader import WindowReader
from feedline.core._internal.stages.series.roles import Part
from feedline.core._internal.stages.series.runs import Runs
from feedline.core._internal.stages.series.scan import find_stretches
from feedline.core._internal.stages.series.spec import WindowSpec
from feedline.core._internal.stages.splitting.part import Divided
from feedline.core._transient import HasTransients
from feedline.core.errors import PipelineError
from feedline.schema import Feature, Schema, Sparse, Tensor
from feedline.schema.columns import Indices


class Windows(Stage, Divided):
    """The windows whose targets lie in each of the `parts`."""

    name = "window"
    pins_batches = True
    passes_rows_on = False

    def __init__(self, parent: Node, spec: WindowSpec, parts: Sequence[Part] = ()):
        self.spec, self.parts = spec, tuple(parts)
        self.divisions = [part.layout.division for part in parts]
        self.lineage = Lineage(spec.named, [*spec.columns, *spec.futures])
        self._index = _Index(parent, spec, self.parts)
        super().__init__(parent)
        if self.traits.is_typed:
            self.schema()  # It raises for a column that cannot be windowed.

    def derive_traits(self) -> Traits:
        # Its reader keeps the rows of chunks, so no later stage has to keep all their windows.
        traits = self.parent.traits.after(is_concurrent=False, is_chunked=False)
        names = traits.names or self._learnt_names()
        if not names:
            return traits
        pick(dict.fromkeys(names), self.spec.named, self.name)
        require_free_names(names, self.spec)
        return traits.after(names=(*names, *self.spec.futures))

    def _learnt_names(self) -> tuple[str, ...]:
        """Only with the names can later stages say which columns they need, and spare the rest."""
        learn(self.parent, self.parent.schema)
        return tuple(self.parent.schema()) if self.parent.has_schema else ()

    def derive_schema(self) -> Schema:
        before = self.parent.schema()
        if not before:
            return before  # User code has had no rows to show its columns with.
        pick(before, self.spec.named, self.name)
        features = {}
        for name in (*before, *self.spec.futures):
            source, _, length = self.spec.output(name)
            features[name] = _repeated(before[source], length, source) if length else before[source]
        return Schema(features)

    def needs(self, columns: Columns) -> Columns:
        if columns is None or self.parent.traits.names is None:
            return None
        return frozenset(self.spec.output(name).source for name in columns)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        needed, is_look = self.needs(columns), context.is_peek or context.is_lookup
        if context.is_scattered and not is_look and self.spec.stride <= self.spec.span:
            # If the rows are too many or one fails, they are read as they are needed instead.
            with suppress(Exception):
                return self._open_held(Holder(self.parent, context, self.spec, columns, needed))
        runs = self._index.runs()
        return WindowReader(
            context, self.parent, runs, self.spec, columns, needed, self.chunk_bounds
        )

    def _open_held(self, holder: Holder) -> Reader:
        # The runs are those of the first epoch, whatever random stages do in this one.
        return holder.reader(self._index.runs(None if self.parent.traits.counters else holder))

    def length(self) -> int:
        return len(self._index.runs())

    def chunk_bounds(self) -> Indices | None:
        """A window belongs to the chunk in which it begins."""
        runs = self._index.runs()
        if runs.is_interleaved or (bounds := self.parent.chunk_bounds()) is None:
            return None
        return distinct(runs.count_before(bounds))

    def settings(self) -> list[Any]:
        spec = self.spec
        sizes = [spec.length, spec.horizon, spec.stride]
        parts = [own.layout.division.settings(own.piece) for own in self.parts]
        return [spec.columns, spec.targets, sizes, spec.group, spec.time, str(spec.every), parts]

    def evidence(self) -> Any:
        return [self.length(), self._index.runs().checksum()]

    def __repr__(self) -> str:
        spec = self.spec
        columns = spec.columns[0] if len(spec.columns) == 1 else list(spec.columns)
        horizon = f", horizon={spec.horizon}" if spec.horizon else ""
        parts = "".join(f".{own.layout.division.label(own.piece)}" for own in self.parts)
        return f"window({columns!r}, {spec.length}{horizon}){parts}"


def _repeated(feature: Feature, length: int, name: str) -> Feature:
    if isinstance(feature, Schema):
        return Schema({key: _repeated(part, length, name) for key, part in feature.items()})
    if None in feature.shape or isinstance(feature, Sparse):
        raise uneven_rows(name)
    return Tensor((length, *feature.shape), feature.dtype)


class _Index(HasTransients):
    """The runs, which are found on first use. Copies of the stage share them."""

    _transients = ("_lock", "_runs")

    def __init__(self, table: Node, spec: WindowSpec, parts: Sequence[Part]):
        self._table, self._spec, self._parts = table, spec, parts
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.RLock()
        self._runs: Runs | None = None

    def runs(self, table: Node | None = None) -> Runs:
        """If they have yet to be found, `table` may be another way to read the same rows."""
        with self._lock:
            if self._runs is None:
                stretches = find_stretches(table or self._table, self._spec, self._parts)
                runs = Runs(stretches, self._spec)
                if not len(runs) and runs.longest:
                    self._report_no_windows(runs.longest)
                self._runs = runs
            return self._runs

    def _report_no_windows(self, longest: int) -> None:
        span = self._spec.span
        if self._parts and longest >= span:
            layout, piece, _ = self._parts[-1]
            if layout.division.may_be_empty(piece):
                return
            raise PipelineError(
                f"{layout.division.label(piece)} would be empty: no window has all its targets in "
                "it. Make the part longer, or the horizon shorter."
            )
        has_step = self._spec.time is not None and not isinstance(self._spec.every, str)
        fix = " If the steps in time may differ, pass every='any'." if has_step else ""
        warnings.warn(
            f"there are no windows: each takes {span} rows, and the longest unbroken run has "
            f"{longest}.{fix}",
            stacklevel=2,
        )
