"""MindSpore's keywords, iterators and messages, on which programs written for it rely."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.core._internal.compat.pytorch import refuse_dataloader_worker
from feedline.core._internal.engine.iterator import DatasetIterator
from feedline.core._internal.engine.state import IteratorState
from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.node import Node
from feedline.core._internal.sources.python import by_position
from feedline.core._internal.stages.columns.rearranging import Names, column_names
from feedline.core._internal.stages.columns.rename import spelled_as
from feedline.core._internal.stages.columns.select import Select
from feedline.core._internal.stages.user.map import Outputs
from feedline.core._internal.stages.user.results import in_place_of
from feedline.core._internal.stages.user.user_stage import Call
from feedline.core.errors import PipelineError
from feedline.schema.errors import excerpt


class MindSporeMethods:
    _node: Node

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = True, do_copy: bool = True
    ) -> DatasetIterator:
        """Return an iterator of dicts that begins the next epoch each time it has ended.

        Args:
            num_epochs: How many epochs it lasts. With -1 there is no limit.
            output_numpy: It changes nothing: the values are always NumPy's.
            do_copy: It changes nothing: the values are always copies.
        """
        return _EpochsIterator(self._node, Form("dict"), num_epochs)

    def create_tuple_iterator(
        self,
        columns: Names = None,
        num_epochs: int = -1,
        output_numpy: bool = True,
        do_copy: bool = True,
    ) -> DatasetIterator:
        """Return an iterator of tuples that begins the next epoch each time it has ended.

        Args:
            columns: The columns of each tuple. By default it has all.
            num_epochs: As for `create_dict_iterator`.
            output_numpy: As for `create_dict_iterator`.
            do_copy: As for `create_dict_iterator`.
        """
        node = self._node
        if columns is not None:
            names = column_names(columns)
            node = Select(spelled_as(node, names), names)
        return _EpochsIterator(node, Form("tuple"), num_epochs)


class _EpochsIterator(DatasetIterator):
    def __init__(self, node: Node, form: Form, num_epochs: int):
        if num_epochs < 1 and num_epochs != -1:
            raise ValueError(f"num_epochs must be at least 1, or -1 for no limit; got {num_epochs}")
        refuse_dataloader_worker()
        super().__init__(node, IteratorState(node.traits.epochs().for_a_loop()), True, form)
        self._epochs_left, self._has_ended = num_epochs, False

    def __next__(self) -> Any:
        with self._lock:
            if self._has_ended and self._epochs_left:
                self._move_to(IteratorState(self._node.traits.epochs().next()), advances=True)
                self._has_ended = False
            try:
                return super().__next__()
            except StopIteration:
                if self._epochs_left > 0:
                    self._epochs_left -= 1
                self._has_ended = True
                raise

    def close(self) -> None:
        self._epochs_left = 0
        super().close()


def executor_for(
    executor: Any,
    workers: int | None,
    /,
    python_multiprocessing: bool | None = None,
    max_rowsize: object = None,
    **unknown: Any,
) -> Any:
    """`max_rowsize` sizes MindSpore's shared memory, which feedline has no need of."""
    if unknown:
        raise TypeError(f"got an unexpected keyword argument {next(iter(unknown))!r}")
    wants_threads = python_multiprocessing is False and (workers or 1) > 1
    return "thread" if executor is None and wants_threads else executor


def map_outputs(parent: Node, call: Call, outputs: Outputs) -> Outputs:
    """Apply MindSpore's rule for the columns of `map`, and have errors in its words."""
    inputs, names = call.inputs, outputs.names
    if inputs and names and len(inputs) != len(names) and outputs.order is None:
        known: dict[str, Any] = dict.fromkeys(parent.traits.names or ())
        order = list(in_place_of(known, inputs, dict.fromkeys(names)))
        raise PipelineError(
            "When (len(input_columns) != len(output_columns)), columns_order must be "
            f"specified. It lists the columns to keep: columns_order={excerpt(order, 200)}."
        )
    prefix = "Unexpected error. Result of a tensorOp doesn't match output column names: "
    return outputs._replace(miscount_prefix=prefix)


class SampledBatches:
    """An indexable source whose rows are the batches that a `batch_sampler` names."""

    def __init__(self, source: Any, batch_sampler: Any, collate_fn: Callable[..., Any] | None):
        if not isinstance(batch_sampler, Sequence | np.ndarray):
            raise TypeError(
                "batch_sampler must be a list of lists of indices, since another order could not "
                "be resumed. For a new one in each epoch, use .sample(sampler).batch(size)."
            )
        self._source, self._batches, self._collate = source, batch_sampler, collate_fn or _collate

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, number: int) -> Any:
        rows = by_position(self._source)
        return self._collate([rows[index] for index in self._batches[number]])


def _collate(rows: list[Any]) -> Any:
    if isinstance(rows[0], tuple):
        return tuple(map(list, zip(*rows, strict=True)))
    if isinstance(rows[0], dict):
        return {key: [row[key] for row in rows] for key in rows[0]}
    return rows
