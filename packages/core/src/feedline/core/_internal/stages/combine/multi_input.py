"""What the stages with several inputs share."""

from collections.abc import Sequence

from feedline.core._internal.engine.learning import learn
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.node import Length, Node, walk
from feedline.core._internal.plan.reader import ApplyingReader, Reader, ResumePoint
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core.errors import PipelineError
from feedline.schema import DataError, Feature, Schema, Tensor
from feedline.schema.casting import common_dtype
from feedline.schema.errors import listing


class MultiInput(Node):
    """It goes on counting all ranks' rows if its inputs all do alike."""

    keeps_shares = True

    def __init__(self, parents: Sequence[Node]):
        if not self.keeps_shares or len({parent.traits.share for parent in parents}) > 1:
            parents = [own_rows(parent, self.name) for parent in parents]
        super().__init__(*parents)

    def derive_traits(self) -> Traits:
        traits = [parent.traits for parent in self.parents]
        if len({each.batch_levels for each in traits}) > 1:
            raise PipelineError(f"{self.name} cannot combine batches with single rows")
        history = traits[0].history
        for each in traits:
            history |= each.history
        sizes = zip(*(each.leading for each in traits), strict=False)
        return traits[0].after(
            history,
            is_table=all(each.is_table for each in traits),
            is_indexable=all(each.is_indexable for each in traits),
            is_concurrent=all(each.is_concurrent for each in traits),
            is_chunked=any(each.is_chunked for each in traits),
            is_typed=all(each.is_typed for each in traits),
            has_loose_rows=any(each.has_loose_rows for each in traits),
            leading=tuple(own[0] if len(set(own)) == 1 else None for own in sizes),
            mask=next((each.mask for each in reversed(traits) if each.mask), None),
            shard=next((each.shard for each in traits if each.shard), None),
            is_even=all(each.is_even for each in traits),
            uneven_after=next((each.uneven_after for each in traits if each.uneven_after), None),
            counters=tuple(dict.fromkeys(c for each in traits for c in each.counters)),
            generator_counters=next(
                (t.generator_counters for t in traits if t.generator_counters), ()
            ),
            takes=tuple(count for each in traits for count in each.takes),
            seeded_maps=sum(each.seeded_maps for each in traits),
            prefetch=max(each.prefetch for each in traits),
        )

    def lengths(self) -> list[int | float] | None:
        """Return the length of each input, unless one of them is unknown."""
        lengths = []
        for parent in self.parents:
            if (length := parent.length()) is None:
                return None
            lengths.append(length)
        return lengths


class SameColumns(MultiInput):
    """A stage whose elements each come from one of its inputs."""

    def __init__(self, parents: Sequence[Node]):
        super().__init__(parents)
        for other in self.parents[1:]:
            self._require_same_columns(self.parents[0], other)

    def _require_same_columns(self, first: Node, other: Node) -> None:
        ours, theirs = first.traits.names, other.traits.names
        if ours is not None and theirs is not None and set(ours) != set(theirs):
            raise PipelineError(
                f"{self.name} needs the same columns in all datasets, but only some have "
                f"{listing(sorted(set(ours) ^ set(theirs)))}. Use select or rename."
            )
        forms = {first.traits.form, other.traits.form}
        if None not in forms and len(forms) > 1:
            raise PipelineError(f"{self.name}: the datasets must have the same labels")
        if not (first.traits.is_typed and other.traits.is_typed):
            return
        for name, feature in first.schema().items():
            if feature != other.schema()[name]:
                raise PipelineError(
                    f"{self.name}: column {name!r} is {feature!r} in one dataset and "
                    f"{other.schema()[name]!r} in another. Give both the same type."
                )

    def learn_order_of_columns(self) -> None:
        """In tuples with names of their own it matters. Call this before any input is open."""
        first = self.parents[0]
        if self.traits.names is None and self.traits.form is None and not first.has_schema:
            sources = (node.traits for node in walk(self) if not node.parents)
            if any(each.names and each.form is None for each in sources):
                learn(first, first.schema)

    def open_input(
        self, context: Pass, node: Node, columns: Columns, resume: ResumePoint
    ) -> Reader:
        """Return a reader with the same columns for every input, in the order of the first.

        An input may give more columns than it is asked for, and each may give other ones.
        """
        names = self.traits.names
        order = names or (self.parents[0].schema() if self.parents[0].has_schema else ())
        if columns is not None and names and columns.isdisjoint(names):
            columns = frozenset(names[:1])  # Rows are counted by one of their columns.
        elif names is None and self.traits.batch_levels:
            columns = None

        def like_the_first(chunk: Chunk) -> Chunk:
            block = {name: chunk.block[name] for name in order if name in chunk.block}
            block |= chunk.block
            if columns is not None:
                block = {name: column for name, column in block.items() if name in columns}
            return Chunk(block, chunk.rows, self.traits.form or chunk.form, chunk.error)

        return ApplyingReader(context.open(node, columns, resume), like_the_first)

    def derive_schema(self) -> Schema:
        if self.traits.is_typed or self.traits.batch_levels:
            return self.parents[0].schema()
        # The inputs may differ in what their first rows show, such as the lengths of lists.
        schemas = [schema for parent in self.parents if (schema := parent.schema())] or [Schema()]
        return Schema({n: _widest([s.get(n, f) for s in schemas]) for n, f in schemas[0].items()})

    def length(self) -> Length:
        lengths = self.lengths()
        return None if lengths is None else sum(lengths)


def _widest(features: list[Feature]) -> Feature:
    """Return a feature that the rows of all these fit, or else the first."""
    first = features[0]
    are_arrays = all(
        type(each) is Tensor and len(each.shape) == len(first.shape) for each in features
    )
    if not are_arrays or all(each == first for each in features):
        return first
    sizes = zip(*(each.shape for each in features), strict=True)
    try:
        dtype = common_dtype(each.dtype for each in features)
    except DataError:
        return first
    return Tensor([own[0] if len(set(own)) == 1 else None for own in sizes], dtype)
