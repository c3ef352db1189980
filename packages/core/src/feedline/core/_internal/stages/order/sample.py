"""The rows that a sampler names."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core._internal.plan.chunk import collated
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.epochs import EpochCounter
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.rewrites import rebuilt, split_off_user_code
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.order.reorder import Reorder, count_of
from feedline.core._internal.stages.order.shard import Shard
from feedline.core._internal.stages.order.tables import as_table, read_column
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core.errors import PipelineError
from feedline.samplers import DistributedSampler, Order, PKSampler, Sampler, SubsetSampler
from feedline.schema.columns import Indices


def sample(node: Node, sampler: Any) -> Node:
    if isinstance(sampler, DistributedSampler):
        return Shard(sample(node, sampler.common), sampler.share, is_even=True)
    if isinstance(sampler, Sequence | Iterator) or hasattr(sampler, "__array__"):
        sampler = SubsetSampler(sampler)
    if not isinstance(sampler, Sampler):
        raise TypeError(
            f"{type(sampler).__name__} is not a sampler, and its order could not be resumed. "
            "Pass a list of indices, or a sampler or a subclass from feedline.samplers."
        )
    later, base = split_off_user_code(own_rows(node, "sample"))
    table = as_table(base, "sample")
    if isinstance(sampler, PKSampler) and sampler.classes is None:
        node.traits.require([sampler.class_column], "sample")
        labels: Any = collated(read_column(rebuilt(later, table), sampler.class_column, "sample"))
        sampler = sampler.with_labels(labels)
    return rebuilt(later, Sample(table, sampler))


class Sample(Reorder):
    name = "sample"

    def __init__(self, parent: Node, sampler: Sampler):
        self._sampler, self._counter = sampler, EpochCounter()
        super().__init__(parent)

    def derive_traits(self) -> Traits:
        traits = self.parent.traits
        if not type(self._sampler).__module__.startswith("feedline."):
            traits = traits.after(is_concurrent=False)  # Its order is user code.
        return traits.randomised(self._counter, Fact.SHUFFLED) if self._sampler.random else traits

    def length(self) -> int:
        return self._sampler.count(count_of(self.parent))

    def order(self, context: Pass) -> Order:
        count = count_of(self.parent)
        order = self._sampler.order(count, context.key("sample", self._sampler.seed))

        def checked(positions: Indices) -> Indices:
            rows = np.asarray(order(positions))
            if rows.shape != positions.shape or rows.dtype.kind not in "iu":
                raise PipelineError(f"{self!r} must give one integer for each position")
            if rows.min() < 0 or rows.max() >= count:
                raise IndexError(f"{self!r} names a row outside the {count} that there are")
            return rows.astype(np.int64, copy=False)

        return checked

    def repeats_rows(self) -> bool:
        rows = np.sort(self._sampler.indices(count_of(self.parent)))
        return bool((rows[1:] == rows[:-1]).any())

    def settings(self) -> list[Any]:
        return self._sampler.describe()

    def cache_inputs(self) -> object:
        return self._sampler

    def __repr__(self) -> str:
        return f"sample({type(self._sampler).__name__})"
