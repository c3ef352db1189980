"""The columns of several datasets side by side."""

from collections.abc import Iterable

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Length
from feedline.core._internal.plan.reader import Reader, ResumePoint, ResumePoints
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.combine.multi_input import MultiInput
from feedline.core.errors import PipelineError
from feedline.schema import Schema
from feedline.schema.columns import Indices
from feedline.schema.errors import listing


class Zip(MultiInput):
    name = "zip"
    pins_batches = True

    def derive_traits(self) -> Traits:
        inputs = [parent.traits for parent in self.parents]
        _require_distinct(each.names or () for each in inputs)
        names = tuple(name for each in inputs for name in each.names or ())
        forms = [each.form for each in inputs if each.form]
        traits = (
            super()
            .derive_traits()
            .after(
                names=names if all(each.names is not None for each in inputs) else None,
                form=_joint_form(forms) if len(forms) == len(inputs) else None,
            )
        )
        return traits if all(each.is_endless for each in inputs) else traits.without(Fact.ENDLESS)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        inputs = enumerate(zip(self.parents, resume or [None] * len(self.parents), strict=True))
        return _Zipped(
            [context.of_input(n).open(parent, columns, own) for n, (parent, own) in inputs]
        )

    def derive_schema(self) -> Schema:
        schemas = [parent.schema() for parent in self.parents]
        if not all(schemas):
            return Schema({})  # User code has had no rows to show its columns with.
        return Schema({name: feature for schema in schemas for name, feature in schema.items()})

    def length(self) -> Length:
        lengths = self.lengths()
        return None if lengths is None else min(lengths)


class _Zipped(Reader):
    def __init__(self, readers: list[Reader]):
        self._readers = readers

    def available(self, start: int, stop: int) -> int:
        for reader in self._readers:
            stop = reader.available(min(start, stop), stop)
        return stop

    def plan(self, positions: Indices) -> Task:
        return Task.combine([reader.plan(positions) for reader in self._readers], _side_by_side)

    def chunk_size(self) -> int:
        return min([reader.chunk_size() for reader in self._readers])

    def tasks_ahead(self) -> int:
        return max([reader.tasks_ahead() for reader in self._readers])

    def resume_points(self) -> ResumePoints:
        inputs = [reader.resume_points() for reader in self._readers]
        return lambda position: [own(position) for own in inputs]


def _side_by_side(parts: list[Chunk]) -> Chunk:
    _require_distinct(part.block for part in parts)
    shortest = min(parts, key=len)
    block = {n: c for part in parts for n, c in part.slice(0, len(shortest)).block.items()}
    form = _joint_form([part.form for part in parts])
    return Chunk(block, parts[0].rows[: len(shortest)], form, shortest.error)


def _joint_form(forms: list[Form]) -> Form:
    labelled = [form for form in forms if form.labels]
    if len(labelled) > 1:
        return Form("labelled", tuple(name for form in labelled for name in form.labels))
    return (labelled or forms)[0]


def _require_distinct(groups: Iterable[Iterable[str]]) -> None:
    seen: set[str] = set()
    for names in groups:
        if shared := seen.intersection(names):
            raise PipelineError(f"zip: two datasets have the column {listing(shared)}; rename one")
        seen.update(names)
