"""What the stages with several parents share, and zip."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from feedline.core.engine.chunk import Chunk, Form, Task, join
from feedline.core.engine.node import Columns, Mark, Marker, Node, Reader, Traits
from feedline.core.engine.run import Pass
from feedline.core.errors import PipelineError
from feedline.core.stages.shard import own_rows
from feedline.schema import Schema
from feedline.schema.columns import Indices
from feedline.schema.errors import listing


class Several(Node):
    """A node with several parents. It goes on counting all ranks' rows if they all do alike."""

    keeps_shares = True

    def __init__(self, parents: Sequence[Node]):
        if not self.keeps_shares or len({parent.traits.share for parent in parents}) > 1:
            parents = [own_rows(parent, self.name) for parent in parents]
        self.parents = tuple(parents)
        self.traits = reduce(self._combined, (parent.traits for parent in parents))

    def _combined(self, first: Traits, second: Traits) -> Traits:
        if first.batch_levels != second.batch_levels:
            raise PipelineError(f"{self.name} cannot combine batches with single rows")
        leading = zip(first.leading, second.leading, strict=False)
        return first.after(
            *second.history,
            is_table=first.is_table and second.is_table,
            typed=first.typed and second.typed,
            counters=tuple(dict.fromkeys(first.counters + second.counters)),
            endless=first.endless or second.endless,
            even=first.even and second.even,
            uneven_after=first.uneven_after or second.uneven_after,
            leading=tuple(a if a == b else None for a, b in leading),
            prefetch=max(first.prefetch, second.prefetch),
            mask=second.mask or first.mask,
        )

    def require_same_columns(self) -> None:
        first, *others = self.parents
        for other in others:
            ours, theirs = first.traits.names, other.traits.names
            if ours is not None and theirs is not None and set(ours) != set(theirs):
                raise PipelineError(
                    f"{self.name} needs the same columns in all datasets, but only some have "
                    f"{listing(sorted(set(ours) ^ set(theirs)))}. Use select or rename."
                )
            if None not in (forms := {first.traits.form, other.traits.form}) and len(forms) > 1:
                raise PipelineError(f"{self.name}: the datasets must have the same labels")
            for name in ours or () if first.traits.typed and other.traits.typed else ():
                if (a := first.schema()[name]) != (b := other.schema()[name]):
                    raise PipelineError(
                        f"{self.name}: column {name!r} is {a!r} in one dataset and {b!r} in "
                        "another. Give both the same type."
                    )

    def in_first_order(self, chunk: Chunk) -> Chunk:
        """The chunk with the column order and form of the first parent, where those are known."""
        names = [name for name in self.traits.names or () if name in chunk.block]
        block = dict.fromkeys(names) | chunk.block
        return Chunk(block, chunk.rows, self.traits.form or chunk.form, chunk.error)

    def schema(self) -> Schema:
        return self.parents[0].schema()


def plan_parts(readers: Any, which: Indices, positions: Indices) -> Task:
    """Element `i` is the one at `positions[i]` of `readers[which[i]]`."""
    if which.min() == which.max():
        task: Task = readers[int(which[0])].plan(positions)
        return task
    order = np.argsort(which, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(which[order])) + 1)
    tasks = [readers[int(which[group[0]])].plan(positions[group]) for group in groups]
    if (np.diff(which) >= 0).all():
        return Task.combine(tasks, join)
    return Task.combine(tasks, lambda parts: join(parts).whole().gather(np.argsort(order)))


class Zip(Several):
    name = "zip"
    pins_batches = True

    def __init__(self, parents: Sequence[Node]):
        super().__init__(parents)
        traits = [parent.traits for parent in self.parents]
        _require_distinct([t.names or () for t in traits])
        known = all(t.names is not None for t in traits)
        forms = [t.form for t in traits if t.form]
        self.traits = self.traits.after(
            names=tuple(name for t in traits for name in t.names or ()) if known else None,
            form=_joint_form(forms) if len(forms) == len(traits) else None,
            endless=all(t.endless for t in traits),
        )

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        marks = mark or [None] * len(self.parents)
        pairs = zip(self.parents, marks, strict=True)
        return _Zipped([context.open(parent, columns, own) for parent, own in pairs])

    def schema(self) -> Schema:
        return Schema({n: f for parent in self.parents for n, f in parent.schema().items()})

    def length(self) -> int | float | None:
        lengths = [parent.length() for parent in self.parents]
        return None if None in lengths else min(n for n in lengths if n is not None)


class _Zipped(Reader):
    def __init__(self, readers: list[Reader]):
        self._readers = readers

    def reach(self, start: int, stop: int) -> int:
        for reader in self._readers:
            stop = reader.reach(min(start, stop), stop)
        return stop

    def plan(self, positions: Indices) -> Task:
        return Task.combine([reader.plan(positions) for reader in self._readers], _side_by_side)

    def grain(self) -> int:
        return min(reader.grain() for reader in self._readers)

    def ahead(self) -> int:
        return max(reader.ahead() for reader in self._readers)

    def marker(self) -> Marker:
        markers = [reader.marker() for reader in self._readers]
        return lambda position: [marker(position) for marker in markers]


def _side_by_side(parts: list[Chunk]) -> Chunk:
    _require_distinct([part.block for part in parts])
    shortest = min(parts, key=len)
    block = {n: c for part in parts for n, c in part.slice(0, len(shortest)).block.items()}
    form = _joint_form([part.form for part in parts])
    return Chunk(block, parts[0].rows[: len(shortest)], form, shortest.error)


def _joint_form(forms: list[Form]) -> Form:
    labelled = [form for form in forms if form.labels]
    if len(labelled) > 1:
        return Form("labelled", tuple(name for form in labelled for name in form.labels))
    return (labelled or forms)[0]


def _require_distinct(groups: Sequence[Any]) -> None:
    seen: set[str] = set()
    for names in groups:
        if shared := seen.intersection(names):
            raise PipelineError(f"zip: two datasets have the column {listing(shared)}; rename one")
        seen.update(names)
